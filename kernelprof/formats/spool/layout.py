"""The spool, as csrc/records.h and csrc/spool.cpp write it."""

import errno
import io
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.formats import documents
from kernelprof.model.label import Label

#: The first version has neither continuations nor trials, and so reads like the second.
MAGICS = (b"KPSPOOL1", b"KPSPOOL2")
ABSENT = -1
REGION, FUNCTION, KERNEL, CONTINUATION = range(4)
REPLAYED, STREAM_SPAN, WANTS_FOLLOW_UP, FOLLOW_UP, TRIAL, PATCHED = 1, 2, 4, 8, 16, 32
MEMSET = CONTEXT_MEMORY = 255


def _record(*groups: tuple[str, str]) -> np.dtype[Any]:
    """Makes a C struct from pairs of a type and the names of consecutive fields that have it."""
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


RECORDS = {
    "launches": _record(
        ("<i8", "start_ns duration_ns graph_node"),
        ("<u4", "correlation scope symbol caller"),
        ("<i4", "stream"),
        ("3<u4", "grid"),
        ("<i4", "shared_bytes dynamic_shared_bytes"),
        ("3<u2", "block"),
        ("<i2", "registers_per_thread active_blocks_per_sm device context"),
        ("u1", "flags"),
    ),
    "copies": _record(
        ("<i8", "start_ns duration_ns graph_node bytes"),
        ("<u4", "correlation scope caller"),
        ("<i4", "stream"),
        ("<i2", "device context"),
        ("u1", "kind source_memory target_memory"),
    ),
    "api": _record(
        ("<i8", "start_ns duration_ns"), ("<u4", "correlation name"), ("<i4", "thread result")
    ),
    "allocations": _record(
        ("<i8", "start_ns bytes address"),
        ("<u4", "correlation caller"),
        ("<i2", "device"),
        ("u1", "memory"),
        ("?", "freed"),
    ),
    "scopes": _record(
        ("<i8", "start_ns duration_ns"),
        ("<u4", "id parent label"),
        ("<i4", "thread"),
        ("u1", "kind"),
        ("?", "used_gpu"),
        ("<u4", "continues"),
    ),
    "ranges": _record(
        ("<i8", "start_ns duration_ns"),
        ("<u4", "domain"),
        ("<i4", "thread end_thread"),
        ("u1", "style"),
    ),
    "counters": _record(("<f8", "value"), ("<u4", "correlation metric")),
    "work": _record(("<f8", "bytes flops"), ("<u4", "scope")),
    "instructions": _record(
        ("<i8", "value"), ("<u4", "correlation kernel function metric crc pc_offset")
    ),
    "origins": _record(("<i8", "graph_node operator"), ("<u4", "correlation caller")),
    "operators": _record(
        ("<i8", "start_ns duration_ns operator parent forward"),
        ("<u4", "description stack"),
        ("<i4", "thread"),
    ),
}

_SECTIONS = (
    *("symbols", "labels", "notes", "launches", "copies", "api", "allocations", "scopes"),
    *("ranges", "range_names", "counters", "work", "end", "end of whole"),
    *("instructions", "cubins", "origins", "operators"),
)
_HEADER, _SECTION_HEAD = struct.Struct("<8si4x"), struct.Struct("<QQ")
_CUBIN_HEAD = struct.Struct("<II")

#: The offset and size of each section that it has.
Chunk = dict[str, tuple[int, int]]


class Spool:
    """The chunks that were written to their end. The records stay in the file until asked for."""

    def __init__(self, file: IO[bytes], is_own: bool = True) -> None:
        self._file = file
        #: Whether this run wrote it. Only then are the programs that it names looked into.
        self.is_own = is_own
        self.chunks: list[Chunk] = []
        #: Whether its writer said, last of all, that no record is missing.
        self.whole = False
        #: The errno of a write that failed, or 0.
        self.failure = 0
        size = file.seek(0, io.SEEK_END)
        if size >= _HEADER.size:
            magic, self.failure = _HEADER.unpack(self._read(0, _HEADER.size))
            if magic in MAGICS:
                self._index(size)
            else:  # the other processes' records are still good
                self.failure = errno.EILSEQ
        self.symbols = self.texts("symbols", self.chunks)
        described = ",".join(filter(None, self.texts("labels", self.chunks)))
        labels = documents.read(f"[{described}]", list[tuple[int, Label]], "a spool's labels")
        self.labels = {0: Label(""), **dict(labels)}
        self.notes: dict[str, list[str]] = {}
        for note in self.texts("notes", self.chunks):
            kind, _, text = note.partition("\t")
            self.notes.setdefault(kind, []).append(text)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _index(self, size: int) -> None:
        position = _HEADER.size
        chunk: Chunk = {}
        while position + _SECTION_HEAD.size <= size:
            tag, length = _SECTION_HEAD.unpack(self._read(position, _SECTION_HEAD.size))
            position += _SECTION_HEAD.size
            if not 1 <= tag <= len(_SECTIONS) or position + length > size:
                break
            chunk[section := _SECTIONS[tag - 1]] = position, length
            position += length
            self.whole = section == "end of whole" and position == size and not self.failure
            if section.startswith("end"):
                self.chunks.append(chunk)
                chunk = {}

    def _joined(self, section: str, chunks: Sequence[Chunk]) -> bytearray:
        return bytearray().join(self._read(*chunk[section]) for chunk in chunks if section in chunk)

    def records(self, section: str, chunks: Sequence[Chunk]) -> Array:
        return np.frombuffer(self._joined(section, chunks), RECORDS[section])

    def texts(self, section: str, chunks: Sequence[Chunk]) -> list[str]:
        return self._joined(section, chunks).decode(errors="replace").split("\0")[:-1]

    def cubins(self) -> Iterator[tuple[int, bytes]]:
        """Yields each with its CRC."""
        stream = io.BytesIO(self._joined("cubins", self.chunks))
        while head := stream.read(_CUBIN_HEAD.size):
            crc, size = _CUBIN_HEAD.unpack(head)
            yield crc, stream.read(size)

    def note(self, kind: str) -> str | None:
        """Returns the latest note of that kind."""
        return self.notes.get(kind, [None])[-1]

    def number(self, kind: str) -> int | None:
        text = self.note(kind)
        return None if text is None else int(text)
