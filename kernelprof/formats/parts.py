"""The parts of a profile, and the processes and windows that share one's tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.input_limits import check_counters
from kernelprof.model.counters import CounterTable
from kernelprof.model.cpu import UNITS, CpuProfile, Site
from kernelprof.model.notice import joined
from kernelprof.model.recording import PLACE, SCHEMAS, TIMERS, Recording, schema_of


class Place(NamedTuple):
    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    window: int | None = None

    def columns(self, rows: int) -> dict[str, Any]:
        """Returns the PLACE columns of a table whose rows all come from this place."""
        return {
            name: columns.repeated(value, kind, rows)
            for (name, kind), value in zip(PLACE.items(), self, strict=True)
        }

    def order(self) -> tuple[int, str, int, int]:
        return self.rank or 0, self.host or "", self.pid or 0, self.window or 0

    def __str__(self) -> str:
        who = "the process" if self.pid is None else f"process {self.pid}"
        return who if self.rank is None else f"rank {self.rank}"


class Part(Protocol):
    """Whole processes of a profile, of which no more is read than is asked for."""

    def facts(self) -> Recording:
        """Returns everything but the tables."""

    def rows(self, name: str) -> int: ...

    def pieces(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A table's rows, at most PIECE_ROWS at a time.

        Launches and copies come in the same order whichever columns are asked for.
        """


def read_table(part: Part, name: str, columns: Sequence[str] | None = None) -> pa.Table:
    pieces = list(part.pieces(name, columns))
    return pa.concat_tables(pieces) if pieces else schema_of(name, columns).empty_table()


def whole(part: Part) -> Recording:
    tables = {name: read_table(part, name) for name in SCHEMAS}
    return replace(part.facts(), **tables)


def read_places(table: pa.Table) -> tuple[Array, list[Place]]:
    """A code for each row, and the place of each code. The table needs only the PLACE columns."""
    codes, keys = columns.read_keys(*(table[name] for name in PLACE))
    return codes, [Place(*key) for key in keys]


def rows_by_place(table: pa.Table) -> dict[Place, Array]:
    codes, places = read_places(table)
    return dict(zip(places, columns.runs(codes), strict=True))


def split_by_place(recording: Recording) -> dict[Place, Recording]:
    """Splits the rows by process and window. Each part keeps the facts of the whole."""
    rows = {name: rows_by_place(recording.table(name)) for name in SCHEMAS}
    places = sorted({place for found in rows.values() for place in found}, key=Place.order)
    if len(places) == 1:
        return {places[0]: recording}
    none = np.empty(0, np.int64)
    parts = {}
    for place in places:
        tables = {
            name: recording.table(name).take(pa.array(rows[name].get(place, none)))
            for name in SCHEMAS
        }
        counters = recording.counters.of_launches(rows["launches"].get(place, none))
        parts[place] = replace(recording, counters=counters, **tables)
    return parts


def merge_facts(parts: Sequence[Recording]) -> Recording:
    """What holds for all the parts together, without their tables and counters."""

    def distinct(attribute: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for part in parts for item in getattr(part, attribute)))

    origins = [part.origin_ns for part in parts if part.origin_ns is not None]
    sampled = [part.cpu for part in parts if part.cpu]
    return Recording(
        toolkit=min((part.toolkit for part in parts), key=TIMERS.index),
        devices=distinct("devices"),
        notices=joined(notice for part in parts for notice in part.notices),
        dropped_records=sum(part.dropped_records for part in parts),
        complete=all(part.complete for part in parts),
        origin_ns=min(origins, default=None),
        benchmarks=tuple(samples for part in parts for samples in part.benchmarks),
        tuning=next((part.tuning for part in parts if part.tuning), ()),
        unobtainable_metrics=distinct("unobtainable_metrics"),
        sources={name: place for part in parts for name, place in part.sources.items()},
        languages={name: which for part in parts for name, which in part.languages.items()},
        compiled={name: code for part in parts for name, code in part.compiled.items()},
        cpu=_merge_cpu(sampled) if sampled else None,
    )


def _merge_cpu(parts: Sequence[CpuProfile]) -> CpuProfile:
    """A unit counts as available if any of the processors has it."""
    counts: Counter[Site] = Counter()
    for part in parts:
        for site, count in part.counts:
            counts[site] += count
    return CpuProfile(
        counts=tuple(counts.items()),
        processor=", ".join(dict.fromkeys(part.processor for part in parts if part.processor)),
        available=tuple(unit for unit in UNITS if any(unit in part.available for part in parts)),
        period_ns=max(part.period_ns for part in parts),
        duration_ns=sum(part.duration_ns for part in parts),
        runs_guest=any(part.runs_guest for part in parts),
        counters=tuple(counter for part in parts for counter in part.counters),
        notices=joined(notice for part in parts for notice in part.notices),
    )


def join_counters(parts: Sequence[CounterTable], sizes: Sequence[int]) -> CounterTable:
    """Joins the counters of consecutive recordings, which have `sizes` launches each."""
    names = {name: None for part in parts for name in part.names}
    column_of = {name: column for column, name in enumerate(names)}
    launches, blocks, follow_ups, first = [], [], {}, 0
    check_counters(sum(len(part.launches) for part in parts), len(names))
    for part, size in zip(parts, sizes, strict=True):
        block = np.full((len(part.launches), len(names)), np.nan)
        block[:, [column_of[name] for name in part.names]] = part.values
        blocks.append(block)
        launches.append(part.launches + first)
        for launch, later in part.follow_ups.items():
            follow_ups[launch + first] = None if later is None else later + first
        first += size
    return CounterTable(tuple(names), np.concatenate(launches), np.concatenate(blocks), follow_ups)


def concatenate(parts: Sequence[Recording]) -> Recording:
    if len(parts) == 1:
        return parts[0]
    tables = {
        name: pa.concat_tables([part.table(name) for part in parts]).combine_chunks()
        for name in SCHEMAS
    }
    counters = join_counters([p.counters for p in parts], [len(p.launches) for p in parts])
    return replace(merge_facts(parts), counters=counters, **tables)
