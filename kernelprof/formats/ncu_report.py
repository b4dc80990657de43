"""Reads Nsight Compute's `.ncu-rep` files.

A file is a magic number, a header, and blocks. A block is a header and a payload, which holds
sources, then kernel results, then other results. Each header, source and result is a protobuf
message after its length as a little-endian uint32.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from kernelprof.formats import ncu_launches
from kernelprof.formats.ncu_messages import message_class
from kernelprof.model.counters import CounterTable
from kernelprof.model.errors import FormatError
from kernelprof.model.language import Language
from kernelprof.model.recording import Recording

VERSION = 7

#: Its instances become metrics of their own, such as sass__inst_executed_per_opcode[FFMA].
_PER_OPCODE = "sass__inst_executed_per_opcode"
_DEVICE_NAME = "device__attribute_display_name"


class _DamagedError(Exception):
    pass


class _Cursor:
    """Reads sized messages from a stream, never past `end`."""

    def __init__(self, stream: BinaryIO, end: int) -> None:
        self.stream = stream
        self.end = end

    def reach(self, size: int) -> int:
        """The position `size` bytes on."""
        position = self.stream.tell() + size
        if position > self.end:
            raise _DamagedError(f"an item runs to byte {position:,}, past the end at {self.end:,}")
        return position

    def _size(self) -> int:
        self.reach(4)
        size = int.from_bytes(self.stream.read(4), "little")
        self.reach(size)
        return size

    def read(self, message: str) -> Any:
        return message_class(message).FromString(self.stream.read(self._size()))


@dataclass
class _Report:
    names: list[str] = field(default_factory=list)
    #: The modules whose line tables name a Python file.
    from_python: set[int] = field(default_factory=set)
    other_results: int = 0


def read(path: Path, stream: BinaryIO) -> Recording:
    """`stream` stands after the magic number."""
    try:
        return _read_report(path, _Cursor(stream, os.fstat(stream.fileno()).st_size))
    except (_DamagedError, DecodeError, OverflowError) as error:
        raise FormatError(
            f"{path} is cut off or damaged ({error}). Copy it again, or record it anew."
        ) from None


def _read_report(path: Path, cursor: _Cursor) -> Recording:
    version = cursor.read("FileHeader").version
    if version != VERSION:
        raise FormatError(
            f"{path} is a report of format {version}; kernelprof reads format {VERSION}"
        )
    report = _Report()
    # Names are resolved last: a block may use those of a later block's table.
    kernels = list(_kernel_results(cursor, report))
    if not kernels and not report.other_results:
        raise FormatError(f"{path} holds no results: it is cut off, or no kernel was profiled")
    counters, device_names = _counters([kernel for kernel, _ in kernels], report.names)
    launches = [
        _launch(kernel, pid, name)
        for (kernel, pid), name in zip(kernels, device_names, strict=True)
    ]
    # Of the compilers that start from Python, only Triton leaves a name unmangled.
    languages: dict[str, Language] = {
        launch["name"]: "triton"
        for launch, (kernel, _) in zip(launches, kernels, strict=True)
        if kernel.source.id in report.from_python and not kernel.symbol.startswith(b"_Z")
    }
    warnings = []
    if report.other_results:
        warnings.append(
            f"{report.other_results} results for ranges, graphs or command lists were not read."
        )
    return ncu_launches.recording(launches, counters, warnings, languages)


def _kernel_results(cursor: _Cursor, report: _Report) -> Iterator[tuple[Any, int | None]]:
    pid = None
    while cursor.stream.tell() < cursor.end:
        header = cursor.read("BlockHeader")
        if not header.ByteSize():
            raise _DamagedError(f"an empty block before byte {cursor.stream.tell():,}")
        report.names += map(_text, header.table.strings)
        report.other_results += header.ranges + header.command_lists + header.graphs
        pid = header.process.pid or pid
        payload = _Cursor(cursor.stream, cursor.reach(header.payload_size))
        for _ in range(header.sources):
            source = payload.read("Source")
            if b".py\0" in source.binary:
                report.from_python.add(source.id)
        for _ in range(header.kernels):
            yield payload.read("Kernel"), pid
        cursor.stream.seek(payload.end)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _value(message: Any) -> float | bytes | None:
    fields = message.ListFields()
    return fields[0][1] if fields else None


def _counters(kernels: list[Any], names: list[str]) -> tuple[CounterTable, list[str | None]]:
    """Every number, and each launch's device name."""
    column_of: dict[str, int] = {}
    rows, device_names = [], []
    for kernel in kernels:
        numbers, device_name = {}, None
        for metric in kernel.metrics:
            if metric.name >= len(names):
                raise _DamagedError(f"the name of metric {metric.name} is missing")
            name, value = names[metric.name], _value(metric.value)
            if isinstance(value, bytes):
                device_name = _text(value) if name == _DEVICE_NAME else device_name
            elif value is not None:
                numbers[name] = value
            if name == _PER_OPCODE:
                numbers |= _opcodes(metric)
        columns = [column_of.setdefault(name, len(column_of)) for name in numbers]
        rows.append((columns, np.array(list(numbers.values()), float)))
        device_names.append(device_name)
    values = np.full((len(rows), len(column_of)), np.nan)
    for row, (columns, found) in zip(values, rows, strict=True):
        row[columns] = found
    values[np.isinf(values)] = np.nan
    return CounterTable(tuple(column_of), np.arange(len(rows)), values), device_names


def _opcodes(metric: Any) -> dict[str, float]:
    instances = map(message_class("Instance").FromString, metric.instances)
    counts = {_text(instance.key.text): _value(instance.value) for instance in instances}
    return {f"{_PER_OPCODE}[{op}]": n for op, n in counts.items() if isinstance(n, int | float)}


def _launch(kernel: Any, pid: int | None, device_name: str | None) -> dict[str, Any]:
    def extent(name: str) -> list[int] | None:
        shape = getattr(kernel, name)
        return [shape.x, shape.y, shape.z] if kernel.HasField(name) else None

    return {
        "name": _text(kernel.name or kernel.symbol),
        "symbol": _text(kernel.symbol) or None,
        "device_name": device_name,
        "stream": kernel.stream if kernel.HasField("stream") else None,
        "pid": pid,
        "grid": extent("grid"),
        "block": extent("block"),
    }
