"""Says which line or function of a program asked for GPU work, and through which library."""

import bisect
import functools
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelprof.formats.signatures import function_name
from kernelprof.symbols import demangle

_PLUMBING = re.compile(r"lib(cuda|cudart|cupti|kernelprof|ffi|c|pthread)[.-]|_ctypes")
_INTERPRETER = re.compile(r"(lib)?python[\d.]")
_VENDOR = re.compile(r"lib(cu(blas|dnn|fft|file|rand|solver|sparse|tensor)|nccl|npp|nv)")
# The CUDA runtime, linked statically, and the glue that nvcc writes for <<<>>>.
_GLUE = re.compile(r"(__)?cuda([A-Z]|rt)|libcudart_static|.*__device_stub")


class _Frame(NamedTuple):
    file: str
    offset: int
    in_executable: bool

    @property
    def module(self) -> str:
        return os.path.basename(self.file)


@functools.lru_cache(maxsize=16)
def _functions(file: str) -> list[tuple[int, int, str]]:
    """Lists each function's start, end and symbol; none if the file or binutils is missing."""
    found = set()
    for table in ([], ["--dynamic"]):
        command = ["nm", "--portability", "--defined-only", *table, os.path.abspath(file)]
        try:
            listing = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).stdout
        except OSError:
            break
        for name, start, size in re.findall(rb"(?m)^([^\s@]+)\S* [TtWw] (\w+) (\w+)$", listing):
            found.add((int(start, 16), int(start, 16) + int(size, 16), os.fsdecode(name)))
    return sorted(found)


def _function_at(frame: _Frame) -> str | None:
    if not os.path.isfile(frame.file):
        return None
    functions = _functions(frame.file)
    index = bisect.bisect_left(functions, (frame.offset,)) - 1  # the call precedes the address
    inside = index >= 0 and frame.offset <= functions[index][1]
    return demangle(functions[index][2]) if inside else None


def _package(file: str) -> str | None:
    match = re.search(r"-packages/(\w+)", file)
    return match and match[1]


class Callers:
    def __init__(self, symbols: Sequence[str], reads_programs: bool) -> None:
        """Unless it `reads_programs`, a native caller is an address in a module."""
        self._symbols, self._reads_programs = symbols, reads_programs
        self.describe = functools.cache(self._describe)

    def _describe(self, identifier: int) -> tuple[str | None, str | None]:
        """The caller and the library. The texts are laid out in csrc/callers/caller.h."""
        if not identifier:
            return None, None
        stack, *python = self._symbols[identifier].split("\n")
        frames = [
            frame
            for offset, star, file in re.findall(r"(?m)^(\d+) (\*?)(.*)", self._symbols[int(stack)])
            if not _PLUMBING.match((frame := _Frame(file, int(offset), bool(star))).module)
        ]
        if not python:
            return _native(frames, self._reads_programs)
        innermost, file, line, function = python
        library = _package(innermost)
        if frames and not frames[0].in_executable and not _INTERPRETER.match(frames[0].module):
            module, package = frames[0].module, _package(frames[0].file)
            if module.startswith("lib") or package is None:
                library = module
            elif package != "cuda" or library is None:  # the bindings only pass calls on
                library = package
        return f"{file}:{line} ({function})", library


def _past_the_glue(frames: list[_Frame], named: bool) -> Iterator[tuple[_Frame, str | None]]:
    glue = ""
    for frame in frames:
        function = _function_at(frame) if named and not _VENDOR.match(frame.module) else None
        short = function_name(function or "")
        if _GLUE.match(short):
            glue += function or ""
        elif function and "device_stub" in glue and _is_stub_of(glue, short):
            glue = ""  # the kernel's host side, which bears its name
        else:
            glue = ""
            yield frame, function


def _is_stub_of(glue: str, kernel: str) -> bool:
    return f"{len(kernel)}{kernel}" in glue or f"device_stub_{kernel}" in glue


def _native(frames: list[_Frame], named: bool) -> tuple[str | None, str | None]:
    """The innermost function with a name outside NVIDIA's libraries, else the innermost address."""
    passed = []
    for frame, function in _past_the_glue(frames, named):
        passed.append(frame)
        if function:
            return f"{function} in {frame.module}", passed[0].module
    if not passed:
        return None, None
    frame = next((frame for frame in passed if not _VENDOR.match(frame.module)), passed[0])
    return f"{frame.module}+{frame.offset:#x}", passed[0].module
