"""A function of a profile's cubins, as blame needs it."""

import bisect
import contextlib
import functools

from kernelprof.formats.cubin.elf import Cubin, CubinError
from kernelprof.formats.cubin.line_table import LineTable, Places
from kernelprof.formats.signatures import function_name
from kernelprof.formats.spool.demangling import is_doubtful
from kernelprof.hardware.sass import SIZE, Sass, decode
from kernelprof.model.lines import (
    COMPILERS_ROUTINE,
    LIBRARY_FILE,
    UNKNOWN_FUNCTION,
    MachineCode,
    Place,
)
from kernelprof.symbols import demangle


class Function:
    """With no cubin that can be read it has no code, and its samples stay where they were seen."""

    def __init__(
        self, module: str | None, symbol: str, cubin: Cubin | None, twin: Cubin | None
    ) -> None:
        self.module, self.symbol = module, symbol
        self.encoded, self.literals = MachineCode(), b""
        self.code: list[Sass] = []
        #: The routine that each call goes to, by the call's offset.
        self.callees: dict[int, str] = {}
        self._routines, self._lines = {0: symbol}, LineTable()
        if cubin:
            with contextlib.suppress(CubinError):
                self._read(cubin, twin)
        self._starts = sorted(self._routines)

    def _read(self, cubin: Cubin, twin: Cubin | None) -> None:
        self.encoded = MachineCode(cubin.code(self.symbol), cubin.cc)
        self.code, self.literals = decode(*self.encoded), cubin.literals(self.symbol)
        self._routines, named = cubin.routines(self.symbol), cubin.references(self.symbol)
        for index, it in enumerate(self.code):
            if it.name == "CALL":
                offset, jump = index * SIZE, it.jump
                callee = (
                    named.get(offset) if jump is None else self._routines.get(offset + SIZE + jump)
                )
                if callee:
                    self.callees[offset] = callee
        self._lines = cubin.lines(self.symbol, twin)

    def instruction_at(self, offset: int) -> Sass | None:
        return self.code[offset // SIZE] if 0 <= offset < len(self.code) * SIZE else None

    def routine_at(self, offset: int) -> str:
        """The symbol of the function, or of the subroutine in it, that holds the offset."""
        return self._routines[self._starts[bisect.bisect_right(self._starts, max(offset, 0)) - 1]]

    def places(self, offset: int) -> Places:
        return self._lines.at(offset)

    def users_line(self, offset: int) -> Place | None:
        """Of the lines through which it was inlined, the innermost that is in no library."""
        if COMPILERS_ROUTINE.search(self.routine_at(offset)):
            return None
        return next((it for it in self._lines.at(offset) if not LIBRARY_FILE.search(it[0])), None)

    def line(self, offset: int) -> Place | None:
        """In a kernel that is itself a library's, the innermost line in the kernel's own file."""
        places = () if COMPILERS_ROUTINE.search(self.routine_at(offset)) else self._lines.at(offset)
        return self.users_line(offset) or next(
            (it for it in places if it[0] == places[-1][0]), None
        )


@functools.lru_cache(maxsize=256)
def routine_name(symbol: str) -> str:
    """A function's own copy of a subroutine has a prefix that ends in a dollar sign."""
    own = symbol.rpartition("$")[2] or symbol
    return own if is_doubtful(own) or own == UNKNOWN_FUNCTION else function_name(demangle(own))
