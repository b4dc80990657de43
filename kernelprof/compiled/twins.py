"""Gives a live profile the cubins of the kernels that it sampled, and twins of them with lines.

Nothing here is taken on trust. A cubin counts only if it has the CRC of the samples, and the reader
uses a twin only for a function whose code it has, byte for byte.
"""

import contextlib
import gc
import linecache
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from kernelprof import _core
from kernelprof.capture import registry
from kernelprof.common.instances import loaded_class
from kernelprof.compiled.build import Build, Launched
from kernelprof.compiled.frontends import cupy_launches, numba, triton
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.formats.signatures import function_name
from kernelprof.model.lines import base_name
from kernelprof.symbols import demangle

#: Each costs a compilation, so no more are tried for one symbol.
_MOST_TWINS = 8


def add_to_run() -> None:
    """The native core calls this as Python exits under `kernelprof run --lines`."""
    if (run := _core.Run.current()) and not run.finished():
        add_twins(run.profiler)


def add_twins(profiler: _core.KernelProfiler) -> None:
    """Looks at the kernels that were sampled since the last call. What fails becomes a notice."""
    notes = _notes(profiler)
    sampled = defaultdict(set)
    for note in notes["sampled"] - notes["looked up"]:
        profiler.note("looked up", note)
        crc, symbol = note.split(" ", 1)
        sampled[symbol].add(int(crc))
    if not sampled or profiler.forked():
        return
    kernels = []
    with _noticing(profiler, "Some kernels"):
        kernels += _kernels()
        kernels += [(cupy_launches, it) for it in cupy_launches.forgotten_modules()]
    for symbol, crcs in sampled.items():
        with _noticing(profiler, function_name(demangle(symbol))):
            found = [it for frontend, kernel in kernels for it in frontend.launched(kernel, symbol)]
            _add(profiler, symbol, crcs, found)
    with _noticing(profiler, "CuPy's kernels"):
        _add_from_cupys_cache(profiler, sampled)


def _notes(profiler: _core.KernelProfiler) -> dict[str, set[str]]:
    found = defaultdict(set)
    for note in profiler.notes():
        kind, _, text = note.decode(errors="replace").partition("\t")
        found[kind].add(text)
    return found


@contextlib.contextmanager
def _noticing(profiler: _core.KernelProfiler, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever a framework does, the program and its profile go on
        why = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        profiler.warn("missing_lines", f"{what} could not be compiled again for lines: {why}.")


def _kernels() -> list[tuple[Any, Any]]:
    """Lists the program's kernels, decorated or not, each with its frontend."""
    frontends = {
        kind: frontend
        for frontend in (numba, cupy_launches, triton)
        for target in frontend.CLASSES
        if (kind := loaded_class(target)) is not None
    }
    kinds = tuple(frontends)
    kernels = {id(it): it for it in _objects() if issubclass(type(it), kinds)} if kinds else {}
    return [(frontends[k], it) for it in kernels.values() for k in kinds if isinstance(it, k)]


def _objects() -> Iterator[object]:
    yield from gc.get_objects()
    if gc.get_freeze_count():  # servers freeze what they have imported, which hides it from gc
        yield from registry.decorated_kernels()
        for module in list(sys.modules.values()):
            yield from list(vars(module).values()) if type(module) is ModuleType else ()


def _add(
    profiler: _core.KernelProfiler, symbol: str, crcs: set[int], found: list[Launched]
) -> None:
    by_cubin = {it.cubin: it for it in found if it.cubin}
    ran = [it for cubin, it in by_cubin.items() if _core.cubin_crc(cubin) in crcs]
    for cubin in filter(None, (it.cubin for it in ran)):
        profiler.add_cubin(cubin)
        profiler.note("has cubin", f"{_core.cubin_crc(cubin)} {symbol}")
        _keep_texts(profiler, Build(cubin, "cuda"))
    likely = ran or [*by_cubin.values(), *(it for it in found if not it.cubin)]
    for compile_twin in [it.twin for it in likely if it.twin][:_MOST_TWINS]:
        with _noticing(profiler, function_name(demangle(symbol))):
            twin = compile_twin()
            profiler.add_cubin(twin.cubin)
            profiler.note("twin", f"{Cubin(twin.cubin).module} {symbol}")
            _keep_texts(profiler, twin)


def _keep_texts(profiler: _core.KernelProfiler, build: Build) -> None:
    """A string or a notebook's cell is in no file that the reader could open."""
    for file in Cubin(build.cubin).files():
        name = base_name(file)
        if name in build.texts:
            profiler.note("source", f"{file}\t" + "\n".join(build.texts[name].lines))
        elif not os.path.exists(file) and (
            cell := linecache.getlines(file) or linecache.getlines(name)
        ):
            profiler.note("source", f"{file}\t{''.join(cell)}")


def _add_from_cupys_cache(profiler: _core.KernelProfiler, sampled: dict[str, set[int]]) -> None:
    """CUPTI shows only the cubins that are loaded during the profile."""
    known = _notes(profiler)["has cubin"]
    lacking = [
        (crc, it) for it, crcs in sampled.items() for crc in crcs if f"{crc} {it}" not in known
    ]
    for cubin in cupy_launches.cached_cubins([symbol for _, symbol in lacking]) if lacking else ():
        if _core.cubin_crc(cubin) in (crc for crc, _ in lacking):
            profiler.add_cubin(cubin)
