"""Numbers by key, gathered from every part into one table. All statistics are made here."""

import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.model.statistics import Statistics

Group = TypeVar("Group", bound=Hashable)
Key = tuple[Any, ...]

#: DuckDB's median cannot spill, so it is given no more values than this at a time.
MOST_AT_ONCE = 10_000_000
#: What needs the rows themselves gets no more than about this many.
MOST_SAMPLED = 4_000_000
_LEAST_SAMPLED = 1024
_GOLDEN = (5**0.5 - 1) / 2

_FIGURES = """count(value), sum(value), min(value), {}, avg(value), max(value),
    coalesce(stddev_samp(value), 0)"""
_MIDDLE_OF_MANY = """
    SELECT (min(value) FILTER (2 * upto >= total) + min(value) FILTER (2 * upto > total)) / 2
    FROM (
        SELECT value, sum(n) OVER (ORDER BY value) AS upto, sum(n) OVER () AS total
        FROM (SELECT value, count(*) AS n FROM ({}) GROUP BY value)
    )"""


class Piece(NamedTuple):
    """Rows of `values`, each with the key that its code indexes."""

    codes: Array
    keys: list[Key]
    values: pa.Table


def keyed(table: pa.Table, *key_columns: str) -> Piece:
    """Makes a piece whose keys are those columns, and whose values are the others."""
    codes, keys = columns.read_keys(*(table[name] for name in key_columns))
    return Piece(codes.astype(np.int32), keys, table.drop_columns(list(key_columns)))


class Sample(NamedTuple):
    """A `fraction` of a group's rows, spread evenly and in order. `columns` has `row` too."""

    fraction: float
    columns: dict[str, Array]


def statistics(
    database: Database, rows: str, counts: Mapping[int, int], **tables: pa.Table
) -> dict[int, Statistics]:
    """Summarises `value` by `id` in the query `rows`. `counts` bounds each id's rows."""
    found = {}
    for first, last, count in _batches(counts):
        chosen = f"FROM ({rows}) WHERE value IS NOT NULL AND id BETWEEN {first} AND {last}"
        figures = _FIGURES.format("median(value)" if count <= MOST_AT_ONCE else "NULL")
        for key, *row in database.rows(f"SELECT id, {figures} {chosen} GROUP BY id", **tables):
            if row[3] is None:
                ((row[3],),) = database.rows(_MIDDLE_OF_MANY.format(chosen), **tables)
            found[key] = Statistics(*row)
    return found


def statistics_of(series: Sequence[Sequence[float]]) -> list[Statistics]:
    """Summarises each of some lists of times, such as the samples of benchmarks."""
    counts = list(map(len, series))
    values = np.concatenate([np.empty(0), *map(np.asarray, series)])
    times = pa.table({"id": np.repeat(np.arange(len(counts)), counts), "value": values})
    found = (
        statistics(Database(), "FROM times", dict(enumerate(counts)), times=times) if counts else {}
    )
    return [found.get(index, Statistics()) for index in range(len(counts))]


def _batches(counts: Mapping[int, int]) -> Iterator[tuple[int, int, int]]:
    """Yields ranges of ids with their rows, which exceed MOST_AT_ONCE only for a single id."""
    ids, total = list[int](), 0
    for key in sorted(counts):
        if ids and total + counts[key] > MOST_AT_ONCE:
            yield ids[0], ids[-1], total
            ids, total = [], 0
        ids.append(key)
        total += counts[key]
    if ids:
        yield ids[0], ids[-1], total


class Series:
    """A stored `table` of values, whose `key` column indexes `keys`. `rowid` counts its rows."""

    def __init__(self, database: Database, values: dict[str, Any], pieces: Iterable[Piece]) -> None:
        """`values` has the type of each column."""
        self.database, self._values = database, list(values)
        self._ids: dict[Key, int] = {}
        schema = pa.schema({"key": pa.int32(), **values})
        self.table = database.store(schema, map(self._numbered, pieces))
        query = f"SELECT key, count(*), min(rowid) FROM {self.table} GROUP BY key ORDER BY 3"
        self.keys, found = list(self._ids), database.rows(query)
        #: These two go by first appearance, and lack the keys that no row has.
        self.counts: dict[Key, int] = {self.keys[key]: count for key, count, _ in found}
        self.first_rows: dict[Key, int] = {self.keys[key]: row for key, _, row in found}

    def _numbered(self, piece: Piece) -> pa.Table:
        ids = np.array([self._ids.setdefault(key, len(self._ids)) for key in piece.keys], np.int32)
        return pa.table({"key": ids[piece.codes], **{n: piece.values[n] for n in self._values}})

    def grouping(
        self, group_of: Callable[[Key], Group | None]
    ) -> tuple[list[Group], dict[int, int], pa.Table]:
        """Returns the groups by first appearance, the rows of each id, and each key's id."""
        groups: dict[Group, int] = {}
        counts: dict[int, int] = {}
        ids = {}
        for key, count in self.counts.items():
            if (group := group_of(key)) is not None:
                ids[self._ids[key]] = number = groups.setdefault(group, len(groups))
                counts[number] = counts.get(number, 0) + count
        table = {"key": pa.array(ids, pa.int32()), "id": pa.array(ids.values(), pa.int32())}
        return list(groups), counts, pa.table(table)

    def statistics(
        self, column: str, group_of: Callable[[Key], Group | None]
    ) -> dict[Group, Statistics]:
        """Summarises a column by group, leaving out the group None and those with no value."""
        groups, counts, ids = self.grouping(group_of)
        rows = f"SELECT id, {column} AS value FROM {self.table} JOIN ids USING (key)"
        found = statistics(self.database, rows, counts, ids=ids)
        return {group: found[number] for number, group in enumerate(groups) if number in found}

    def sample(
        self, group_of: Callable[[Key], Group | None], always: Array | None = None
    ) -> dict[Group, Sample]:
        """Returns each group's rows, thinned out if too many. Those in `always` are kept."""
        groups, counts, ids = self.grouping(group_of)
        id_of = np.full(len(self.keys), -1, np.int32)
        id_of[ids["key"].to_numpy()] = ids["id"].to_numpy()
        fractions = np.minimum(
            1, _most_of_each(list(counts.values())) / np.array([*counts.values()])
        )
        seen = np.zeros(len(groups), np.int64)
        kept: list[list[list[Array]]] = [[] for _ in groups]
        for batch in self.database.batches(f"SELECT rowid, * FROM {self.table}"):
            rows, keys, *values = map(columns.read_integers, batch.columns)
            numbers = id_of[keys]
            forced = np.isin(rows, [] if always is None else always)
            for own in columns.runs(numbers):
                if (number := numbers[own[0]]) < 0:
                    continue
                # Steps of the golden ratio fall in with no loop's period, and are the same for the
                # same launches of another run.
                places = seen[number] + np.arange(len(own))
                seen[number] += len(own)
                if fractions[number] < 1:
                    own = own[(places * _GOLDEN % 1 < fractions[number]) | forced[own]]
                kept[number].append([column[own] for column in (rows, *values)])
        samples = {}
        for group, fraction, pieces in zip(groups, fractions.tolist(), kept, strict=True):
            joined = map(np.concatenate, zip(*pieces, strict=True))
            samples[group] = Sample(
                fraction, dict(zip(["row", *self._values], joined, strict=True))
            )
            pieces.clear()
        return samples


def _most_of_each(counts: list[int]) -> int:
    """Limits each group's sample to a power of two, so that similar runs are sampled alike."""
    limits = [_LEAST_SAMPLED << shift for shift in range(40)]
    sizes = np.array(counts, np.int64)
    fitting = bisect.bisect(limits, MOST_SAMPLED, key=lambda most: np.minimum(sizes, most).sum())
    return limits[max(fitting - 1, 0)]
