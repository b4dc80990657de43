"""The public functions `inspect` and `occupancy`."""

import functools
import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.lookup import matches
from kernelprof.compiled import toolchain
from kernelprof.compiled.build import Build, Request
from kernelprof.compiled.describe import describe
from kernelprof.compiled.frontends import frontend_for
from kernelprof.compiled.inspection import Inspected, Inspection
from kernelprof.compiled.listing import disassemble
from kernelprof.compiled.register_cap import with_cap_tried
from kernelprof.hardware.occupancy import (
    MOST_BLOCK_THREADS,
    MOST_REGISTERS,
    Demand,
    Occupancy,
    calculate,
    capability_of,
)
from kernelprof.model.compiled import CompiledKernel
from kernelprof.rules.launch.theoretical_occupancy import LOW_UNMEASURED
from kernelprof.rules.scopes.code import check_before_launch

DEFAULT_BLOCK = 256

Block = int | Sequence[int]


def inspect(
    kernel: Any,
    args: Any = (),
    *,
    arch: Any = None,
    block: Block | None = None,
    name: str | None = None,
    dynamic_shared_bytes: int | None = None,
    options: Sequence[str] = (),
) -> Inspection:
    """Compile a kernel, and say what its code and resources will cost. It needs no GPU.

    `kernel` is a Numba CUDA kernel, a CuPy RawKernel or RawModule, a compiled Triton kernel, or the
    path of a .cu, .ptx or .cubin file. For Numba, `args` are example arguments (NumPy arrays will
    do) or a signature. `arch` is such as "sm_90"; by default the current GPU's, or else sm_90.
    `block` is 256 unless the kernel fixes or bounds it. `name`, a glob, picks among kernels, and
    `options` go to the compiler of a file or of CuPy's source.
    """
    if isinstance(options, str):
        raise UsageError(f"options must be a list of flags, such as [{options!r}]")
    threads = None if block is None else _threads(block)
    if dynamic_shared_bytes is not None:
        _check_count("dynamic_shared_bytes", dynamic_shared_bytes, 1 << 30)
    kernel = unwrapped(kernel)
    if not (frontend := frontend_for(kernel)):
        raise UsageError(
            f"cannot inspect a {type(kernel).__name__}: give a kernel made by numba.cuda.jit, a "
            "cupy.RawKernel or RawModule, a compiled Triton kernel, or a .cu, .ptx or .cubin file"
        )
    capability = None if arch is None else capability_of(arch)
    build = frontend(kernel, request := Request(capability, args, name, tuple(options)))
    if not (kernels := describe(build)):
        raise UsageError(
            "the compiled code has no kernel. A template needs an instance: name one, as in "
            'name="scale<float>"'
        )
    request.check_arch(capability_of(kernels[0].arch))
    if not (chosen := [it for it in kernels if matches(name or "*", (it.name, it.symbol))]):
        raise unknown_name("kernel", str(name), (it.name for it in kernels))
    try_cap = functools.partial(
        with_cap_tried, compiler=functools.partial(frontend, kernel), request=request
    )
    return Inspection(
        [_inspected(build, it, threads, dynamic_shared_bytes, try_cap) for it in chosen]
    )


def unwrapped(kernel: Any) -> Any:
    """The framework's own object, without `kernelprof.kernel` around it."""
    return kernel.__wrapped__ if hasattr(type(kernel), "_kp_decoration") else kernel


def _inspected(
    build: Build,
    code: CompiledKernel,
    threads: int | None,
    dynamic_shared_bytes: int | None,
    try_cap: Callable[[CompiledKernel, Demand, Occupancy], CompiledKernel],
) -> Inspected:
    most = code.most_threads or MOST_BLOCK_THREADS
    threads = threads or build.block or min(DEFAULT_BLOCK, most)
    if threads > most:
        raise UsageError(f"{code.name} allows blocks of at most {most} threads, not {threads}")
    dynamic = build.dynamic_shared_bytes if dynamic_shared_bytes is None else dynamic_shared_bytes
    demand = Demand(
        threads,
        code.registers_per_thread,
        code.shared_bytes + dynamic,
        code.barriers,
        code.carveout_percent,
    )
    occupancy = calculate(capability_of(code.arch), demand, most)
    if occupancy.fraction <= LOW_UNMEASURED:
        code = try_cap(code, demand, occupancy)
    findings = check_before_launch(code, demand, occupancy)
    sass = disassemble(toolchain.linked(build.cubin)).texts[code.symbol]
    return Inspected(code, threads, dynamic, occupancy, findings, sass)


def occupancy(
    *,
    registers_per_thread: int,
    shared_bytes: int = 0,
    block: Block = DEFAULT_BLOCK,
    arch: Any = None,
) -> Occupancy:
    """The occupancy of a kernel with these resources, its limiter, and what would raise it."""
    _check_count("registers_per_thread", registers_per_thread, MOST_REGISTERS)
    _check_count("shared_bytes", shared_bytes, 1 << 30)
    capability = Request(None if arch is None else capability_of(arch)).target
    demand = Demand(_threads(block), int(registers_per_thread), int(shared_bytes))
    return calculate(capability, demand)


def _check_count(what: str, value: object, most: int) -> None:
    if not isinstance(value, Integral) or not 0 <= int(value) <= most:
        raise UsageError(f"{what} must be a whole number from 0 to {most:,}, not {value!r}")


def _threads(block: Any) -> int:
    extents = block if isinstance(block, tuple | list) else [block]
    if not 0 < len(extents) <= 3 or not all(
        isinstance(n, Integral) and int(n) > 0 for n in extents
    ):
        raise UsageError(
            f"block must be a number of threads, or up to three extents, not {block!r}"
        )
    if (threads := int(math.prod(extents))) > MOST_BLOCK_THREADS:
        raise UsageError(f"a block has at most {MOST_BLOCK_THREADS:,} threads, not {threads:,}")
    return threads
