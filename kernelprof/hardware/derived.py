"""Metrics under their other names, and those that follow from measured ones."""

from collections.abc import Container, Iterable
from typing import Any

from kernelprof.common.input_limits import LEAST_COUNTER, MOST_COUNTER
from kernelprof.hardware import limits
from kernelprof.hardware.metric_names import DRAM_BYTES, DRAM_RATE, DURATION, OF_ELAPSED, SM_CYCLES

SECTOR_BYTES = 32
_DIRECTIONS = ("dram__bytes_read.sum", "dram__bytes_write.sum")
_DIRECTION_RATES = tuple(f"{name}.per_second" for name in _DIRECTIONS)

#: By base name, what other versions of Nsight Compute, and other chips, call the same thing.
_OTHER_BASES = {
    "dram__bytes_read": ("dram__bytes_op_read",),
    "dram__bytes_write": ("dram__bytes_op_write",),
    "gpu__dram_throughput": ("dram__throughput", "dram__cycles_active"),
    "memory_l2_theoretical_sectors_global": ("memory_l2_sectors_global",),
    "memory_l2_theoretical_sectors_global_ideal": ("memory_l2_sectors_global_ideal",),
    "memory_l1_wavefronts_shared": ("memory_l1_sectors_shared",),
    "memory_l1_wavefronts_shared_ideal": ("memory_l1_sectors_shared_ideal",),
    "derived__memory_l2_theoretical_sectors_global_excessive": (
        "derived__memory_l2_sectors_global_excessive",
    ),
    "derived__memory_l1_wavefronts_shared_excessive": (
        "derived__memory_l1_sectors_shared_excessive",
    ),
    "smsp__sass_inst_executed_op_shared_ld": ("smsp__inst_executed_op_shared_ld",),
    "smsp__sass_inst_executed_op_shared_st": ("smsp__inst_executed_op_shared_st",),
}

#: Memory space and operation, as they appear in metric names.
ACCESSES = ("global_op_ld", "global_op_st", "local_op_ld", "local_op_st")
BYTES_PER_SECTOR = {a: f"smsp__sass_average_data_bytes_per_sector_mem_{a}" for a in ACCESSES}
_SECTOR_USE = [(f"{b}.pct", f"{b}.ratio", f"{b}.max_rate") for b in BYTES_PER_SECTOR.values()]

# A throughput is the largest part of its breakdown. These parts lead in nearly every kernel, so
# once each is there, the largest known part stands for the whole.
_MAIN_PARTS = {
    limits.COMPUTE: [
        unit.parts[0] for unit in (limits.LOAD_STORE, limits.ISSUE, limits.FMA, limits.FP64)
    ],
    limits.MEMORY: [limits.DRAM.parts[0], limits.L1.parts[0], *limits.L2.parts[:2]],
}
_ALL_PARTS = {
    limits.COMPUTE: [part for part in limits.PARTS if part.startswith("sm__")],
    limits.MEMORY: [part for part in limits.PARTS if not part.startswith("sm__")],
}

# Since 2025.3, Nsight Compute records these against elapsed cycles alone.
_OF_ACTIVE = {
    f"{stem}.pct_of_peak_sustained_elapsed": f"{stem}.pct_of_peak_sustained_active"
    for stem in ("sm__instruction_throughput.avg", "sm__inst_issued.avg", "sm__inst_issued.max")
}

INPUTS = (
    *_OF_ACTIVE,
    *limits.SUBSTITUTES,
    DRAM_BYTES,
    DRAM_RATE,
    *_DIRECTIONS,
    *_DIRECTION_RATES,
    *(percent for percent, _, _ in _SECTOR_USE),
)


def is_measured(value: Any) -> Any:
    """Tests a number, or each in an array. A negative counter is a failed measurement."""
    return (value == 0) | ((value >= LEAST_COUNTER) & (value < MOST_COUNTER))


def spellings(name: str) -> list[str]:
    """Lists `name`, then the metrics that take its place where it is missing."""
    base, dot, suffix = name.partition(".")
    if base == "gpu__dram_throughput" and dot + suffix != OF_ELAPSED:
        return [name]
    return [name, *(other + dot + suffix for other in _OTHER_BASES.get(base, ()))]


def find(wanted: Iterable[str], present: Container[str]) -> dict[str, str]:
    """For each wanted name that is present in some spelling, that spelling."""
    return {
        name: spelling
        for name in wanted
        for spelling in reversed(spellings(name))
        if spelling in present
    }


def dram_rate(metrics: limits.Metrics) -> float | None:
    """The bytes that DRAM moved per second, from whatever tells them."""
    if DRAM_RATE in metrics:
        return metrics[DRAM_RATE]
    if DRAM_BYTES in metrics and metrics.get(DURATION):
        return metrics[DRAM_BYTES] / metrics[DURATION] * 1e9
    rates = [metrics[name] for name in _DIRECTION_RATES if name in metrics]
    return sum(rates) if len(rates) == len(_DIRECTION_RATES) else None


def complete(metrics: dict[str, float], bandwidth: float | None = None) -> None:
    """Add what follows from `metrics` and the DRAM's peak. Nothing measured is replaced."""
    if _DIRECTIONS[0] in metrics and _DIRECTIONS[1] in metrics:
        metrics.setdefault(DRAM_BYTES, metrics[_DIRECTIONS[0]] + metrics[_DIRECTIONS[1]])
    if bandwidth and limits.DRAM.parts[0] not in metrics and (rate := dram_rate(metrics)):
        metrics[limits.DRAM.parts[0]] = min(100.0, 100 * rate / bandwidth)
    for whole, main in _MAIN_PARTS.items():
        if whole not in metrics and all(part in metrics for part in main):
            metrics[whole] = max(metrics.get(part, 0) for part in _ALL_PARTS[whole])
    for percent, ratio, most in _SECTOR_USE:
        if percent in metrics:
            metrics.setdefault(ratio, metrics[percent] / 100 * SECTOR_BYTES)
        if ratio in metrics:
            metrics.setdefault(most, SECTOR_BYTES)
    active, elapsed = map(metrics.get, SM_CYCLES)
    for of_elapsed, of_active in _OF_ACTIVE.items():
        if active and elapsed and of_elapsed in metrics:
            metrics.setdefault(of_active, metrics[of_elapsed] * elapsed / active)
