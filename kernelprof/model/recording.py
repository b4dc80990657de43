"""The tables that every source ends in. A value that was not measured is null."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from kernelprof.model.columns import SHAPE, TEXT, from_list
from kernelprof.model.counters import CounterTable, join_counters
from kernelprof.model.device import Device
from kernelprof.model.language import Language

LAUNCHES = pa.schema(
    {
        "name": TEXT,
        "symbol": TEXT,
        "timer": TEXT,
        "start_ns": pa.int64(),
        "duration_ns": pa.int64(),
        "device": pa.int16(),
        "stream": pa.int64(),
        "pid": pa.int32(),
        "rank": pa.int32(),
        "region": TEXT,
        "grid": SHAPE,
        "block": SHAPE,
        "registers_per_thread": pa.int16(),
        "shared_bytes": pa.int32(),
        "active_blocks_per_sm": pa.int16(),
        "replayed": pa.bool_(),
        "bytes": pa.float64(),
        "flops": pa.float64(),
    }
)

COPIES = pa.schema(
    {
        "kind": TEXT,
        "start_ns": pa.int64(),
        "duration_ns": pa.int64(),
        "bytes": pa.int64(),
        "device": pa.int16(),
        "stream": pa.int64(),
        "region": TEXT,
    }
)

# One row per entry. `call` is the decorator's name, for a region that is a decorated call.
REGIONS = pa.schema(
    {
        "path": TEXT,
        "call": TEXT,
        "timer": TEXT,
        "start_ns": pa.int64(),
        "host_ns": pa.int64(),
        "gpu_ns": pa.int64(),
        "replayed": pa.bool_(),
        "bytes": pa.float64(),
        "flops": pa.float64(),
    }
)


def make_table(schema: pa.Schema, rows: int, columns: Mapping[str, Any]) -> pa.Table:
    """A table of `schema` from Arrow arrays; the columns not given are null."""
    return pa.Table.from_arrays(
        [
            columns[f.name].cast(f.type) if f.name in columns else pa.nulls(rows, f.type)
            for f in schema
        ],
        schema=schema,
    )


def table_from_rows(schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Raises OverflowError for an integer that its column cannot hold."""
    arrays = [
        from_list([row.get(name) for row in rows], kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


@dataclass(frozen=True, eq=False)
class Recording:
    toolkit: str
    launches: pa.Table
    copies: pa.Table = field(default_factory=lambda: make_table(COPIES, 0, {}))
    regions: pa.Table = field(default_factory=lambda: make_table(REGIONS, 0, {}))
    counters: CounterTable = field(default_factory=CounterTable)
    devices: tuple[Device, ...] = ()
    warnings: tuple[str, ...] = ()
    dropped_records: int = 0
    #: Prefixes of the metrics that this source can never give, so that nobody is told to get them.
    unobtainable_metrics: tuple[str, ...] = ()
    #: File and line of each decorated kernel, by name.
    sources: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    #: By kernel name, where the source knows more than the symbol tells.
    languages: Mapping[str, Language] = field(default_factory=dict)


def concatenate(parts: Sequence[Recording]) -> Recording:
    """One recording of consecutive ones from the same process."""

    def joined(table: str) -> pa.Table:
        return pa.concat_tables([getattr(part, table) for part in parts]).combine_chunks()

    def distinct(attribute: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for part in parts for item in getattr(part, attribute)))

    return Recording(
        toolkit=parts[-1].toolkit,
        launches=joined("launches"),
        copies=joined("copies"),
        regions=joined("regions"),
        counters=join_counters([p.counters for p in parts], [len(p.launches) for p in parts]),
        devices=distinct("devices"),
        warnings=distinct("warnings"),
        dropped_records=sum(part.dropped_records for part in parts),
        unobtainable_metrics=distinct("unobtainable_metrics"),
        sources={name: place for part in parts for name, place in part.sources.items()},
        languages={name: which for part in parts for name, which in part.languages.items()},
    )
