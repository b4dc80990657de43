"""Reads Nsight Systems' SQLite exports, of any version, and our own."""

import contextlib
import functools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, TEXT, Array
from kernelprof.formats.nsys import facts as nsys_facts
from kernelprof.formats.nsys import schema as names
from kernelprof.formats.nsys.operators import operator_tables
from kernelprof.formats.nsys.schema import ID_BITS, ID_MASK
from kernelprof.formats.nsys.spooled import SpooledColumn
from kernelprof.formats.nsys.sqlite_tables import Database, open_database
from kernelprof.formats.parts import Part, Place, read_table
from kernelprof.formats.signatures import function_name
from kernelprof.formats.source import DAMAGE, ForeignFileError, reading
from kernelprof.formats.tables import make_table
from kernelprof.model import notice
from kernelprof.model.recording import PIECE_ROWS, PLACE, SCHEMAS, Recording, in_pieces, schema_of
from kernelprof.model.vocabulary import COPY_KINDS, MEMSET

#: For each of our tables, theirs. For each of our columns, the first of some SQL expressions
#: whose quoted columns exist; ids in StringIds and codes are turned into texts afterwards.
# A record that was not timed has two zeros, or ends before it starts.
_SPAN = {
    "start_ns": ['iif("start" = 0 AND "end" = 0, NULL, "start")', '"start"'],
    "duration_ns": ['iif("end" < "start" OR "end" = 0 AND "start" = 0, NULL, "end" - "start")'],
}
_WORK = {
    **_SPAN,
    "device": ['"deviceId"'],
    "context": ['"contextId"'],
    "stream": ['"streamId"'],
    "graph_node": ['nullif("graphNodeId", 0)'],
    "correlation": ['nullif("correlationId", 0)'],
    "process": [f'"globalPid" >> {ID_BITS}'],
    "region": ['"regionId"'],
    "caller": ['"callerId"'],
    "library": ['"libraryId"'],
}
_KERNEL = {
    **_WORK,
    "name": ['"shortName"'],
    "full_name": ['"demangledName"', '"shortName"'],
    "symbol": ['ifnull("mangledName", "demangledName")', '"demangledName"'],
    "registers_per_thread": ['"registersPerThread"'],
    "shared_bytes": ['"staticSharedMemory" + ifnull("dynamicSharedMemory", 0)'],
    "dynamic_shared_bytes": ['"dynamicSharedMemory"'],
    **{f"{shape}{axis}": [f'"{shape}{axis}"'] for shape in ("grid", "block") for axis in "XYZ"},
}
_ON_THREAD = {"thread": [f'"globalTid" & {ID_MASK}'], "process": [f'"globalTid" >> {ID_BITS}']}
_COPY = {**_WORK, "bytes": ['"bytes"']}
_TABLES = {
    "launches": {
        names.KERNEL: _KERNEL,
        names.OTHER_LAUNCHES: _KERNEL
        | {"duration_ns": ['"duration"'], "timer": ['"timer"'], "replayed": ['"replayed"']},
    },
    "copies": {
        names.MEMCPY: _COPY
        | {"kind": ['"copyKind"'], "source_memory": ['"srcKind"'], "target_memory": ['"dstKind"']},
        names.MEMSET: _COPY | {"kind": ["-1"], "target_memory": ['"memKind"']},
    },
    "api": {
        names.RUNTIME: {
            **_SPAN,
            "name": ['"nameId"'],
            **_ON_THREAD,
            "correlation": ['nullif("correlationId", 0)'],
            "result": ['"returnValue"'],
        }
    },
    "regions": {
        names.REGIONS: {
            **{name: [f'"{name}Id"'] for name in ("path", "name", "call", "timer")},
            **_ON_THREAD,
            "start_ns": ['"start"'],
            "host_ns": ['"end" - "start"'],
            "gpu_ns": ['"gpuTime"'],
            "replayed": ['"replayed"'],
        }
    },
    "allocations": {
        names.MEMORY: _COPY
        | {"freed": ['"memoryOperationType"'], "address": ['"address"'], "memory": ['"memKind"']}
    },
    **{
        name: {
            theirs: {it: [f'"{it}"'] for it in SCHEMAS[name].names} | {"process": _WORK["process"]}
        }
        for name, theirs in names.OF_CALLERS.items()
    },
}
#: Nearly every command reads these fields, and one scan for them all is quickest.
_READ_TOGETHER = {
    "launches": (
        *("start_ns", "duration_ns", "process", "device", "correlation"),
        *("name", "full_name", "symbol", "timer", "replayed"),
    ),
    "api": ("duration_ns", "correlation", "name"),
}
_CODES: dict[str, Callable[[int], str | None]] = {
    "kind": lambda code: MEMSET if code == -1 else dict(enumerate(COPY_KINDS)).get(code, "unknown"),
    **dict.fromkeys(("source_memory", "target_memory", "memory"), names.MEMORY_KINDS_BY_CODE.get),
}


@contextlib.contextmanager
def open_export(file: Path, shown_as: Path) -> Iterator[Part]:
    with reading(shown_as, sqlite3.Error, *DAMAGE), open_database(file) as database:
        if not any(map(database.columns, ("StringIds", names.MEMCPY, names.MEMSET, names.NVTX))):
            raise ForeignFileError(f"{shown_as} is a SQLite file, but no export of Nsight Systems")
        with contextlib.ExitStack() as stack:
            yield _Export(database, stack)


class _Export:
    """Reads each column from SQLite once, and hands out the rows by process and time."""

    def __init__(self, database: Database, stack: contextlib.ExitStack) -> None:
        self._database, self._stack = database, stack
        self._fetched: dict[tuple[str, str], SpooledColumn] = {}
        self._orders: dict[str, SpooledColumn] = {}

    def facts(self) -> Recording:
        read = [self._integers(table, ["duration_ns"])["duration_ns"] for table in _OF_CUPTI]
        untimed = sum(int(np.count_nonzero(durations.read() == NULL)) for durations in read)
        if not untimed or self._database.columns(names.NOTES):  # our own export has counted them
            return self._facts
        return replace(self._facts, notices=(*self._facts.notices, notice.untimed(untimed)))

    @cached_property
    def _facts(self) -> Recording:
        return nsys_facts.facts(self._database)

    @cached_property
    def _places(self) -> Callable[[int], Place]:
        return nsys_facts.places(self._database)

    def rows(self, name: str) -> int:
        if self._is_of_nvtx(name):
            return len(self._of_nvtx(name))
        return sum(map(self._database.count, _TABLES.get(name, ())))

    def pieces(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        schema = schema_of(name, columns)
        if self._is_of_nvtx(name):
            yield from in_pieces(self._of_nvtx(name).select(schema.names))
        if self._is_of_nvtx(name) or name not in _TABLES:
            return
        fields = list(dict.fromkeys(field for column in schema.names for field in _fields(column)))
        fields += ["full_name"] * (name == "launches" and "name" in fields)
        is_ordered = name in ("launches", "copies") or columns is None
        values = self._integers(name, [*fields, *["start_ns", "process"] * is_ordered])
        if is_ordered and name not in self._orders:
            order = self._new_column()
            order.append(np.lexsort((values["start_ns"].read(), values["process"].read())))
            self._orders[name] = order
        for first in range(0, values[fields[0]].rows, PIECE_ROWS):
            if is_ordered:
                rows = self._orders[name].read(first, PIECE_ROWS)
                piece = {field: values[field].take(rows) for field in fields}
            else:
                piece = {field: values[field].read(first, PIECE_ROWS) for field in fields}
            made = {column: self._column(name, column, piece) for column in schema.names}
            yield make_table(schema, len(piece[fields[0]]), made)

    def _new_column(self) -> SpooledColumn:
        return self._stack.enter_context(contextlib.closing(SpooledColumn()))

    def _integers(self, table: str, fields: list[str]) -> dict[str, SpooledColumn]:
        """Reads fields from the export's tables that make up one of ours, fetching each once."""
        wanted = {*fields, *_READ_TOGETHER.get(table, ())}
        missing = {it: self._new_column() for it in wanted if (table, it) not in self._fetched}
        for theirs, sql in _TABLES[table].items() if missing else ():
            present = self._database.columns(theirs)
            if present and (lacks := {"start", "end"} - present) and theirs in _TIMED:
                raise ValueError(f"{theirs} has no column {lacks.pop()}")
            usable = {
                field: expression
                for field in sorted(missing)
                for expression in reversed(sql.get(field, ()))
                if set(expression.split('"')[1::2]) <= present
            }
            for batch in self._database.integers(theirs, list(usable.values()) or ["0"]):
                found, nulls = dict(zip(usable, batch, strict=False)), np.full_like(batch[0], NULL)
                for field, column in missing.items():
                    column.append(found.get(field, nulls))
        self._fetched |= {(table, field): column for field, column in missing.items()}
        return {field: self._fetched[table, field] for field in fields}

    def _column(self, table: str, name: str, values: dict[str, Array]) -> pa.Array:
        if name in PLACE:
            return self._place_column(name, values["process"])
        if name in ("grid", "block"):
            sizes = np.column_stack([values[field] for field in _fields(name)])
            return columns.shapes(np.maximum(sizes, 0))
        column = values[name]
        if name == "start_ns":
            column = np.where(column == NULL, NULL, column + (self._facts.origin_ns or 0))
        if name in ("replayed", "freed"):
            return pa.array(column == 1)
        if name in _CODES:
            return columns.named(column, _CODES[name])
        kind = schema_of(table, [name]).types[0]
        if kind == TEXT:
            if table == "launches" and name == "name" and (column == NULL).all():
                signatures = self._strings(table, "full_name", values["full_name"])
                codes, texts = columns.read_texts(signatures)
                return columns.texts(codes, list(map(function_name, texts)))
            return self._strings(table, name, column)
        return pa.nulls(len(column), kind) if (column == NULL).all() else columns.integers(column)

    def _strings(self, table: str, name: str, ids: Array) -> pa.Array:
        distinct, codes = columns.factorize(np.maximum(ids, -1))
        known = self._database.strings(distinct.tolist())
        timer = self._facts.toolkit if table == "launches" else None
        otherwise = {"timer": timer, "name": "?", "full_name": "?"}.get(name)
        return columns.texts(codes, [known.get(i, otherwise) for i in distinct.tolist()])

    def _place_column(self, name: str, processes: Array) -> pa.Array:
        distinct, codes = columns.factorize(processes)
        found: list[Any] = [getattr(self._places(key), name) for key in distinct.tolist()]
        if PLACE[name] == TEXT:
            return columns.texts(codes, found)
        return columns.integers(
            np.array([NULL if v is None else v for v in found], np.int64)[codes]
        )

    def _is_of_nvtx(self, name: str) -> bool:
        """Our own export has its operators in a table."""
        is_stored = self._database.columns(names.OF_CALLERS["origins"])
        return name == "ranges" or (name in ("operators", "origins") and not is_stored)

    def _of_nvtx(self, name: str) -> pa.Table:
        return self._ranges if name == "ranges" else self._operators[name]

    @cached_property
    def _operators(self) -> dict[str, pa.Table]:
        return operator_tables(self._ranges, lambda: read_table(self, "api"))

    @cached_property
    def _ranges(self) -> pa.Table:
        fields = ("start", "end", "eventType", "globalTid", "endGlobalTid", "domainId", "textId")
        events = self._database.rows(names.NVTX, (*fields, "text", "isRegion"))
        events = [event for event in events if not event[-1]]
        start, end, kind, thread, end_thread, domain, text_id = (
            np.array([NULL if event[i] is None else event[i] for event in events], np.int64)
            for i in range(len(fields))
        )
        known = self._database.strings(columns.factorize(text_id)[0].tolist())
        texts = [
            known.get(event[6], None if event[7] is None else str(event[7])) for event in events
        ]
        process = np.where(thread == NULL, NULL, thread >> ID_BITS)
        keys = list(zip(process.tolist(), domain.tolist(), strict=True))
        domains = {keys[row]: texts[row] for row in np.flatnonzero(kind == names.DOMAIN_CREATED)}
        # As in nsys, a range that was never closed lasts until the last NVTX event of any kind.
        end = np.where(
            (end == NULL) & (kind != 34), max(start.max(initial=0), end.max(initial=0)), end
        )

        rows = np.flatnonzero(np.isin(kind, list(names.STYLES)) & ((end == NULL) | (end >= start)))
        rows = rows[np.lexsort((start[rows], process[rows]))]
        table = {
            "name": columns.texts(rows, [text or "" for text in texts]),
            "domain": columns.texts(rows, [domains.get(key) for key in keys]),
            "style": columns.named(kind[rows], names.STYLES.get),
            "start_ns": columns.integers(start[rows] + (self._facts.origin_ns or 0)),
            "duration_ns": columns.integers(np.where(end == NULL, 0, end - start)[rows]),
            "thread": pa.array(thread[rows] & ID_MASK, mask=thread[rows] == NULL),
            "end_thread": pa.array(end_thread[rows] & ID_MASK, mask=end_thread[rows] == NULL),
            **{name: self._place_column(name, process[rows]) for name in PLACE},
        }
        return make_table(schema_of("ranges", None), len(rows), table)


_OF_CUPTI = ("launches", "copies", "api")
_TIMED = (names.KERNEL, names.MEMCPY, names.MEMSET, names.RUNTIME)


@functools.cache
def _fields(column: str) -> list[str]:
    """The integers that one of our columns is made from."""
    if column in ("grid", "block"):
        return [column + axis for axis in "XYZ"]
    return ["process" if column in PLACE else column]
