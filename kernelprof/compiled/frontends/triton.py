"""Triton's kernels, which come compiled and with their lines."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from kernelprof.common.errors import UsageError
from kernelprof.common.instances import is_instance
from kernelprof.compiled import toolchain
from kernelprof.compiled.build import Build, Launched, Request
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.hardware.occupancy import WARP

_COMPILED = "triton.compiler.compiler:CompiledKernel"
CLASSES = (_COMPILED, "triton.runtime.jit:KernelInterface")


def _variants(kernel: Any) -> list[Any]:
    if is_instance(kernel, _COMPILED):
        return [kernel]
    while not hasattr(kernel, "device_caches") and hasattr(kernel, "fn"):
        kernel = kernel.fn  # an autotuner, or heuristics
    caches = getattr(kernel, "device_caches", {}).values()
    return [compiled for cache, *_ in caches for compiled in cache.values()]


def symbols(kernel: Any) -> list[str]:
    return [variant.name for variant in _variants(kernel)]


def launched(kernel: Any, symbol: str) -> Iterator[Launched]:
    for it in _variants(kernel):
        if it.name == symbol and (cubin := it.asm.get("cubin")):
            yield Launched(cubin, None if Cubin(cubin).has_lines else functools.partial(_twin, it))


def _hashable(option: object) -> object:
    """The options have been through JSON."""
    return tuple(map(_hashable, option)) if isinstance(option, list) else option


def _twin(compiled: Any) -> Build:
    import triton

    options = {name: _hashable(value) for name, value in compiled.metadata._asdict().items()}
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.disable_line_info = False
        again = triton.compile(compiled.src, compiled.metadata.target, options)
    return Build(again.asm["cubin"], "triton")


def build(kernel: Any, request: Request) -> Build:
    variants = _variants(kernel)
    if len(variants) != 1:
        raise UsageError(
            f"this Triton kernel has been compiled {len(variants)} times: inspect what a launch, "
            "warmup() or triton.compile() returns"
        )
    (compiled,) = variants
    if "cubin" not in compiled.asm:
        raise UsageError("this Triton kernel was not compiled for an NVIDIA GPU")
    cubin = compiled.asm["cubin"]
    if request.max_registers:
        cubin = _capped(compiled.asm.get("ptx", ""), request.max_registers)
    return Build(
        cubin,
        "triton",
        block=compiled.metadata.num_warps * WARP,
        dynamic_shared_bytes=compiled.metadata.shared,
    )


def _capped(ptx: str, registers: int) -> bytes:
    """Triton's maxnreg only adds this directive to the PTX."""
    if not (target := re.search(r"\.target\s+(sm_\w+)", ptx)):
        raise UsageError("this Triton kernel has no PTX to compile again")
    uncapped = re.sub(r"\.maxnreg\s+\d+", "", ptx)
    capped = re.sub(r"(?=\.(reqntid|maxntid)\b)", f".maxnreg {registers}\n", uncapped, count=1)
    return toolchain.ptxas(capped, target[1], ())
