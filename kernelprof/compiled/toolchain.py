"""NVIDIA's compilers: NVRTC and nvcc for CUDA C++, ptxas for PTX, and nvJitLink."""

import contextlib
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from cuda.pathfinder import (
    DynamicLibNotFoundError,
    find_nvidia_binary_utility,
    find_nvidia_header_directory,
    find_static_lib,
)

from kernelprof.common.errors import CompileError, ToolkitError, UsageError
from kernelprof.compiled.listing import INSTALL, disassemble

#: The link through which nvcc finds the headers beside a file.
_BESIDE = "kernelprof-beside"
DEBUG_FLAGS = ("-G", "--device-debug")
#: An ELF file's type, and where that is.
_RELOCATABLE, _TYPE = b"\1\0", slice(16, 18)


@contextlib.contextmanager
def _library(name: str) -> Iterator[None]:
    """NVRTC and nvJitLink come with an optional extra, and macOS has not even their bindings."""
    try:
        yield
    except (DynamicLibNotFoundError, ImportError):
        raise ToolkitError(f"{name} was not found. {INSTALL}") from None


def _text(log: bytes | bytearray) -> str:
    return log.rstrip(b"\0").decode(errors="replace").strip()


def _flags(arch: str, options: Sequence[str]) -> list[str]:
    """Line information is always asked for, as it changes no code."""
    if any(re.match(r"--?dlto|--dlink-time-opt", flag) for flag in options):
        raise UsageError("with link-time optimisation there is no machine code yet; drop -dlto")
    lines = [] if any(flag in DEBUG_FLAGS for flag in options) else ["-lineinfo"]
    return [f"-arch={arch}", *lines, *options]


def _include_flags() -> list[str]:
    return [f"-I{it}" for it in map(find_nvidia_header_directory, ("cudart", "cccl")) if it]


def nvrtc(
    source: str, path: Path, arch: str, options: Sequence[str], instances: Sequence[str]
) -> tuple[bytes, dict[str, str]]:
    """The cubin, and those `instances` of templates by symbol. `path` only names the source."""
    with _library("NVRTC"):
        from cuda.bindings import nvrtc as library

        _, program = library.nvrtcCreateProgram(source.encode(), bytes(path), 0, [], [])

    def result(what: str) -> bytes:
        held = bytes(getattr(library, f"nvrtcGet{what}Size")(program)[1])
        getattr(library, f"nvrtcGet{what}")(program, held)
        return held

    try:
        for instance in instances:
            library.nvrtcAddNameExpression(program, instance.encode())
        flags = [*_flags(arch, options), f"-I{path.parent}", *_include_flags()]
        (status,) = library.nvrtcCompileProgram(program, len(flags), list(map(os.fsencode, flags)))
        if status:
            raise CompileError(_text(result("ProgramLog")) or status.name)
        symbols = (
            library.nvrtcGetLoweredName(program, it.encode())[1].decode() for it in instances
        )
        return result("CUBIN"), dict(zip(symbols, instances, strict=True))
    finally:
        library.nvrtcDestroyProgram(program)


def _run(name: str, source: bytes, suffix: str, flags: Sequence[str], beside: Path | None) -> bytes:
    if not (program := find_nvidia_binary_utility(name)):
        raise ToolkitError(f"{name} was not found. {INSTALL}")
    with tempfile.TemporaryDirectory() as folder:
        # nvcc passes file names on through a shell, so it is only ever given ours.
        link, copy, cubin = (Path(folder, it) for it in (_BESIDE, f"source{suffix}", "it.cubin"))
        copy.write_bytes(source)
        if beside:
            link.symlink_to(beside, target_is_directory=True)
            flags = [*flags, f"-I{link}"]
        result = subprocess.run([program, *flags, "-o", cubin, copy], capture_output=True)
        if result.returncode:
            raise CompileError(_text(result.stdout + result.stderr).replace(folder + os.sep, ""))
        return cubin.read_bytes()


def beside(file: str, folder: str | None) -> str:
    """The real path of a header that nvcc found in `folder`, through a link that is gone."""
    _, linked, rest = file.partition(f"{os.sep}{_BESIDE}{os.sep}")
    return os.path.normpath(os.path.join(folder, rest)) if linked and folder else file


def line_directive(number: int, file: str) -> str:
    quoted = file.replace("\\", "\\\\").replace('"', '\\"')
    return f'#line {number} "{quoted}"'


def nvcc(source: str, path: Path, arch: str, options: Sequence[str]) -> bytes:
    named = os.fsencode(f"{line_directive(1, str(path))}\n{source}")
    return _run("nvcc", named, ".cu", ["-cubin", *_flags(arch, options)], path.absolute().parent)


def ptxas(ptx: str, arch: str, options: Sequence[str]) -> bytes:
    """Compile as a whole program, like the driver. nvJitLink adds calls that cost registers."""
    return _run("ptxas", ptx.encode(), ".ptx", _flags(arch, options), None)


@functools.lru_cache(maxsize=32)
def linked(cubin: bytes) -> bytes:
    """Relocatable code has its registers and memory settled only by the link."""
    if cubin[_TYPE] != _RELOCATABLE:
        return cubin
    with _library("nvJitLink"):
        from cuda.bindings import nvjitlink

        linker = nvjitlink.create(2, [f"-arch={disassemble(cubin).arch}", "-lineinfo"])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.CUBIN, cubin, len(cubin), "cubin")
        nvjitlink.add_file(linker, nvjitlink.InputType.LIBRARY, find_static_lib("cudadevrt"))
        nvjitlink.complete(linker)
        nvjitlink.get_linked_cubin(
            linker, whole := bytearray(nvjitlink.get_linked_cubin_size(linker))
        )
        return bytes(whole)
    except nvjitlink.nvJitLinkError as error:
        nvjitlink.get_error_log(linker, log := bytearray(nvjitlink.get_error_log_size(linker)))
        raise CompileError(_text(log) or str(error)) from None
    finally:
        nvjitlink.destroy(linker)
