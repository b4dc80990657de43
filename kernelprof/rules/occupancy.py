"""What Nsight Compute works out from a launch's shape, under its names."""

import functools
import math
from collections.abc import Mapping

from kernelprof.model.device import Device
from kernelprof.model.metric_names import BLOCK_LIMITS
from kernelprof.rules.limits import WAVES

Shape = tuple[int, ...]

WARP = 32
SCHEDULERS_PER_SM = 4

BLOCK_SIZE, GRID_SIZE = "launch__block_size", "launch__grid_size"
REGISTERS = "launch__registers_per_thread"
MULTIPROCESSORS = "device__attribute_multiprocessor_count"
CAPABILITY = tuple(f"device__attribute_compute_capability_{part}" for part in ("major", "minor"))
THEORETICAL_PERCENT = "sm__maximum_warps_per_active_cycle_pct"
THEORETICAL_WARPS = "smsp__maximum_warps_avg_per_active_cycle"
MOST_WARPS = "smsp__warps_active.avg.peak_sustained"

# Threads, and KiB of shared memory, per multiprocessor.
_MULTIPROCESSORS = {
    **dict.fromkeys([(7, 0), (7, 2)], (2048, 96)),
    (7, 5): (1024, 64),
    (8, 0): (2048, 164),
    (8, 7): (1536, 164),
    **dict.fromkeys([(8, 6), (8, 8), (8, 9), (12, 0), (12, 1)], (1536, 100)),
    **dict.fromkeys([(9, 0), (10, 0), (10, 3)], (2048, 228)),
    **dict.fromkeys([(10, 1), (11, 0)], (1536, 228)),
}

_RESERVED_SHARED_BYTES = 1024
_NO_CARVEOUT = -1


def most_threads(capability: tuple[int, int] | None) -> int | None:
    """Per multiprocessor."""
    return _MULTIPROCESSORS[capability][0] if capability in _MULTIPROCESSORS else None


def block_limits(
    capability: tuple[int, int],
    threads: int,
    registers: int,
    shared_bytes: int,
    carveout_percent: int = _NO_CARVEOUT,
) -> dict[str, int]:
    """By the toolkit's occupancy calculator; empty for a GPU that it does not know."""
    try:
        from kernelprof import _core
    except ImportError:  # reading files must work without it
        return {}
    if capability not in _MULTIPROCESSORS:
        return {}
    threads_per_sm, shared_kib = _MULTIPROCESSORS[capability]
    limits = _core.block_limits(
        *capability,
        threads_per_sm,
        shared_kib << 10,
        threads,
        registers,
        shared_bytes,
        carveout_percent,
    )
    if limits is None:
        return {}
    # The calculator's mark for a resource that the kernel does not use is the largest int.
    unused = 2**31 - 1
    return {
        name: limits[0] if limit == unused else limit
        for name, limit in zip(BLOCK_LIMITS.values(), limits, strict=True)
    }


def add_warp_capacity(metrics: dict[str, float], capability: tuple[int, int] | None) -> None:
    """For values given by hand. In a report, its absence is what keeps a rule from running."""
    if capacity := most_threads(capability):
        metrics.setdefault(MOST_WARPS, capacity / WARP / SCHEDULERS_PER_SM)


def add_launch_values(
    metrics: dict[str, float],
    device: Device | None,
    grid: Shape,
    block: Shape,
    *resources: int | None,
) -> None:
    """Add to `metrics` those that it lacks; the other arguments are those of `launch_values`."""
    values = launch_values(device, grid, block, *resources)
    # Nsight Compute's own warp count is used only with its own count of slots.
    own_warps = THEORETICAL_WARPS in metrics
    for name, value in values.items():
        if name not in metrics and not (own_warps and name == MOST_WARPS):
            metrics[name] = value


@functools.lru_cache(maxsize=4096)
def launch_values(
    device: Device | None,
    grid: Shape,
    block: Shape,
    registers: int | None,
    shared_bytes: int | None,
    active_blocks: int | None,
) -> Mapping[str, float]:
    """Those that the arguments decide. An unknown `grid` or `block` is all zeros."""
    blocks, threads = math.prod(grid), math.prod(block)
    capability = device.compute_capability if device else None
    multiprocessors = device.multiprocessors if device else None
    values: dict[str, float | None] = {
        GRID_SIZE: blocks or None,
        BLOCK_SIZE: threads or None,
        "launch__thread_count": blocks * threads or None,
        REGISTERS: registers,
        MULTIPROCESSORS: multiprocessors,
        **dict(zip(CAPABILITY, capability or (), strict=False)),
        "device__attribute_l2_cache_size": device.l2_bytes if device else None,
        "device__attribute_max_threads_per_multiprocessor": most_threads(capability),
    }
    for what, shape in (("grid", grid), ("block", block)):
        values |= {
            f"launch__{what}_dim_{axis}": n or None for axis, n in zip("xyz", shape, strict=True)
        }
    if capability and shared_bytes is not None:
        reserved = _RESERVED_SHARED_BYTES if capability >= (8, 0) else 0
        values["launch__shared_mem_per_block"] = shared_bytes + reserved
    if capability and 0 < threads <= 1024 and registers is not None and shared_bytes is not None:
        limits = block_limits(capability, threads, registers, shared_bytes)
        if limits and active_blocks and active_blocks < min(limits.values()):
            limits[BLOCK_LIMITS["shared_mem"]] = active_blocks  # the kernel chose a small carveout
        active_blocks = active_blocks or min(limits.values(), default=None)
        values |= limits
    if active_blocks and blocks and multiprocessors:
        values[WAVES] = blocks / (active_blocks * multiprocessors)
    if active_blocks and threads and (capacity := most_threads(capability)):
        warps = active_blocks * -(-threads // WARP)
        values[THEORETICAL_PERCENT] = 100 * warps * WARP / capacity
        values["sm__maximum_warps_avg_per_active_cycle"] = warps
        values[THEORETICAL_WARPS] = warps / SCHEDULERS_PER_SM
        values[MOST_WARPS] = capacity / WARP / SCHEDULERS_PER_SM
    return {name: float(value) for name, value in values.items() if value is not None}
