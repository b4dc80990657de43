"""Turns a build into plain facts about each of its kernels."""

import functools
import math
import re

from kernelprof.common.errors import unknown_name
from kernelprof.compiled import toolchain
from kernelprof.compiled.build import Build
from kernelprof.compiled.lines import C_COMMENT, Lines
from kernelprof.compiled.listing import Listing, disassemble
from kernelprof.formats.signatures import function_name
from kernelprof.hardware.occupancy import arch_name, capability_of, reserved_shared_bytes
from kernelprof.hardware.opcode_counts import DEBUG_SECTION
from kernelprof.model.compiled import CompiledKernel, SourceLine
from kernelprof.model.language import Language
from kernelprof.symbols import demangle

_UNKNOWN_STACK = 0xFFFFFFFF
_MANGLED = 'A kernel keeps its name only if it is extern "C".'

_PYTHON_FLOAT64 = re.compile(r"\b(float64|complex128|double|f8)\b\s*[(),]")
_C_ALIAS = re.compile(r"typedef\s+double\s+(\w+)|(?:using|#\s*define)\s+(\w+)[\s=]+double\b")


@functools.lru_cache(maxsize=64)
def describe(build: Build) -> tuple[CompiledKernel, ...]:
    """The build's kernels, in the order of the source."""
    listing = disassemble(toolchain.linked(build.cubin))
    symbols = [symbol for symbol in listing.kernels if symbol in build.names or not build.names]
    if build.names and not symbols:
        raise unknown_name("kernel", next(iter(build.names)), listing.kernels, _MANGLED)
    kernels = (_kernel(build, listing, symbol) for symbol in symbols)
    return tuple(sorted(kernels, key=lambda kernel: (kernel.line or 0, kernel.name)))


@functools.lru_cache(maxsize=64)
def lines_of_kernel(build: Build, symbol: str) -> Lines:
    listing = disassemble(toolchain.linked(build.cubin))
    return Lines(listing, symbol, build, _stack_bytes(listing.attributes[symbol]))


def _kernel(build: Build, listing: Listing, symbol: str) -> CompiledKernel:
    attributes, name = listing.attributes[symbol], build.names.get(symbol) or _name(symbol)
    found = lines_of_kernel(build, symbol)
    tallies, lines = found.tallies, tuple(found.source_lines())
    file, line = build.start or (found.in_users_file(found.first) if found.first else (None, None))
    bounds = attributes.get("REQNTID") or attributes.get("MAX_THREADS")
    names_float64 = bool(re.search(r"<.*\bdouble\b", name)) or _names_float64(
        build.language, lines, found.kernels_code
    )
    wants_float64 = (
        (tallies.takes_float64_argument if build.takes_float64 is None else build.takes_float64)
        or tallies.keeps_float64_in_memory
        or names_float64
    )
    return CompiledKernel(
        name=name,
        symbol=symbol,
        arch=arch_name(capability_of(listing.arch)),
        language=build.language,
        file=file,
        line=line,
        registers_per_thread=attributes["REGCOUNT"][0],
        shared_bytes=_shared_bytes(listing, symbol),
        local_bytes=_stack_bytes(attributes),
        lines=lines,
        barriers=attributes.get("NUM_BARRIERS", [0])[0],
        most_threads=math.prod(bounds) if bounds else None,
        carveout_percent=build.carveout_percent,
        is_float32=tallies.converts_float32 and not wants_float64,
        names_float64=names_float64,
        float64_arguments=build.float64_arguments,
        debug_option=build.debug_option or ("-G" if DEBUG_SECTION in listing.sizes else None),
        debug_line=build.debug_line,
    )


def _name(symbol: str) -> str:
    """The kernel's name, with its template arguments so that instances stay apart."""
    name = function_name(signature := demangle(symbol))
    instance = re.search(rf"\b{re.escape(name)}<.*>(?=\()", signature)
    return instance[0] if instance else name


def _shared_bytes(listing: Listing, symbol: str) -> int:
    """Reads the static shared memory, less the bytes that the driver reserves from Hopper on."""
    size = listing.sizes.get(f".nv.shared.{symbol}", 0)
    capability = capability_of(listing.arch)
    return max(0, size - reserved_shared_bytes(capability)) if capability >= (9, 0) else size


def _stack_bytes(attributes: dict[str, list[int]]) -> int:
    """A thread's stack, with the frames of its callees unless recursion makes those unknown."""
    whole = attributes.get("MIN_STACK_SIZE", [_UNKNOWN_STACK])[0]
    return attributes.get("FRAME_SIZE", [0])[0] if whole == _UNKNOWN_STACK else whole


def _names_float64(language: Language, lines: tuple[SourceLine, ...], whole_file: str) -> bool:
    """Whether the source spells out a float64 type, which shows that it is meant."""
    code = [(line.text or "").partition("#")[0] for line in lines]
    statements = (it for it in code if re.search(r"=|\breturn\b", it))
    in_python = language != "cuda" and any(map(_PYTHON_FLOAT64.search, statements))
    if in_python or language in ("numba", "triton"):
        return in_python
    names = ["double", *map("".join, _C_ALIAS.findall(whole_file))]
    text = C_COMMENT.sub("", "\n".join(line.text or "" for line in lines))
    return bool(re.search(rf"\b({'|'.join(names)})\b", text))
