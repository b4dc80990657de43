"""What Nsight Compute works out from a launch's shape, under its names."""

import functools
import math
from collections.abc import Mapping

from kernelprof.hardware.limits import WAVES
from kernelprof.hardware.metric_names import BLOCK_LIMITS
from kernelprof.hardware.occupancy import (
    ARCHITECTURES,
    SCHEDULERS_PER_SM,
    WARP,
    Demand,
    Resource,
    block_limits,
    reserved_shared_bytes,
)
from kernelprof.model.device import Device

Shape = tuple[int, ...]

BLOCK_SIZE, GRID_SIZE = "launch__block_size", "launch__grid_size"
REGISTERS, SHARED_BYTES = "launch__registers_per_thread", "launch__shared_mem_per_block"
MULTIPROCESSORS = "device__attribute_multiprocessor_count"
CAPABILITY = tuple(f"device__attribute_compute_capability_{part}" for part in ("major", "minor"))
THEORETICAL_PERCENT = "sm__maximum_warps_per_active_cycle_pct"
THEORETICAL_WARPS = "smsp__maximum_warps_avg_per_active_cycle"
MOST_WARPS = "smsp__warps_active.avg.peak_sustained"

_HAS_CLUSTERS = (9, 0)

_LIMIT_METRICS: dict[Resource, str] = {
    "blocks": BLOCK_LIMITS["blocks"],
    "registers": BLOCK_LIMITS["registers"],
    "shared_memory": BLOCK_LIMITS["shared_mem"],
    "warps": BLOCK_LIMITS["warps"],
}


def most_threads(capability: tuple[int, int] | None) -> int | None:
    """Returns the most threads that a multiprocessor can hold."""
    return ARCHITECTURES[capability].threads if capability in ARCHITECTURES else None


def block_limit_metrics(capability: tuple[int, int], demand: Demand) -> dict[str, int]:
    """Computes how many blocks each resource allows; nothing for a GPU that we do not know."""
    if capability not in ARCHITECTURES:
        return {}
    limits = block_limits(capability, demand)
    return {metric: limits[resource] for resource, metric in _LIMIT_METRICS.items()}


def add_warp_capacity(metrics: dict[str, float], capability: tuple[int, int] | None) -> None:
    """Adds the chip's warp slots to values given by hand. A report must have its own."""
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
    """Computes the launch__ metrics that follow. An unknown `grid` or `block` is all zeros."""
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
        values[SHARED_BYTES] = shared_bytes + reserved_shared_bytes(capability)
    if capability and 0 < threads <= 1024 and registers is not None and shared_bytes is not None:
        limits = block_limit_metrics(capability, Demand(threads, registers, shared_bytes))
        if limits and active_blocks and active_blocks < min(limits.values()):
            # The kernel chose a small carveout, unless its clusters are what holds it back.
            carveout = {BLOCK_LIMITS["shared_mem"]: active_blocks}
            limits = limits | carveout if capability < _HAS_CLUSTERS else {}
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
