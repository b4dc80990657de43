"""The library and the function that sampled code belongs to."""

import functools
import os
import re
from collections.abc import Sequence

from elftools.common.exceptions import ELFError

from kernelprof import _core
from kernelprof.capture.cpu.elf import Symbols
from kernelprof.capture.cpu.jit import JitFunctions
from kernelprof.formats.signatures import function_name
from kernelprof.model.cpu import JIT, NUMBA
from kernelprof.model.language import language_of_symbol
from kernelprof.symbols import demangle

Place = tuple[str | None, str | None]

_ANONYMOUS = re.compile(r"//anon|/dev/zero|/memfd:|/anon_hugepage|\[(heap|stack|anon)|$")
_NUMBA_WRAPPER = re.compile(r"^(__g?ufunc__|cfunc)\.")


@functools.lru_cache(maxsize=1 << 14)
def _readable(symbol: str) -> str:
    if "__numba_parfor_gufunc" in symbol:  # the rest is an address
        return "prange loop"
    mangled = _NUMBA_WRAPPER.sub("", symbol)
    if (full := demangle(mangled)) == mangled:
        return symbol
    return function_name(full)


def _library(excerpt: _core.CodeExcerpt) -> str | None:
    path = excerpt.path.decode(errors="backslashreplace")
    if not (path or excerpt.code):
        return None
    return JIT if _ANONYMOUS.match(path) else os.path.basename(path.removesuffix(" (deleted)"))


class Names:
    """Names the excerpts of code that one sampler read, by their index."""

    def __init__(self) -> None:
        self._files: dict[int, Symbols | None] = {}
        self._jit = JitFunctions()
        self._generated: dict[int, str | None] = {}

    def learn_generated(self, excerpts: Sequence[_core.CodeExcerpt], first: int) -> None:
        """Call this while their processes live. `first` is the index of the first."""
        finder = functools.cache(self._jit.finder)
        for index, excerpt in enumerate(excerpts, first):
            if excerpt.pid and _library(excerpt) == JIT:
                self._generated[index] = finder(excerpt.pid)(excerpt.position)

    def place(self, index: int, excerpt: _core.CodeExcerpt) -> Place:
        library, symbol = _library(excerpt), self._generated.get(index)
        if symbol and language_of_symbol(symbol) == "numba":
            library = NUMBA
        elif excerpt.file >= 0 and (symbols := self._symbols(excerpt.file)):
            symbol = symbols.function_at(excerpt.position)
        return library, _readable(symbol) if symbol else None

    def _symbols(self, descriptor: int) -> Symbols | None:
        if descriptor not in self._files:
            try:
                with open(descriptor, "rb", closefd=False) as file:
                    self._files[descriptor] = Symbols(file)
            except (ELFError, OSError, ValueError, LookupError):  # any file can be run as code
                self._files[descriptor] = None
        return self._files[descriptor]
