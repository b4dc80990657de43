"""Reads Nsight Compute's `.ncu-rep` files.

A file is a magic number, a header, and blocks. A block is a header and a payload, which holds
sources, then kernel results, then other results. Each header, source and result is a protobuf
message after its length as a little-endian uint32.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from google.protobuf.message import DecodeError

from kernelprof.common.errors import FormatError
from kernelprof.common.input_limits import MOST_MESSAGE_BYTES, LimitError
from kernelprof.formats.ncu import launches as ncu_launches
from kernelprof.formats.ncu.messages import message_class
from kernelprof.formats.ncu.sources import Sources
from kernelprof.formats.ncu.values import DamagedError, Values, text
from kernelprof.hardware.opcode_counts import DEBUG_BUILD, DEBUG_SECTION
from kernelprof.model.language import Language
from kernelprof.model.recording import Recording

VERSION = 7


class _Cursor:
    """Reads sized messages from a stream, never past `end`."""

    def __init__(self, stream: BinaryIO, position: int, end: int) -> None:
        self.stream = stream
        # Asking the stream for its position takes a system call.
        self.position, self.end = stream.seek(position), end

    def _advance(self, size: int) -> int:
        self.position += size
        if self.position > self.end:
            raise DamagedError(
                f"an item runs to byte {self.position:,}, past the end at {self.end:,}"
            )
        return size

    def skip(self, size: int) -> None:
        self.stream.seek(self._advance(size), os.SEEK_CUR)

    def raw(self) -> bytes:
        size = self._advance(int.from_bytes(self.stream.read(self._advance(4)), "little"))
        if size > MOST_MESSAGE_BYTES:
            raise LimitError(f"one of its results is over {MOST_MESSAGE_BYTES >> 30} GB long")
        return self.stream.read(size)

    def read(self, message: str) -> Any:
        return message_class(message).FromString(self.raw())


def read(path: Path, stream: BinaryIO) -> Recording:
    """`stream` stands after the magic number."""
    try:
        return _read_report(path, _Cursor(stream, stream.tell(), os.fstat(stream.fileno()).st_size))
    except (DamagedError, DecodeError, OverflowError, pa.ArrowInvalid) as error:
        raise FormatError(
            f"{path} is cut off or damaged ({error}). Copy it again, or record it anew."
        ) from None


def _read_report(path: Path, cursor: _Cursor) -> Recording:
    version = cursor.read("FileHeader").version
    if version != VERSION:
        raise FormatError(
            f"{path} is a report of format {version}; kernelprof reads format {VERSION}"
        )
    # The headers are read first, as a block may use names from a later block's table.
    blocks = list(_blocks(cursor))
    values = Values([text(name) for header, _ in blocks for name in header.table.strings])
    from_python: set[int] = set()
    for_debugging: set[int] = set()
    sources = Sources()
    launches: list[dict[str, Any]] = []
    modules, unmangled, pid = [], {}, None
    for header, start in blocks:
        pid = header.process.pid or pid
        payload = _Cursor(cursor.stream, start, start + header.payload_size)
        for source in (payload.read("Source") for _ in range(header.sources)):
            sources.add_source(source)
            if b".py\0" in source.binary:
                from_python.add(source.id)
            if f"{DEBUG_SECTION}\0".encode() in source.binary:
                for_debugging.add(source.id)
        for _ in range(header.kernels):
            raw = payload.raw()
            kernel = message_class("ShallowKernel").FromString(raw)
            device_name, per_instruction = values.add(raw, kernel)
            launch = _launch(kernel, pid, device_name)
            sources.add_launch(launch, len(launches), kernel.source.id, per_instruction)
            launches.append(launch)
            modules.append(kernel.source.id)
            if not kernel.symbol.startswith(b"_Z"):
                unmangled[launches[-1]["name"]] = kernel.source.id

    others = sum(header.ranges + header.command_lists + header.graphs for header, _ in blocks)
    if not launches and not others:
        raise FormatError(f"{path} holds no results: it is cut off, or no kernel was profiled")
    # Of the compilers whose line tables name a Python file, only Triton leaves a name unmangled.
    languages: dict[str, Language] = {
        name: "triton" for name, source in unmangled.items() if source in from_python
    }
    values.mark(DEBUG_BUILD, [row for row, it in enumerate(modules) if it in for_debugging])
    notices = [*ncu_launches.unread(others), *sources.tables.notices]
    recording = ncu_launches.recording(launches, values.table(), notices, languages)
    return replace(recording, **sources.tables.tables())


def _blocks(cursor: _Cursor) -> Iterator[tuple[Any, int]]:
    """Each block's header, and where its payload starts."""
    while cursor.position < cursor.end:
        header = cursor.read("BlockHeader")
        if not header.ByteSize():
            raise DamagedError(f"an empty block before byte {cursor.position:,}")
        yield header, cursor.position
        cursor.skip(header.payload_size)


def _launch(kernel: Any, pid: int | None, device_name: str | None) -> dict[str, Any]:
    def extent(name: str) -> list[int] | None:
        shape = getattr(kernel, name)
        return [shape.x, shape.y, shape.z] if kernel.HasField(name) else None

    return {
        "name": text(kernel.name or kernel.symbol),
        "full_name": text(kernel.full_name or kernel.name or kernel.symbol),
        "symbol": text(kernel.symbol) or None,
        "device_name": device_name,
        "stream": kernel.stream if kernel.HasField("stream") else None,
        "pid": pid,
        "grid": extent("grid"),
        "block": extent("block"),
    }
