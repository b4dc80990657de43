"""Reads Nsight Compute's `.ncu-rep` files.

A file is a magic number, a header, and blocks. A block is a header and a payload, which holds
sources, then kernel results, then other results. Each header, source and result is a protobuf
message after its length as a little-endian uint32.
"""

import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from google.protobuf.message import DecodeError

from kernelprof.formats.ncu_messages import message_class
from kernelprof.model.device import Device
from kernelprof.model.errors import FormatError
from kernelprof.model.recording import LAUNCHES, Recording

MAGIC = b"NVR\0"
VERSION = 7

_OCCUPANCY_LIMIT = "launch__occupancy_limit_"
_BLOCK_LIMITS = ("blocks", "registers", "shared_mem", "warps")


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

    def skip(self) -> None:
        self.stream.seek(self._size(), io.SEEK_CUR)


@dataclass
class _Report:
    names: list[str] = field(default_factory=list)
    devices: dict[int, Device] = field(default_factory=dict)
    other_results: int = 0


def read(path: Path) -> Recording:
    try:
        with path.open("rb") as stream:
            if stream.read(len(MAGIC)) != MAGIC:
                raise FormatError(
                    f"{path} is not an Nsight Compute report (.ncu-rep), "
                    "the only kind of file that kernelprof reads"
                )
            return _read_report(path, _Cursor(stream, os.fstat(stream.fileno()).st_size))
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from None
    except (_DamagedError, DecodeError, OverflowError, pa.ArrowInvalid) as error:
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
    rows = [_launch(kernel, pid, report) for kernel, pid in kernels]
    warnings = []
    if report.other_results:
        warnings.append(
            f"{report.other_results} results for ranges, graphs or command lists were not read."
        )
    if untimed := sum(row["duration_ns"] is None for row in rows):
        warnings.append(
            f"{untimed} launches have no time: gpu__time_duration.sum was not collected."
        )
    return Recording(
        toolkit="ncu",
        launches=pa.Table.from_pylist(rows, LAUNCHES),
        devices=tuple(report.devices.values()),
        warnings=tuple(warnings),
    )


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
            payload.skip()
        for _ in range(header.kernels):
            yield payload.read("Kernel"), pid
        cursor.stream.seek(payload.end)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _values(kernel: Any, names: list[str]) -> tuple[dict[str, float], dict[str, str]]:
    numbers, texts = {}, {}
    for metric in kernel.metrics:
        if metric.name >= len(names):
            raise _DamagedError(f"the name of metric {metric.name} is missing")
        for _, value in metric.value.ListFields():
            if isinstance(value, bytes):
                texts[names[metric.name]] = _text(value)
            elif math.isfinite(value):
                numbers[names[metric.name]] = float(value)
    return numbers, texts


def _launch(kernel: Any, pid: int | None, report: _Report) -> dict[str, Any]:
    metrics, texts = _values(kernel, report.names)

    def whole(name: str) -> int | None:
        return round(metrics[name]) if name in metrics else None

    def extent(name: str) -> list[int] | None:
        shape = getattr(kernel, name)
        return [shape.x, shape.y, shape.z] if kernel.HasField(name) else None

    major = whole("device__attribute_compute_capability_major")
    minor = whole("device__attribute_compute_capability_minor")
    device = Device(
        index=whole("device__attribute_device_index") or 0,
        name=texts.get("device__attribute_display_name", "unknown GPU"),
        compute_capability=None if major is None or minor is None else (major, minor),
        multiprocessors=whole("device__attribute_multiprocessor_count"),
        l2_bytes=whole("device__attribute_l2_cache_size"),
    )
    static = whole("launch__shared_mem_per_block_static")
    dynamic = whole("launch__shared_mem_per_block_dynamic")
    limits = [whole(_OCCUPANCY_LIMIT + name) for name in (*_BLOCK_LIMITS, "barriers")]
    limits_known = None not in limits[: len(_BLOCK_LIMITS)]
    return {
        "name": _text(kernel.name or kernel.symbol),
        "symbol": _text(kernel.symbol) or None,
        "timer": "ncu",
        "duration_ns": whole("gpu__time_duration.sum"),
        "device": _device_index(device, report.devices),
        "stream": kernel.stream if kernel.HasField("stream") else None,
        "pid": pid,
        "grid": extent("grid"),
        "block": extent("block"),
        "registers_per_thread": whole("launch__registers_per_thread"),
        "shared_bytes": None if static is None or dynamic is None else static + dynamic,
        "active_blocks_per_sm": min(n for n in limits if n is not None) if limits_known else None,
        "replayed": True,
        "metrics": list(metrics.items()),
    }


def _device_index(device: Device, known: dict[int, Device]) -> int:
    """Its own index, or the next free one: processes may each call a different GPU number 0."""
    while known.setdefault(device.index, device) != device:
        device = replace(device, index=device.index + 1)
    return device.index
