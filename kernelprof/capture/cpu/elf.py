"""The symbols of an ELF file."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from elftools.elf.elffile import ELFFile

# As arrays, since an object for each of a large library's symbols takes seconds to make.
_ENTRY: dict[int, np.dtype[Any]] = {
    64: np.dtype(
        [
            ("name", "u4"),
            ("info", "u1"),
            ("other", "u1"),
            ("section", "u2"),
            ("value", "u8"),
            ("size", "u8"),
        ]
    ),
    32: np.dtype(
        [
            ("name", "u4"),
            ("value", "u4"),
            ("size", "u4"),
            ("info", "u1"),
            ("other", "u1"),
            ("section", "u2"),
        ]
    ),
}
_FUNCTION = 2


class Symbols:
    """Raises ELFError for a file of another kind."""

    def __init__(self, file: IO[bytes]) -> None:
        elf = ELFFile(file)
        self._segments = [segment.header for segment in elf.iter_segments("PT_LOAD")]
        self._entries, self._names = np.empty(0, _ENTRY[elf.elfclass]), b""
        sections = list(elf.iter_sections())
        tables = (
            s for kind in ("SHT_SYMTAB", "SHT_DYNSYM") for s in sections if s["sh_type"] == kind
        )
        if (table := next(tables, None)) is not None:
            self._entries = np.frombuffer(table.data(), self._entries.dtype)
            self._names = sections[table["sh_link"]].data()
        kinds, sizes = self._entries["info"] & 15, self._entries["size"]
        functions = self._entries[(kinds == _FUNCTION) & (sizes > 0)]
        functions = functions[functions["section"] < len(sections)]
        if elf["e_type"] == "ET_REL":  # a JIT compiler has written where it put each section
            starts = np.array(
                [section["sh_addr"] for section in sections], functions["value"].dtype
            )
            functions["value"] += starts[functions["section"]]
        self._functions = functions[np.argsort(functions["value"], kind="stable")]
        self._starts = np.ascontiguousarray(self._functions["value"], np.uint64)

    def _name(self, offset: int) -> str:
        return self._names[offset : self._names.find(0, offset)].decode(errors="replace")

    def functions(self) -> Iterator[tuple[int, int, str]]:
        """Lists the address, size and name of each function."""
        for function in self._functions:
            yield int(function["value"]), int(function["size"]), self._name(function["name"])

    def function_at(self, offset: int) -> str | None:
        """Names the function at an offset in the file."""
        for segment in self._segments:
            if 0 <= (inside := offset - segment.p_offset) < segment.p_filesz:
                address = segment.p_vaddr + inside
                if index := self._starts.searchsorted(np.uint64(address), "right"):
                    nearest = self._functions[index - 1]
                    if address - int(nearest["value"]) < nearest["size"]:
                        return self._name(nearest["name"])
        return None

    def distance_to(self, name: str) -> int | None:
        """Returns the symbol's offset from the address that the file is loaded at."""
        found = self._entries[self._entries["name"] == self._names.find(f"{name}\0".encode())]
        if not len(found) or not found[0]["value"]:
            return None
        first = self._segments[0]
        return int(found[0]["value"]) - int(first.p_vaddr - first.p_offset)
