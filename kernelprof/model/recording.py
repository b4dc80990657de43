"""The tables that every source ends in. A value that was not measured is null."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from kernelprof.common.columns import SHAPE, TEXT, read_shapes, shapes, with_column
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.counters import CounterTable
from kernelprof.model.cpu import CpuProfile
from kernelprof.model.device import Device
from kernelprof.model.language import Language
from kernelprof.model.notice import Notice
from kernelprof.model.samples import Samples

#: What may time a launch, best first.
TIMERS = ("cupti", "nsys", "pytorch", "ncu", "event", "host")

#: A large table is read, and worked on, so many rows at a time.
PIECE_ROWS = 1 << 19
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
    """Raises OverflowError or ArrowInvalid for an integer that its column cannot hold."""
    table = pa.Table.from_pylist(list(rows), schema)
    for name in (column.name for column in schema if column.type == SHAPE):
        table = with_column(table, name, shapes(read_shapes(table[name])))  # zeros mean unknown
    return table


def in_pieces(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(first, PIECE_ROWS) for first in range(0, len(table), PIECE_ROWS))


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
    notices: tuple[Notice, ...] = ()
    dropped_records: int = 0
    #: False if the program failed, or its records were cut off. A notice says which.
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
    cpu: CpuProfile | None = None

    @property
    def warnings(self) -> list[str]:
        return [notice.message for notice in self.notices]

    def device(self, index: int | None) -> Device | None:
        """None too if processes gave that number to different kinds of GPU."""
        found = {device for device in self.devices if device.index == index}
        return found.pop() if len({device.name for device in found}) == 1 else None

    def facts(self) -> "Recording":
        return Recording(**{name: v for name, v in vars(self).items() if name not in SCHEMAS})

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        table = getattr(self, name)
        return table if columns is None else table.select(list(columns))

    def rows(self, name: str) -> int:
        return len(self.table(name))

    def pieces(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return in_pieces(self.table(name, columns))
