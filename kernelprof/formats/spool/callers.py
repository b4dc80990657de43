"""Says which line or function of a program asked for GPU work, and through which library."""

import bisect
import functools
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from kernelprof.common.input_limits import MOST_FRAMES
from kernelprof.formats.signatures import function_name
from kernelprof.model.frames import Frame, Stack, package_of, users_frame
from kernelprof.symbols import demangle

_PLUMBING = re.compile(r"lib(cuda|cudart|cupti|kernelprof|ffi|c|pthread)[.-]|_ctypes")
_INTERPRETER = re.compile(r"(lib)?python[\d.]")
_VENDOR = re.compile(r"lib(cu(blas|dnn|fft|file|rand|solver|sparse|tensor)|nccl|npp|nv)")
# The CUDA runtime, linked statically, and the glue that nvcc writes for <<<>>>.
_GLUE = re.compile(r"(__)?cuda([A-Z]|rt)|libcudart_static|.*__device_stub")
_CUPY = re.compile(r"-packages/(cupyx?/.*)")
# What Cython calls a method of CuPy's arrays, or one of its routines of linear algebra.
_CYTHON = re.compile(
    r"__pyx_(?:pw|pf|f)_4cupy_5_core_(?:4core_13_ndarray_base_\d*(\w+)|16_routines_linalg_\d*(matmul|dot)\b)"
)
#: These call a ufunc, whose kernel has a better name.
_ARITHMETIC = re.compile(
    r"__([ri]?(add|sub|mul|\w*div|mod|pow|.shift|and|x?or)|neg|pos|abs|invert|richcmp|array_ufunc)__"
)


class _Frame(NamedTuple):
    file: str
    offset: int
    in_executable: bool

    @property
    def module(self) -> str:
        return os.path.basename(self.file)

    @property
    def is_interpreter(self) -> bool:
        return self.in_executable or bool(_INTERPRETER.match(self.module))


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


class Callers:
    """Reads the texts that are laid out in csrc/callers/caller.h."""

    def __init__(self, symbols: Sequence[str], reads_programs: bool) -> None:
        """Unless it `reads_programs`, a native caller is an address in a module."""
        self._symbols, self._reads_programs = symbols, reads_programs
        self.describe, self.stack = functools.cache(self._describe), functools.cache(self._stack)
        self._native_frames = functools.cache(self._read_native_frames)

    def _stack(self, identifier: int) -> Stack:
        frames: list[Frame] = []
        while identifier and len(frames) < MOST_FRAMES:
            parent, line, file, function = self._symbols[identifier].split("\n")
            frames.append(Frame(file, max(int(line), 0), function))
            identifier = int(parent)
        return tuple(reversed(frames))

    def stack_of(self, caller: int) -> Stack:
        match self._symbols[caller].split("\n"):
            case [_, identifier]:
                return self.stack(int(identifier))
            case [_, innermost, file, line, function]:  # older spools have only the user's frame
                return Frame(file, int(line), function), *[Frame(innermost, 0, "")] * (
                    innermost != file
                )
        return ()

    def _read_native_frames(self, identifier: str) -> list[_Frame]:
        found = re.findall(r"(?m)^(\d+) (\*?)(.*)", self._symbols[int(identifier)])
        frames = (_Frame(file, int(offset), bool(star)) for offset, star, file in found)
        return [frame for frame in frames if not _PLUMBING.match(frame.module)]

    def _native_stack_of(self, caller: int) -> list[_Frame]:
        return self._native_frames(self._symbols[caller].partition("\n")[0])

    def _describe(self, caller: int) -> tuple[str | None, str | None]:
        """The user's line or function, and the library."""
        if not caller:
            return None, None
        frames, stack = self._native_stack_of(caller), self.stack_of(caller)
        if not stack:
            return _native(frames, self._reads_programs)
        library = package_of(stack[-1].file or "")
        if frames and not frames[0].is_interpreter:
            module, package = frames[0].module, package_of(frames[0].file)
            if module.startswith("lib") or package is None:
                library = module
            elif package != "cuda" or library is None:  # the bindings only pass calls on
                library = package
        return str(users_frame(stack)), library

    def cupy_function(self, caller: int) -> str | None:
        """The function of CuPy's that the program called, unless that is a ufunc or a kernel."""
        inside = list(
            takewhile(lambda it: _CUPY.search(it.file or ""), self.stack_of(caller)[::-1])
        )
        if inside and not inside[-1].function.startswith(("_", "<")):
            path = _CUPY.findall(inside[-1].file or "")[0].removesuffix(".py").split("/")
            public = takewhile(lambda name: not name.startswith("_"), path)
            return ".".join([*public, inside[-1].function])
        frames = self._native_stack_of(caller) if self._reads_programs else []
        # Cython's functions call one another through the interpreter, so all its frames are tried.
        for frame in reversed(frames):
            if _CUPY.search(frame.file) and (found := _CYTHON.match(_function_at(frame) or "")):
                method, routine = found.groups()
                if method and _ARITHMETIC.fullmatch(method):
                    return None
                return f"cupy.ndarray.{method}" if method else f"cupy.{routine}"
        return None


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
