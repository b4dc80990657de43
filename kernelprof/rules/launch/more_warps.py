"""Chooses the change that lets more warps fit, with this kernel's own numbers. It is no rule."""

import functools
from typing import NamedTuple

from kernelprof.hardware.occupancy import SCHEDULERS_PER_SM, WARP, Demand, Occupancy
from kernelprof.rules.rule import Fix

#: Without the source to try it on, a cap is suggested only if it keeps this share of the registers.
LEAST_KEPT = 0.75
USUAL_BLOCK = 256
#: A warp for each scheduler.
_WARP_GROUP = WARP * SCHEDULERS_PER_SM

OTHER_BLOCK_SIZE = Fix(
    "use blocks of {threads} threads",
    "Blocks of {threads} threads pack a multiprocessor better.",
    change="block_size",
    numba="kernel[(n + {threads} - 1) // {threads}, {threads}](...).",
    cupy="kernel(((n + {threads} - 1) // {threads},), ({threads},), args).",
    triton="try num_warps={warps} at the launch.",
    cuda="kernel<<<(n + {threads} - 1) / {threads}, {threads}>>>(...).",
)
SHARE_THE_TILE = Fix(
    "let more warps share each tile",
    "No further block fits, but there are registers for blocks of {threads} threads. Split the "
    "same tile among more warps.",
    change="occupancy",
    triton="raise num_warps.",
)
CAP_THE_REGISTERS = Fix(
    "cap the registers at {cap}",
    "One more block then fits. {proof}",
    change="occupancy",
    numba="@cuda.jit(max_registers={cap}).",
    cupy="RawKernel(source, name, options=('--maxrregcount={cap}',)).",
    triton="pass maxnreg={cap} at the launch.",
    cuda="-maxrregcount={cap}, or __launch_bounds__({threads}, {blocks}) on the kernel.",
)
HOLD_LESS = Fix(
    "use less {what}",
    "One more block fits only with {needs}. Shrink the tiles, or keep fewer values alive at once.",
    change="occupancy",
    numba="use 32-bit types, and a smaller shape or dtype in cuda.shared.array.",
    triton="use smaller tiles, or lower num_stages.",
    cuda="reduce the __shared__ arrays and the launch's shared bytes, and unroll less.",
)


class Remedy(NamedTuple):
    fix: Fix
    #: The share of the warp slots that can then be filled.
    fraction: float


@functools.lru_cache(maxsize=64)
def resized(threads: int) -> Fix:
    return OTHER_BLOCK_SIZE.filled(threads=threads, warps=threads // WARP)


def wanted_cap(demand: Demand, occupancy: Occupancy) -> int | None:
    """The cap on registers that alone would let one more block fit."""
    if occupancy.registers_to_shed and not occupancy.shared_bytes_to_shed:
        return demand.registers_per_thread - occupancy.registers_to_shed
    return None


def _other_block(demand: Demand, occupancy: Occupancy) -> Remedy | None:
    if occupancy.best_fraction <= occupancy.fraction:
        return None
    threads = min(occupancy.best_block_sizes, key=lambda size: abs(size - USUAL_BLOCK))
    limits = occupancy.block_limits
    shares = threads > demand.threads and limits["shared_memory"] == occupancy.active_blocks
    is_tiled = shares and limits["shared_memory"] < limits["blocks"]
    fix = SHARE_THE_TILE.filled(threads=threads) if is_tiled else resized(threads)
    return Remedy(fix, occupancy.best_fraction)


def _larger_block(demand: Demand, occupancy: Occupancy) -> Remedy | None:
    """More warps on a product's tile load more of it each, which pays only where there are few."""
    sizes = [n for n in occupancy.best_block_sizes if n > demand.threads and not n % _WARP_GROUP]
    is_starved = occupancy.active_blocks * demand.threads <= 2 * _WARP_GROUP
    if sizes and is_starved and occupancy.best_fraction > occupancy.fraction:
        return Remedy(SHARE_THE_TILE.filled(threads=sizes[0]), occupancy.best_fraction)
    return None


def _hold_less(demand: Demand, occupancy: Occupancy) -> Fix:
    needs = {
        what: f"{used - shed:,} {unit} instead of {used:,}"
        for what, unit, used, shed in (
            (
                "register space",
                "registers a thread",
                demand.registers_per_thread,
                occupancy.registers_to_shed,
            ),
            (
                "shared memory",
                "bytes of shared memory",
                demand.shared_bytes,
                occupancy.shared_bytes_to_shed,
            ),
        )
        if shed
    }
    return HOLD_LESS.filled(what=" and ".join(needs), needs=", and ".join(needs.values()))


def remedy(
    demand: Demand, occupancy: Occupancy, is_product: bool, tried_cap: int | bool | None = False
) -> Remedy | None:
    """`tried_cap` is False if there is no source, and else the cap that compiled cleanly, if any.

    A product's registers and shared memory hold its tiles, so shedding them costs more than the
    warps gain.
    """
    if is_product:
        return _larger_block(demand, occupancy)
    other_block = _other_block(demand, occupancy)
    if not occupancy.next_fraction:
        return other_block
    if other_block and other_block.fraction >= occupancy.next_fraction:
        return other_block
    cap = wanted_cap(demand, occupancy)
    is_mild = tried_cap is False and (cap or 0) >= LEAST_KEPT * demand.registers_per_thread
    if cap and (is_mild or cap == tried_cap):
        proof = "Check that nothing spills." if is_mild else "Compiled so, it spills nothing."
        blocks = occupancy.active_blocks + 1
        fix = CAP_THE_REGISTERS.filled(cap=cap, proof=proof, threads=demand.threads, blocks=blocks)
        return Remedy(fix, occupancy.next_fraction)
    return other_block or Remedy(_hold_less(demand, occupancy), occupancy.next_fraction)
