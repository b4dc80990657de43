"""The code behind CuPy's launches. CuPy keeps the source in memory, and the cubins on disk."""

import contextlib
import functools
import gc
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelprof.common.instances import is_instance
from kernelprof.compiled.build import Build, Launched, Request
from kernelprof.compiled.embedded import locate, places_of
from kernelprof.compiled.frontends import cupy
from kernelprof.compiled.frontends.cupy_generated import ELEMENTWISE, HEADERS
from kernelprof.formats.signatures import function_name
from kernelprof.model.lines import Place
from kernelprof.symbols import demangle

CLASSES = (*cupy.CLASSES, ELEMENTWISE)


def launched(kernel: Any, symbol: str) -> Iterator[Launched]:
    if is_instance(kernel, ELEMENTWISE):
        is_users = kernel.name == symbol and not symbol.startswith("cupy_")
        for code in kernel.cached_codes.values() if is_users else ():
            yield Launched(None, functools.partial(_elementwise_twin, kernel, HEADERS + code))
        return
    name = function_name(demangle(symbol)).partition("<")[0].rpartition(":")[2]
    code = kernel.code or ""
    if code and (kernel.name == symbol if hasattr(kernel, "name") else name in code):
        yield Launched(None, functools.partial(_raw_twin, kernel, symbol))


def _twin(
    code: str, places: Mapping[int, Place], options: Sequence[str], backend: str, symbol: str
) -> Build:
    # Line numbers are part of the code of an assertion.
    places = {} if re.search(r"\bassert\s*\(|__LINE__", code) else places
    return cupy.at_lines(code, places, options, backend, Request(None).target, symbol)


def _raw_twin(kernel: Any, symbol: str) -> Build:
    found = locate(kernel.code, "")
    places = {own: (found.file, number) for own, number in found.numbers.items()}
    return _twin(kernel.code, places, kernel.options, kernel.backend, symbol)


def _elementwise_twin(kernel: Any, code: str) -> Build:
    places = places_of(code, [kernel.operation, kernel.preamble])
    return _twin(code, places, kernel.kwargs.get("options", ()), "nvrtc", kernel.name)


def forgotten_modules() -> Iterator[Any]:
    """A RawKernel that a function made is gone, but its source is a key of CuPy's memo."""
    memoized = getattr(sys.modules.get("cupy._core.raw"), "_get_raw_module", None)
    for memo in gc.get_referents(*gc.get_referents(memoized)[:1]):
        for key in list(memo) if type(memo) is dict else ():
            code, _, options, backend, *_ = key[1]
            if code:
                yield sys.modules["cupy"].RawModule(code=code, options=options, backend=backend)


def cached_cubins(symbols: Collection[str]) -> Iterator[bytes]:
    """Yields those on disk that name one of the symbols."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    names = [f".text.{symbol}\0".encode() for symbol in symbols]
    for path in folder.glob("*.cubin") if "cupy" in sys.modules else ():
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            if any(name in stored for name in names):
                cubin = stored[stored.find(b"\x7fELF") :]
                # CuPy drops the last byte of NVRTC's, a zero, which the driver still reads.
                yield cubin + bytes(-len(cubin) % 4)
