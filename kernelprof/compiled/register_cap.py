"""Compiles a kernel under the cap on registers that would be suggested, to see if it spills."""

from collections.abc import Callable
from dataclasses import replace

from kernelprof.common.errors import KernelprofError
from kernelprof.compiled.build import Build, Request
from kernelprof.compiled.describe import describe
from kernelprof.hardware.occupancy import Demand, Occupancy
from kernelprof.model.compiled import CompiledKernel
from kernelprof.rules.launch.more_warps import wanted_cap


def with_cap_tried(
    code: CompiledKernel,
    demand: Demand,
    occupancy: Occupancy,
    compiler: Callable[[Request], Build],
    request: Request,
) -> CompiledKernel:
    """`compiler` made the code from `request`. One that ignores the cap has not passed."""
    cap = wanted_cap(demand, occupancy)
    if not cap or code.mix.get("tensor") or code.debug_option:
        return code
    try:
        capped = describe(compiler(replace(request, max_registers=cap)))
    except KernelprofError:
        return code
    twins = [it for it in capped if it.symbol == code.symbol or len(capped) == 1]
    fits = any(
        it.registers_per_thread <= cap and it.local_bytes <= code.local_bytes for it in twins
    )
    return replace(code, register_cap=cap) if fits else code
