"""The source line of each instruction, and the lines at which it was inlined."""

import bisect
import io
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from elftools.dwarf import lineprogram
from elftools.dwarf.structs import DWARFStructs

from kernelprof.model.lines import Place

#: An instruction's line, then the lines of the calls through which it was inlined.
Places = tuple[Place, ...]

#: The extended opcodes. NVIDIA's own names the row of the call that the next rows are inlined at.
_SET_DISCRIMINATOR, _INLINED_CALL = 0x04, 0x90
#: A sequence begins with so many bytes, and then the address that a relocation names.
_BEFORE_ADDRESS = 3
_MOST_INLINED = 64
_OCTAL = re.compile(rb"(?:\\|(?<=\\[23][0-7]{2})/)([23][0-7]{2})")


class LineTable:
    def __init__(self, rows: Sequence[tuple[int, Places]] = ()) -> None:
        """Each row holds from its offset to the next row's."""
        ordered = sorted(rows, key=lambda row: (row[0], bool(row[1])))
        self._offsets = [offset for offset, _ in ordered]
        self._places = [(), *(places for _, places in ordered)]

    def at(self, offset: int) -> Places:
        return self._places[bisect.bisect_right(self._offsets, offset)]


class _Program(io.BytesIO):
    """pyelftools seeks past NVIDIA's opcode, so this then turns it into one that it keeps.

    The call's row number, plus one, becomes the discriminator of the next row.
    """

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence != os.SEEK_CUR or offset < 0:
            return super().seek(offset, whence)
        super().seek(-1, os.SEEK_CUR)
        opcode, *operands = self.read(offset + 1)
        if opcode != _INLINED_CALL or len(operands) < 2:
            return self.tell()
        size = next(index for index, byte in enumerate([*operands, 0], 1) if byte < 0x80)
        row = 1 + sum((byte & 0x7F) << 7 * index for index, byte in enumerate(operands[:size]))
        number = [row >> 7 * index & 0x7F | 0x80 * (index < size) for index in range(size + 1)]
        start = super().seek(-(size + 4), os.SEEK_CUR)
        self.write(bytes([0, size + 2, _SET_DISCRIMINATOR, *number]))
        return super().seek(start)


class LineProgram:
    """A `.debug_line` section, of which only the functions asked for are decoded."""

    def __init__(self, section: bytes, addresses: Sequence[int]) -> None:
        """`addresses` are the offsets in it of all sequences' first addresses."""
        self._section = section
        self._structs = DWARFStructs(True, dwarf_format=32, address_size=8)
        self._units: dict[int, Any] = {}
        position, stream = 0, io.BytesIO(section)
        while position < len(section):
            stream.seek(position)
            self._units[position] = unit = self._structs.Dwarf_lineprog_header.parse_stream(stream)
            position += unit.unit_length + 4
        self._firsts = list(self._units)
        self._bounds = sorted([*(at - _BEFORE_ADDRESS for at in addresses), *self._units, position])

    def files(self) -> list[str]:
        units = self._units.values()
        return [_path(it, number + 1) for it in units for number in range(len(it.file_entry))]

    def table(self, sequences: Mapping[int, int]) -> LineTable:
        """Is given the offset in the function that each of some `addresses` counts from."""
        return LineTable([row for it in sequences.items() for row in self._rows(*it)])

    def _rows(self, address: int, base: int) -> Iterator[tuple[int, Places]]:
        start = address - _BEFORE_ADDRESS
        code = self._section[start : self._bounds[bisect.bisect_right(self._bounds, start)]]
        unit = self._units[self._firsts[bisect.bisect_right(self._firsts, start) - 1]]
        program: Any = lineprogram.LineProgram(unit, _Program(code), self._structs, 0, len(code))
        files: dict[int, str] = {}
        rows: list[Places] = [()]
        callers: Places = ()
        for state in (entry.state for entry in program.get_entries() if entry.state):
            if state.end_sequence:
                yield base + state.address, ()
                return
            if state.discriminator:
                callers = rows[state.discriminator - 1] if state.discriminator <= len(rows) else ()
            if state.file not in files:
                files[state.file] = _path(unit, state.file)
            own = [(files[state.file], state.line)] if 0 < state.line < 2**31 else []
            rows.append((*own, *callers[-_MOST_INLINED:]))
            yield base + state.address, rows[-1]


def _path(unit: Any, number: int) -> str:
    file = unit.file_entry[number - 1]
    folder = unit.include_directory[file.dir_index - 1] if file.dir_index else b""
    return unescaped(posixpath.join(folder, file.name))


def unescaped(path: bytes) -> str:
    """Bytes outside ASCII are stored in octal. NVRTC takes the last backslash for a slash."""
    return _OCTAL.sub(lambda byte: bytes([int(byte[1], 8)]), path).decode(errors="replace")
