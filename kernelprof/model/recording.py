"""The tables that every source ends in. A value that was not measured is null."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

import pyarrow as pa

from kernelprof.common.columns import SHAPE, TEXT
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.counters import CounterTable
from kernelprof.model.cpu import CpuProfile
from kernelprof.model.device import Device
from kernelprof.model.language import Language
from kernelprof.model.notice import Notice
from kernelprof.model.samples import Samples
from kernelprof.model.tuning import Candidate
from kernelprof.model.vocabulary import Timer

TIMERS: tuple[str, ...] = get_args(Timer)

#: A dictionary like TEXT, so that a small file cannot repeat a long value in every row.
BYTES = pa.dictionary(pa.int32(), pa.binary())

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

# The tables from here on are optional. Their keys hold within one PLACE, and none is a row number,
# so that they survive filtering and concatenating. docs/format.md explains each column.

# A launch is its `correlation` and `graph_node`; both are null for samples of no single launch.
_INSTRUCTION = {
    "correlation": pa.int64(),
    "graph_node": pa.int64(),
    "symbol": TEXT,
    "module": TEXT,
    "function": TEXT,
    "pc_offset": pa.int64(),
}
#: What is counted for an instruction.
INSTRUCTION_COUNTS = (
    *("samples", "executions", "thread_executions", "predicated_on_executions"),
    *("sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts"),
)

INSTRUCTIONS = pa.schema(
    {
        **_INSTRUCTION,
        "file": TEXT,
        "line": pa.int32(),
        **dict.fromkeys(INSTRUCTION_COUNTS, pa.int64()),
        **PLACE,
    }
)

STALLS = pa.schema(
    {
        **_INSTRUCTION,
        "reason": TEXT,
        "samples": pa.int64(),
        "not_issued_samples": pa.int64(),
        **PLACE,
    }
)

MODULES = pa.schema({"module": TEXT, "arch": TEXT, "cubin": BYTES, "lines_from": TEXT, **PLACE})

SOURCE_FILES = pa.schema({"module": TEXT, "file": TEXT, "text": TEXT, **PLACE})

OPERATORS = pa.schema(
    {
        "operator": pa.int64(),
        "parent": pa.int64(),
        "forward": pa.int64(),
        "name": TEXT,
        "library": TEXT,
        **_SPAN,
        "thread": pa.int64(),
        "shapes": TEXT,
        "strides": TEXT,
        "types": TEXT,
        "scalars": TEXT,
        "output_shapes": TEXT,
        "stack": pa.int64(),
        **PLACE,
    }
)

# One row per frame. A stack is its innermost frame, and `parent` is the stack that called it.
STACKS = pa.schema(
    {
        "stack": pa.int64(),
        "parent": pa.int64(),
        "file": TEXT,
        "line": pa.int32(),
        "function": TEXT,
        "is_whole_function": pa.bool_(),
        **PLACE,
    }
)

# The stack and the operator of an API call, or of the call that captured a graph's node.
ORIGINS = pa.schema(
    {
        "correlation": pa.int64(),
        "graph_node": pa.int64(),
        "stack": pa.int64(),
        "operator": pa.int64(),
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
    "instructions": INSTRUCTIONS,
    "stalls": STALLS,
    "modules": MODULES,
    "source_files": SOURCE_FILES,
    "operators": OPERATORS,
    "stacks": STACKS,
    "origins": ORIGINS,
}
#: The tables whose rows have a time.
TIMELINE_TABLES = tuple(name for name, schema in SCHEMAS.items() if "start_ns" in schema.names)


def schema_of(table: str, columns: Sequence[str] | None) -> pa.Schema:
    schema = SCHEMAS[table]
    return schema if columns is None else pa.schema([schema.field(name) for name in columns])


def in_pieces(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(first, PIECE_ROWS) for first in range(0, len(table), PIECE_ROWS))


def _no_rows(schema: pa.Schema) -> Callable[[], pa.Table]:
    return functools.cache(schema.empty_table)


@dataclass(frozen=True, eq=False)
class Recording:
    toolkit: str
    launches: pa.Table = field(default_factory=_no_rows(LAUNCHES))
    copies: pa.Table = field(default_factory=_no_rows(COPIES))
    regions: pa.Table = field(default_factory=_no_rows(REGIONS))
    ranges: pa.Table = field(default_factory=_no_rows(RANGES))
    api: pa.Table = field(default_factory=_no_rows(API))
    allocations: pa.Table = field(default_factory=_no_rows(ALLOCATIONS))
    instructions: pa.Table = field(default_factory=_no_rows(INSTRUCTIONS))
    stalls: pa.Table = field(default_factory=_no_rows(STALLS))
    modules: pa.Table = field(default_factory=_no_rows(MODULES))
    source_files: pa.Table = field(default_factory=_no_rows(SOURCE_FILES))
    operators: pa.Table = field(default_factory=_no_rows(OPERATORS))
    stacks: pa.Table = field(default_factory=_no_rows(STACKS))
    origins: pa.Table = field(default_factory=_no_rows(ORIGINS))
    counters: CounterTable = field(default_factory=CounterTable)
    devices: tuple[Device, ...] = ()
    notices: tuple[Notice, ...] = ()
    dropped_records: int = 0
    #: False if the program failed, or its records were cut off. A notice says which.
    complete: bool = True
    #: The Unix time at which recording began.
    origin_ns: int | None = None
    benchmarks: tuple[Samples, ...] = ()
    #: The candidates of a search over parameters, best first.
    tuning: tuple[Candidate, ...] = ()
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
