"""The tables that every source ends in. A value that was not measured is null."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from kernelprof.common.columns import SHAPE, TEXT, from_list
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.counters import CounterTable, join_counters
from kernelprof.model.device import Device
from kernelprof.model.language import Language
from kernelprof.model.samples import Samples

if TYPE_CHECKING:
    from kernelprof.model.cpu import CpuProfile

#: What may time a launch, best first.
TIMERS = ("cupti", "nsys", "pytorch", "ncu", "event", "host")

#: How the warnings start that say why a recording is not `complete`. They come first.
INCOMPLETE = "The profile is incomplete: "

#: These tell one stretch of one process from the others; correlation ids are unique within it.
PLACE = {"host": TEXT, "pid": pa.int32(), "rank": pa.int32(), "window": pa.int32()}

_SPAN = {"start_ns": pa.int64(), "duration_ns": pa.int64()}
_CAUSE = {"correlation": pa.int64(), "caller": TEXT, "library": TEXT}
_ON_GPU = {
    "device": pa.int16(),
    "context": pa.int32(),
    "stream": pa.int64(),
    "graph_node": pa.int64(),
    "region": TEXT,
}

LAUNCHES = pa.schema(
    {
        "name": TEXT,
        "full_name": TEXT,
        "symbol": TEXT,
        "timer": TEXT,
        **_SPAN,
        **_ON_GPU,
        "grid": SHAPE,
        "block": SHAPE,
        "registers_per_thread": pa.int16(),
        "shared_bytes": pa.int32(),
        "dynamic_shared_bytes": pa.int32(),
        "active_blocks_per_sm": pa.int16(),
        "replayed": pa.bool_(),
        "bytes": pa.float64(),
        "flops": pa.float64(),
        **_CAUSE,
        **PLACE,
    }
)

COPIES = pa.schema(
    {
        "kind": TEXT,
        **_SPAN,
        "bytes": pa.int64(),
        "source_memory": TEXT,
        "target_memory": TEXT,
        **_ON_GPU,
        **_CAUSE,
        **PLACE,
    }
)

# One row per entry. `call` is the decorator's name, for a region that is a decorated call.
REGIONS = pa.schema(
    {
        "path": TEXT,
        "name": TEXT,
        "call": TEXT,
        "timer": TEXT,
        "start_ns": pa.int64(),
        "host_ns": pa.int64(),
        "gpu_ns": pa.int64(),
        "replayed": pa.bool_(),
        "bytes": pa.float64(),
        "flops": pa.float64(),
        "thread": pa.int64(),
        **PLACE,
    }
)

# NVTX ranges and marks, or PyTorch's annotations. Only their times tie them to GPU work.
RANGES = pa.schema(
    {
        "name": TEXT,
        "domain": TEXT,
        "style": TEXT,
        **_SPAN,
        "thread": pa.int64(),
        "end_thread": pa.int64(),
        **PLACE,
    }
)

API = pa.schema(
    {
        "name": TEXT,
        **_SPAN,
        "thread": pa.int64(),
        "correlation": pa.int64(),
        "result": pa.int32(),
        **PLACE,
    }
)

ALLOCATIONS = pa.schema(
    {
        "start_ns": pa.int64(),
        "freed": pa.bool_(),
        "bytes": pa.int64(),
        "address": pa.int64(),
        "memory": TEXT,
        "device": pa.int16(),
        **_CAUSE,
        **PLACE,
    }
)

SCHEMAS = {
    "launches": LAUNCHES,
    "copies": COPIES,
    "regions": REGIONS,
    "ranges": RANGES,
    "api": API,
    "allocations": ALLOCATIONS,
}


_UNTIMED = " of the records have no time and are left out of the statistics."


def untimed_warning(count: int) -> str:
    return f"{count:,}{_UNTIMED}"


def joined_warnings(warnings: Iterable[str]) -> tuple[str, ...]:
    """Each once, with the counts of untimed records added up, and the incomplete first."""
    given = list(warnings)
    counts = {w: re.fullmatch(rf"(\d[\d,]{{0,25}}){_UNTIMED}", w) for w in given}
    untimed = sum(int(found[1].replace(",", "")) for w in given if (found := counts[w]))
    distinct = dict.fromkeys(untimed_warning(untimed) if counts[w] else w for w in given)
    return tuple(sorted(distinct, key=lambda warning: not warning.startswith(INCOMPLETE)))


def make_table(schema: pa.Schema, rows: int, columns: Mapping[str, Any]) -> pa.Table:
    """A table of `schema` from Arrow arrays; the columns not given are null."""

    def column(name: str, kind: pa.DataType) -> Any:
        if name not in columns:
            return pa.nulls(rows, kind)
        return columns[name] if columns[name].type == kind else columns[name].cast(kind)

    return pa.Table.from_arrays(list(map(column, schema.names, schema.types)), schema=schema)


def schema_of(table: str, columns: Sequence[str] | None) -> pa.Schema:
    schema = SCHEMAS[table]
    return schema if columns is None else pa.schema([schema.field(name) for name in columns])


def table_from_rows(schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Raises OverflowError for an integer that its column cannot hold."""
    given = {name for row in rows for name in row}
    arrays = {
        name: from_list([row.get(name) for row in rows], kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
        if name in given
    }
    return make_table(schema, len(rows), arrays)


def _no_rows(schema: pa.Schema) -> Callable[[], pa.Table]:
    table = make_table(schema, 0, {})
    return lambda: table


@dataclass(frozen=True, eq=False)
class Recording:
    toolkit: str
    launches: pa.Table = field(default_factory=_no_rows(LAUNCHES))
    copies: pa.Table = field(default_factory=_no_rows(COPIES))
    regions: pa.Table = field(default_factory=_no_rows(REGIONS))
    ranges: pa.Table = field(default_factory=_no_rows(RANGES))
    api: pa.Table = field(default_factory=_no_rows(API))
    allocations: pa.Table = field(default_factory=_no_rows(ALLOCATIONS))
    counters: CounterTable = field(default_factory=CounterTable)
    devices: tuple[Device, ...] = ()
    warnings: tuple[str, ...] = ()
    dropped_records: int = 0
    #: False if the program failed, or its records were cut off. A warning says which.
    complete: bool = True
    #: The Unix time at which recording began.
    origin_ns: int | None = None
    benchmarks: tuple[Samples, ...] = ()
    #: Prefixes of the metrics that this source can never give, so that nobody is told to get them.
    unobtainable_metrics: tuple[str, ...] = ()
    #: File and line of each decorated kernel, by name.
    sources: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    #: By kernel name, where the source knows more than the symbol tells.
    languages: Mapping[str, Language] = field(default_factory=dict)
    #: By kernel name: of each decorated kernel, the specialisation that took most time.
    compiled: Mapping[str, CompiledKernel] = field(default_factory=dict)
    cpu: "CpuProfile | None" = None

    def device(self, index: int | None) -> Device | None:
        """None too if processes gave that number to different kinds of GPU."""
        found = {device for device in self.devices if device.index == index}
        return found.pop() if len({device.name for device in found}) == 1 else None

    def facts(self) -> "Recording":
        return Recording(**{name: v for name, v in vars(self).items() if name not in SCHEMAS})

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        table = getattr(self, name)
        return table if columns is None else table.select(list(columns))


class Part(Protocol):
    """Whole processes of a profile, of which no more is read than is asked for."""

    def facts(self) -> Recording:
        """All but the tables. Ask last, as reading them may add warnings."""

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table: ...


def whole(part: Part) -> Recording:
    tables = {name: part.table(name) for name in SCHEMAS}
    return replace(part.facts(), **tables)


def used_devices(part: Part, devices: Sequence[Device]) -> list[Device]:
    """Those that ran a launch or a copy. Files also describe the machine's others."""
    tables = (part.table(name, ["device"]) for name in ("launches", "copies") if devices)
    used = {index for table in tables for index in table[0].unique().to_pylist()}
    return [device for device in devices if device.index in used]


def merge_facts(parts: Sequence[Recording]) -> Recording:
    """What holds for all the parts together, without their tables and counters."""

    def distinct(attribute: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for part in parts for item in getattr(part, attribute)))

    origins = [part.origin_ns for part in parts if part.origin_ns is not None]
    sampled = [part.cpu for part in parts if part.cpu]
    return Recording(
        toolkit=min((part.toolkit for part in parts), key=TIMERS.index),
        devices=distinct("devices"),
        warnings=joined_warnings(warning for part in parts for warning in part.warnings),
        dropped_records=sum(part.dropped_records for part in parts),
        complete=all(part.complete for part in parts),
        origin_ns=min(origins, default=None),
        benchmarks=tuple(samples for part in parts for samples in part.benchmarks),
        unobtainable_metrics=distinct("unobtainable_metrics"),
        sources={name: place for part in parts for name, place in part.sources.items()},
        languages={name: which for part in parts for name, which in part.languages.items()},
        compiled={name: code for part in parts for name, code in part.compiled.items()},
        cpu=sampled[0].merged(sampled[1:]) if sampled else None,
    )


def concatenate(parts: Sequence[Recording]) -> Recording:
    if len(parts) == 1:
        return parts[0]
    tables = {
        name: pa.concat_tables([part.table(name) for part in parts]).combine_chunks()
        for name in SCHEMAS
    }
    counters = join_counters([p.counters for p in parts], [len(p.launches) for p in parts])
    return replace(merge_facts(parts), counters=counters, **tables)
