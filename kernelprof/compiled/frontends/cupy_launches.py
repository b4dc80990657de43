"""The code behind CuPy's launches. CuPy keeps the source in memory, and the cubins on disk."""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from kernelprof.common.instances import is_instance
from kernelprof.compiled.build import Build, Launched, Text
from kernelprof.compiled.embedded import locate
from kernelprof.compiled.frontends import cupy
from kernelprof.formats.signatures import function_name
from kernelprof.symbols import demangle

_ELEMENTWISE = "cupy:ElementwiseKernel"
CLASSES = (*cupy.CLASSES, _ELEMENTWISE)

#: What CuPy puts before the code that it generates.
_HEADERS = "".join(
    f"#include <cupy/{name}>\n"
    for name in ("complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h")
)


def launched(kernel: Any, symbol: str) -> Iterator[Launched]:
    if is_instance(kernel, _ELEMENTWISE):
        is_users = kernel.name == symbol and not symbol.startswith("cupy_")
        for code in kernel.cached_codes.values() if is_users else ():
            yield Launched(None, functools.partial(_elementwise_twin, kernel, _HEADERS + code))
        return
    name = function_name(demangle(symbol)).partition("<")[0].rpartition(":")[2]
    code = kernel.code or ""
    if code and (kernel.name == symbol if hasattr(kernel, "name") else name in code):
        yield Launched(None, functools.partial(_raw_twin, kernel, symbol))


def _raw_twin(kernel: Any, symbol: str) -> Build:
    return cupy.twin(kernel.code, locate(kernel.code, ""), symbol, kernel.options, kernel.backend)


def _elementwise_twin(kernel: Any, code: str) -> Build:
    operation = locate(kernel.operation, "")
    above = code[: code.rfind(kernel.operation)].count("\n")
    text = Text((), operation.file, {above + at: to for at, to in operation.numbers.items()})
    return cupy.twin(code, text, kernel.name, kernel.kwargs.get("options", ()), "nvrtc")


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
