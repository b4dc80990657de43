"""Finds the launches that were measured per instruction, and sums the rows of groups of them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.analysis.line_sums import COUNTS
from kernelprof.analysis.scans import Scans
from kernelprof.formats.parts import Part
from kernelprof.model.lines import Measured, Place
from kernelprof.model.recording import PLACE, schema_of

_LAUNCH = ("correlation", "graph_node", *PLACE)
_KEY = (*_LAUNCH, "symbol")
_INSTRUCTION = ("module", "function", "pc_offset")
_KEY_SCHEMA = pa.schema(
    (it.name, getattr(it.type, "value_type", it.type)) for it in schema_of("instructions", _KEY)
)


class Sampled(NamedTuple):
    """One launch's rows, or those of a kernel that belong to no single launch."""

    part: int
    #: The values of the columns that tell its rows.
    key: tuple[Any, ...]
    samples: int
    #: Among the profile's launches. The rest is None too if it is not among them.
    row: int | None = None
    full_name: str | None = None
    shape: tuple[Any, ...] | None = None

    @property
    def symbol(self) -> str | None:
        return self.key[-1]  # type: ignore[no-any-return]


class Row(NamedTuple):
    measured: Measured
    innermost: Place | None


#: By module, function and offset.
Rows = dict[tuple[str | None, str, int], Row]


def shape_of(grid: list[int] | None, block: list[int] | None) -> tuple[int, ...]:
    return (*(grid or ()), *(block or ()))


def _same(names: Sequence[str]) -> str:
    return " AND ".join(f'a."{name}" IS NOT DISTINCT FROM b."{name}"' for name in names)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'a."{name}"' for name in names)


def _keys(keys: Sequence[tuple[Any, ...]]) -> pa.Table:
    return pa.Table.from_pylist([dict(zip(_KEY, key, strict=True)) for key in keys], _KEY_SCHEMA)


def _sampled(number: int, first: int, part: Part, database: Database) -> Iterator[Sampled]:
    samples: Counter[tuple[Any, ...]] = Counter()
    for piece in part.pieces("instructions", [*_KEY, "samples"]):
        query = f"SELECT {_listed(_KEY)}, coalesce(sum(samples), 0) FROM piece a GROUP BY ALL"
        samples.update({row[:-1]: row[-1] for row in database.rows(query, piece=piece)})
    query = f"""SELECT {_listed(_KEY)}, row, coalesce(full_name, name), grid, block
        FROM keys a JOIN piece b ON a.correlation IS NOT NULL AND {_same(_LAUNCH)} ORDER BY row"""
    keys = _keys(list(samples))
    for piece in part.pieces("launches", [*_LAUNCH, "name", "full_name", "grid", "block"]):
        numbered = piece.append_column("row", pa.array(np.arange(first, first + len(piece))))
        first += len(piece)
        for *key, row, name, grid, block in database.rows(query, keys=keys, piece=numbered):
            if tuple(key) in samples:
                shape = shape_of(grid, block)
                yield Sampled(number, tuple(key), samples.pop(tuple(key)), row, name, shape)
    yield from (Sampled(number, key, samples[key]) for key in sorted(samples, key=repr))


def sampled_launches(scans: Scans) -> list[Sampled]:
    firsts, parts = scans.first_launches.tolist(), scans.having("instructions")
    return list(scans.run([(it, functools.partial(_sampled, it, firsts[it])) for it in parts]))


def _sums(keys: pa.Table, part: Part, database: Database) -> Iterator[tuple[bool, list[Any]]]:
    """Yields whether some rows are of stalls, and the rows."""
    joined = f"FROM piece a JOIN keys b ON {_same(_KEY)} GROUP BY ALL ORDER BY ALL"
    own = f"subject, {_listed(_INSTRUCTION)}"
    for piece in part.pieces("instructions", [*_KEY, *_INSTRUCTION, "file", "line", *COUNTS]):
        query = f"SELECT {own}, file, line, {', '.join(f'sum({it})' for it in COUNTS)} {joined}"
        yield False, database.rows(query, piece=piece, keys=keys)
    for piece in part.pieces("stalls", [*_KEY, *_INSTRUCTION, "reason", "samples"]):
        query = f"SELECT {own}, reason, sum(samples) {joined}"
        yield True, database.rows(query, piece=piece, keys=keys)


def summed(scans: Scans, groups: Sequence[Sequence[Sampled]]) -> list[Rows]:
    """Sums each group's rows by instruction, all in one pass."""
    by_part: defaultdict[int, list[tuple[int, Sampled]]] = defaultdict(list)
    for subject, group in enumerate(groups):
        for it in group:
            by_part[it.part].append((subject, it))
    tasks = []
    for part, members in sorted(by_part.items()):
        keys = _keys([it.key for _, it in members])
        keys = keys.append_column("subject", pa.array([subject for subject, _ in members]))
        tasks.append((part, functools.partial(_sums, keys)))

    stalls: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    counts: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    places: dict[Any, Place] = {}
    for are_stalls, rows in scans.run(tasks):
        for row in rows:
            key, (first, second, *values) = row[:4], row[4:]
            if are_stalls:
                stalls[key][first] += second
                continue
            counts[key].update({n: v for n, v in zip(COUNTS, values, strict=True) if v is not None})
            if first is not None and second:
                places[key] = first, second
    found: list[Rows] = [{} for _ in groups]
    for key in counts | stalls:
        own: dict[str, Any] = counts[key]
        measured = Measured(samples=stalls[key].total(), stalls=dict(+stalls[key]), **own)
        found[key[0]][key[1:]] = Row(measured, places.get(key))
    return found
