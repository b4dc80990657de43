"""Files of CUDA C++, PTX and machine code."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

from kernelprof.common.errors import CompileError, FormatError, UsageError
from kernelprof.compiled import toolchain
from kernelprof.compiled.build import Build, Request, Text
from kernelprof.formats.source import reading
from kernelprof.hardware.occupancy import Capability, arch_name

ELF = b"\x7fELF"
LARGEST_FILE = 64 << 20

_PTX_FILE = "ptx_source.ptx"
_HOST_CODE = re.compile(r"<<<|\bmain\s*\(|#\s*include\s*<")
_OWN_HEADER = re.compile(r"#\s*include\s*(?!\s|<(cupy/|cuda[_/]|cub/|thrust/|cooperative_|mma\.h))")
#: An instruction that starts a line, with or without a predicate.
_PTX_INSTRUCTION = re.compile(r"\s*(@!?%?\w+\s+)?[a-z][\w:]*(\.[\w:.]+\s|\s*;|\s+[%$\w]+\s*;)")


def includes_own_files(source: str, options: Sequence[str]) -> bool:
    """Whether it includes the user's headers. They may change, so it is compiled every time."""
    return bool(_OWN_HEADER.search(source)) or any("-include" in flag for flag in options)


def build(given: str | os.PathLike[str], request: Request) -> Build:
    path = Path(given)
    if path.suffix not in (".cu", ".cuh", ".ptx", ".cubin"):
        raise UsageError(f"cannot inspect {str(given)[:200]!r}: it is no .cu, .ptx or .cubin file")
    with reading(path):
        if path.stat().st_size > LARGEST_FILE or not path.is_file():
            raise FormatError(f"{path} is not a file of at most {LARGEST_FILE >> 20} MiB")
        data = path.read_bytes()
        if path.suffix == ".cubin":
            return _machine_code(path, data)
        if b"\0" in data.rstrip(b"\0"):
            raise FormatError(f"{path} is not UTF-8 text; if it is UTF-16, save it as UTF-8")
        text = path.read_text("utf-8-sig", "replace").rstrip("\0")
    if path.suffix == ".ptx":
        return _ptx(path.absolute(), text, request.capability, request.target, request.flags)
    instance = request.name if request.name and "<" in request.name else None
    compiler = _cuda.__wrapped__ if includes_own_files(text, request.flags) else _cuda
    return compiler(path.absolute(), text, request.target, request.flags, instance)


def _machine_code(path: Path, data: bytes) -> Build:
    if not data.startswith(ELF):
        raise FormatError(f"{path} is not a cubin; `cuobjdump -xelf all` takes one from a fatbin")
    return Build(data, "cuda")


def _whole_text(path: Path, text: str) -> Text:
    lines = tuple(text.split("\n"))
    return Text(lines, str(path), {number: number for number in range(1, len(lines) + 1)})


@functools.lru_cache(maxsize=64)
def _cuda(
    path: Path, text: str, target: Capability, options: tuple[str, ...], instance: str | None
) -> Build:
    arch, names = arch_name(target) + "a" * (target >= (9, 0)), dict[str, str]()
    try:
        cubin, names = toolchain.nvrtc(text, path, arch, options, [instance] if instance else [])
    except CompileError as error:
        if not _HOST_CODE.search(text):
            raise
        if not find_nvidia_binary_utility("nvcc"):
            raise CompileError(
                f"{error}\n\nNVRTC compiles only device code. A file with host code or the host's "
                "headers needs nvcc, which was not found."
            ) from None
        # Taking its address has nvcc compile an instance.
        use = f"\nauto* kernelprof_instance = &{instance};\n" if instance else ""
        cubin = toolchain.nvcc(text + use, path, arch, options)
    return Build(cubin, "cuda", names, {path.name: _whole_text(path, text)}, str(path.parent))


@functools.lru_cache(maxsize=64)
def _ptx(
    path: Path, text: str, asked: Capability | None, target: Capability, options: tuple[str, ...]
) -> Build:
    stated = re.search(r"^\s*\.target\s+(sm_\d+([af]?))", text, re.MULTILINE)
    arch = arch_name(target)
    if stated and (own := re.sub(r"\D", "", stated[1])) and not asked:
        # Such code runs only on its own architecture, or on none older.
        arch = stated[1] if stated[2] or int(own) > int(arch[3:]) else arch
    elif stated and stated[1].rstrip("af") == arch:
        arch = stated[1]
    if re.search(r"^\s*\.(loc|file)\s", text, re.MULTILINE):
        return Build(toolchain.ptxas(text, arch, options), "cuda")
    # With no lines of a source to point at, its own will do. They keep their numbers for errors.
    numbered = "\n".join(
        f".loc 1 {number} 0 {line}" if _PTX_INSTRUCTION.match(line) else line
        for number, line in enumerate(text.split("\n"), 1)
    )
    cubin = toolchain.ptxas(f'{numbered}\n.file 1 "{_PTX_FILE}"\n', arch, options)
    return Build(cubin, "cuda", texts={_PTX_FILE: _whole_text(path, text)})
