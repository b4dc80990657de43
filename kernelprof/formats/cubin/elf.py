"""A cubin's functions, their code, what they call, and their lines."""

import contextlib
import hashlib
import io
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from kernelprof.formats.cubin.line_table import LineProgram, LineTable
from kernelprof.formats.source import DAMAGE

_CODE, _LINES, _ATTRIBUTES = ".text.", ".debug_line", ".nv.info."
_LITERALS = ".nv.constant2."
#: The form of an attribute that has a length, and the names of those that place parameters.
_SIZED, _PARAMETER_BANK, _PARAMETER, _LARGE_PARAMETER = 4, 0x0A, 0x17, 0x45
#: From this version of the ELF file on, its flags hold the architecture a byte further up.
_SHIFTED_ARCH = 8


class CubinError(Exception):
    """What was measured stays good without the cubin, so this makes no file unreadable."""


class Symbol(NamedTuple):
    name: str
    section: int | str
    #: Its offset in the section. The cubins in old reports have its load address here.
    value: int
    is_function: bool


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (
        ELFError,
        DWARFError,
        ConstructError,
        AssertionError,
        RecursionError,
        struct.error,
        *DAMAGE,
    ) as error:
        raise CubinError(str(error) or type(error).__name__) from None


class Cubin:
    """A function here is a section of code: a kernel or a callee, with its own subroutines."""

    def __init__(self, data: bytes) -> None:
        self.data, self.module = data, hashlib.sha256(data).hexdigest()
        self._tables: dict[str, LineTable] = {}
        with _parsing():
            elf = ELFFile(io.BytesIO(data))
            sections = list(elf.iter_sections())
        self._sections: dict[str, Any] = {section.name: section for section in sections}
        #: The number of each function's section.
        self.functions = {
            section.name.removeprefix(_CODE): index
            for index, section in enumerate(sections)
            if section.name.startswith(_CODE)
        }
        is_shifted = elf["e_ident"]["EI_ABIVERSION"] >= _SHIFTED_ARCH
        #: The compute capability as one number, such as 89.
        self.cc: int = elf["e_flags"] >> 8 * is_shifted & 0xFF

    @property
    def has_lines(self) -> bool:
        return _LINES in self._sections

    def _bytes(self, section: str) -> bytes:
        """It is never unpacked or filled in, so it cannot be larger than the file."""
        header = self._sections[section]
        return self.data[header["sh_offset"] : header["sh_offset"] + header["sh_size"]]

    def size(self, function: str) -> int:
        return (
            min(self._sections[_CODE + function]["sh_size"], len(self.data))
            if function in self.functions
            else 0
        )

    def code(self, function: str) -> bytes:
        return self._bytes(_CODE + function) if function in self.functions else b""

    @cached_property
    def _symbols(self) -> list[Symbol]:
        with _parsing():
            return [
                Symbol(it.name, it["st_shndx"], it["st_value"], it["st_info"]["type"] == "STT_FUNC")
                for it in self._sections[".symtab"].iter_symbols()
            ]

    @cached_property
    def starts(self) -> dict[str, int]:
        """The value of each function's symbol."""
        return {it.name: it.value for it in self._symbols if it.name in self.functions}

    def routines(self, function: str) -> dict[int, str]:
        """The function and the subroutines that lie in it, by offset."""
        section, start = self.functions.get(function), self.starts.get(function, 0)
        inside = (it for it in self._symbols if it.is_function and it.section == section)
        return {it.value - start: it.name for it in inside} | {0: function}

    def _relocations(self, section: str) -> Iterator[tuple[int, Symbol, int]]:
        """Yields the offset, the symbol and the addend of each."""
        with _parsing():
            for name in self._sections.keys() & {f".rel{section}", f".rela{section}"}:
                for it in self._sections[name].iter_relocations():
                    yield (
                        it["r_offset"],
                        self._symbols[it["r_info_sym"]],
                        it.entry.get("r_addend", 0),
                    )

    def references(self, function: str) -> dict[int, str]:
        """The functions that its instructions name, as an absolute call does, by offset."""
        return {at: symbol.name for at, symbol, _ in self._relocations(_CODE + function)}

    @cached_property
    def _line_program(self) -> LineProgram:
        return LineProgram(self._bytes(_LINES), [at for at, *_ in self._sequences])

    @cached_property
    def _sequences(self) -> list[tuple[int, Symbol, int]]:
        return list(self._relocations(_LINES))

    def literals(self, kernel: str) -> bytes:
        """The constant bank in which the compiler keeps a kernel's wide numbers."""
        return self._bytes(name) if (name := _LITERALS + kernel) in self._sections else b""

    def parameters(self, kernel: str) -> list[tuple[int, int]]:
        """The offset in the constant bank, and the size, of each of a kernel's parameters."""
        start, found = 0, {}
        with _parsing():
            stream = io.BytesIO(self._bytes(_ATTRIBUTES + kernel))
            while head := stream.read(4):
                form, name, size = struct.unpack("<BBH", head)
                value = stream.read(size * (form == _SIZED))
                if name == _PARAMETER_BANK:
                    start = struct.unpack("<4xH2x", value)[0]
                elif name in (_PARAMETER, _LARGE_PARAMETER):
                    number, offset, word = struct.unpack("<4xHHI", value)
                    found[number] = offset, word >> 18 if name == _PARAMETER else word & 0xFFFF
        return [(start + offset, size) for _, (offset, size) in sorted(found.items())]

    def files(self) -> list[str]:
        """The source files that its lines name."""
        with _parsing():
            return self._line_program.files() if self.has_lines else []

    def namesake(self, code: bytes, name: str) -> str | None:
        """Its function with exactly that code. Numba names each compilation anew."""
        same = [function for function in self.functions if code and self.code(function) == code]
        return name if name in same else same[0] if len(same) == 1 else None

    def lines(self, function: str, twin: "Cubin | None" = None) -> LineTable:
        """With a `twin`, they are the twin's if it has the same code."""
        if twin and (other := twin.namesake(self.code(function), function)):
            return twin.lines(other)
        if function not in self._tables:
            section, start = self.functions.get(function), self.starts.get(function, 0)
            own = {
                at: symbol.value - start + addend
                for at, symbol, addend in self._sequences
                if symbol.section == section
            }
            with _parsing():
                self._tables[function] = self._line_program.table(own) if own else LineTable()
        return self._tables[function]
