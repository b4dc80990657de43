"""The public functions `inspect` and `occupancy`."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.lookup import matches
from kernelprof.compiled import toolchain
from kernelprof.compiled.accesses import Shape, with_accesses
from kernelprof.compiled.arguments import Keywords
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
    kwargs: Mapping[str, Any] | None = None,
    *,
    arch: Any = None,
    block: Block | None = None,
    grid: Block | None = None,
    name: str | None = None,
    dynamic_shared_bytes: int | None = None,
    options: Sequence[str] = (),
) -> Inspection:
    """Compile a kernel, and say what its code and resources will cost. It needs no GPU.

    `kernel` is one of Numba's, CuPy's or Triton's, or the path of a .cu, .ptx or .cubin file.
    `args` and `kwargs` are example arguments, for which NumPy arrays will do; Numba also takes a
    signature. `arch` is such as "sm_90"; by default the current GPU's, or else sm_90. `block` is
    256 unless the kernel fixes or bounds it, and with a `grid` the traffic is counted too.
    `name`, a glob, picks among kernels, and `options` go to the compiler of a file or of CuPy.
    """
    if isinstance(options, str):
        raise UsageError(f"options must be a list of flags, such as [{options!r}]")
    if not isinstance(kwargs, Mapping | None):
        raise UsageError(f"kwargs must be a dict of example arguments, not {kwargs!r}")
    shape = (
        None if block is None else _block(block),
        None if grid is None else _extents("grid", grid),
    )
    if dynamic_shared_bytes is not None:
        _check_count("dynamic_shared_bytes", dynamic_shared_bytes, 1 << 30)
    kernel = unwrapped(kernel)
    if not (frontend := frontend_for(kernel)):
        raise UsageError(
            f"cannot inspect a {type(kernel).__name__}: give a kernel made by numba.cuda.jit, CuPy "
            "or Triton, or a .cu, .ptx or .cubin file"
        )
    capability = None if arch is None else capability_of(arch)
    keywords = kwargs if isinstance(kwargs, Keywords) else Keywords(kwargs)
    request = Request(capability, args, name, tuple(options), kwargs=keywords)
    build = frontend(kernel, request)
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
    found = []
    for code in chosen:
        launch = _launch(build, code, *shape)
        code = with_accesses(code, build, request, launch)
        found.append(_inspected(build, code, launch, dynamic_shared_bytes, try_cap))
    if keywords is not kwargs:  # or else there are more kernels to come
        keywords.check()
    return Inspection(found)


def unwrapped(kernel: Any) -> Any:
    """The framework's own object, without `kernelprof.kernel` around it."""
    return kernel.__wrapped__ if hasattr(type(kernel), "_kp_decoration") else kernel


def _launch(
    build: Build, code: CompiledKernel, block: tuple[int, ...] | None, grid: tuple[int, ...] | None
) -> Shape:
    usual = min(DEFAULT_BLOCK, code.most_threads or MOST_BLOCK_THREADS)
    own_grid = build.grid if block in (None, build.block) else None
    return Shape(block or build.block or usual, grid or own_grid)


def _inspected(
    build: Build,
    code: CompiledKernel,
    launch: Shape,
    dynamic_shared_bytes: int | None,
    try_cap: Callable[[CompiledKernel, Demand, Occupancy], CompiledKernel],
) -> Inspected:
    most = code.most_threads or MOST_BLOCK_THREADS
    threads = launch.block if isinstance(launch.block, int) else math.prod(launch.block)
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
    demand = Demand(math.prod(_block(block)), int(registers_per_thread), int(shared_bytes))
    return calculate(capability, demand)


def _check_count(what: str, value: object, most: int) -> None:
    if not isinstance(value, Integral) or not 0 <= int(value) <= most:
        raise UsageError(f"{what} must be a whole number from 0 to {most:,}, not {value!r}")


def _extents(what: str, given: Any) -> tuple[int, ...]:
    extents = given if isinstance(given, tuple | list) else [given]
    if not 0 < len(extents) <= 3 or not all(
        isinstance(n, Integral) and 0 < int(n) < 2**31 for n in extents
    ):
        of = "threads" if what == "block" else "blocks"
        raise UsageError(f"{what} must be a number of {of}, or up to three extents, not {given!r}")
    return tuple(map(int, extents))


def _block(given: Any) -> tuple[int, ...]:
    if (threads := math.prod(extents := _extents("block", given))) > MOST_BLOCK_THREADS:
        raise UsageError(f"a block has at most {MOST_BLOCK_THREADS:,} threads, not {threads:,}")
    return extents
