"""CuPy's RawKernel and RawModule, compiled with the options that CuPy adds."""

import functools
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelprof.compiled import toolchain
from kernelprof.compiled.build import Build, Request, Text
from kernelprof.compiled.embedded import locate
from kernelprof.compiled.frontends import files
from kernelprof.formats.source_text import lines_of
from kernelprof.hardware.occupancy import Capability, arch_name
from kernelprof.model.lines import Place
from kernelprof.symbols import demangle

CLASSES = ("cupy:RawKernel", "cupy:RawModule")

_FILE = "cupy_source.cu"


def symbols(kernel: Any) -> list[str]:
    return [kernel.name] if hasattr(kernel, "name") else []


def build(kernel: Any, request: Request) -> Build:
    name = getattr(kernel, "name", None) or request.name
    if kernel.file_path:
        built = files.build(kernel.file_path, replace(request, name=None))
        return replace(built, language="cupy", names={kernel.name: ""} if symbols(kernel) else {})
    instances, options = _instances(kernel, name), _options(*kernel.options, *request.flags)
    compiler = _compile.__wrapped__ if files.includes_own_files(kernel.code, options) else _compile
    cubin, names = compiler(kernel.code, options, kernel.backend, instances, request.target)
    return Build(
        cubin,
        "cupy",
        {kernel.name: names.get(kernel.name, "")} if symbols(kernel) else {},
        {_FILE: locate(kernel.code, _FILE)},
        debug_option=next((flag for flag in options if flag in toolchain.DEBUG_FLAGS), None),
    )


def _instances(kernel: Any, symbol: str | None) -> tuple[str, ...]:
    """A template's kernel from get_function knows only its symbol."""
    if symbol and (instance := re.search(r"[\w:]+<.*>(?=\(|$)", demangle(symbol))):
        return (instance[0],)
    return tuple(getattr(kernel, "name_expressions", None) or ())


def _options(*given: str) -> tuple[str, ...]:
    is_debug = os.environ.get("CUPY_CUDA_COMPILE_WITH_DEBUG", "0") not in ("", "0")
    return given + ("--device-debug",) * is_debug


def at_lines(
    code: str,
    places: Mapping[int, Place],
    options: Sequence[str],
    backend: str,
    target: Capability,
    symbol: str,
) -> Build:
    """Compiles `code` so that its lines have those `places`, where they have one."""
    name = f"cupy_{zlib.crc32(code.encode()):08x}.cu"
    marked, continues = [], False
    for number, line in enumerate(lines_of(code), 1):
        file, own = places.get(number, (name, number))
        marked += [line] if continues else [toolchain.line_directive(own, file), line]
        continues = line.endswith("\\")
    built = compile_code("\n".join(marked), options, backend, target, symbol)
    return replace(built, texts={name: Text(tuple(lines_of(code)), name, {})})


def compile_code(
    code: str, options: Sequence[str], backend: str, target: Capability, symbol: str
) -> Build:
    cubin, _ = _compile(code, _options(*options), backend, _instances(None, symbol), target)
    return Build(cubin, "cupy")


@functools.lru_cache(maxsize=64)
def _compile(
    code: str, options: tuple[str, ...], backend: str, instances: tuple[str, ...], to: Capability
) -> tuple[bytes, dict[str, str]]:
    from cupy._core.core import assemble_cupy_compiler_options

    options = (*assemble_cupy_compiler_options(options), "-ftz=true")
    if backend == "nvcc":
        return toolchain.nvcc(code, Path(_FILE), arch_name(to), options), {}
    options += ("--device-as-default-execution-space",)
    return toolchain.nvrtc(code, Path(_FILE), arch_name(to), options, instances)
