"""Where a kernel stands against the peaks of a GPU's arithmetic and of its DRAM."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from kernelprof.hardware.metric_names import DRAM_RATE, DURATION
from kernelprof.model.device import Device

_LETTERS = {"FP32": "f", "FP64": "d"}
#: A fused multiply-add counts as two operations.
_OPERATIONS = {"add": 1, "mul": 1, "fma": 2}
_RATES = {
    precision: {
        f"smsp__sass_thread_inst_executed_op_{letter}{name}_pred_on.sum.per_cycle_elapsed": weight
        for name, weight in _OPERATIONS.items()
    }
    for precision, letter in _LETTERS.items()
}
_LANES = {
    precision: f"sm__sass_thread_inst_executed_op_{letter}fma_pred_on.sum.peak_sustained"
    for precision, letter in _LETTERS.items()
}
_CLOCK, _CYCLES = "sm__cycles_elapsed.avg.per_second", "sm__cycles_elapsed.sum"
_DRAM_BYTES = "dram__bytes.sum"
_DRAM_WIDTH, _DRAM_CLOCK = "dram__bytes.sum.peak_sustained", "dram__cycles_elapsed.avg.per_second"

METRICS = (
    *(name for rates in _RATES.values() for name in rates),
    *_LANES.values(),
    *(_CLOCK, _CYCLES, DURATION, DRAM_RATE, _DRAM_BYTES, _DRAM_WIDTH, _DRAM_CLOCK),
)

# Fused multiply-adds that a multiprocessor starts in a cycle: FP32, then FP64.
_LANES_PER_SM = {
    **dict.fromkeys([(7, 0), (8, 0)], (64, 32)),
    (7, 5): (64, 2),
    **dict.fromkeys([(8, 6), (8, 9), (12, 0)], (128, 2)),
    **dict.fromkeys([(9, 0), (10, 0)], (128, 64)),
}


class Ceilings(NamedTuple):
    """The peaks per second: bytes of DRAM, and operations by precision."""

    bandwidth: float | None
    flops: Mapping[str, float]


class Point(NamedTuple):
    """`kind` is "FP32", "FP64", or "declared", whose precision is not known."""

    kind: str
    flops_per_second: float
    bytes_per_second: float
    ceilings: Ceilings

    @property
    def intensity(self) -> float:
        return self.flops_per_second / self.bytes_per_second

    @property
    def is_drawable(self) -> bool:
        """Whether it has a place on logarithmic axes."""
        rates = self.flops_per_second, self.bytes_per_second, *self.ceilings.flops.values()
        return all(0 < rate < math.inf for rate in (*rates, self.ceilings.bandwidth or 1))

    @property
    def share_of_roof(self) -> float | None:
        """Declared work is held against the FP32 roof."""
        peak = self.ceilings.flops.get("FP64" if self.kind == "FP64" else "FP32")
        if not peak or not self.ceilings.bandwidth:
            return None
        return self.flops_per_second / min(peak, self.intensity * self.ceilings.bandwidth)


def device_ceilings(device: Device | None) -> Ceilings:
    """Returns the ceilings at the device's highest clocks."""
    if device is None:
        return Ceilings(None, {})
    cycles = (device.multiprocessors or 0) * (device.clock_hz or 0)
    lanes = _LANES_PER_SM.get(device.compute_capability or (0, 0), ()) if cycles else ()
    peaks = {precision: 2 * n * cycles for precision, n in zip(_LETTERS, lanes, strict=False)}
    return Ceilings(device.memory_bandwidth, peaks)


def typical(ceilings: Sequence[Ceilings]) -> Ceilings:
    """Takes the median of each peak, as clocks differ from launch to launch."""
    bandwidths = [it.bandwidth for it in ceilings if it.bandwidth]
    kinds = dict.fromkeys(kind for it in ceilings for kind in it.flops)
    flops = {kind: median(it.flops[kind] for it in ceilings if kind in it.flops) for kind in kinds}
    return Ceilings(median(bandwidths) if bandwidths else None, flops)


def declared_point(
    flops: float | None, moved: float | None, ns: float | None, device: Device | None
) -> Point | None:
    if not (flops and moved and ns):
        return None
    return Point("declared", flops / ns * 1e9, moved / ns * 1e9, device_ceilings(device))


def clock_hz(metrics: Mapping[str, float], device: Device | None) -> float | None:
    """Returns the clock of the multiprocessors during one launch."""
    if _CLOCK in metrics:
        return metrics[_CLOCK] or None
    if device and device.multiprocessors and metrics.get(_CYCLES) and metrics.get(DURATION):
        return metrics[_CYCLES] / device.multiprocessors / metrics[DURATION] * 1e9
    return None


def _dram_rate(metrics: Mapping[str, float]) -> float | None:
    if DRAM_RATE not in metrics and _DRAM_BYTES in metrics and metrics.get(DURATION):
        return metrics[_DRAM_BYTES] / metrics[DURATION] * 1e9
    return metrics.get(DRAM_RATE)


def counted_points(metrics: Mapping[str, float], device: Device | None) -> Iterator[Point]:
    """Yields a point for each precision that was counted. Either of its rates may be zero.

    Its ceilings are at the clocks that the launch ran at.
    """
    clock, moved = clock_hz(metrics, device), _dram_rate(metrics)
    if clock is None or moved is None:
        return
    bandwidth = metrics.get(_DRAM_WIDTH, 0) * metrics.get(_DRAM_CLOCK, 0)
    ceilings = Ceilings(
        bandwidth or device_ceilings(device).bandwidth,
        {kind: 2 * metrics[name] * clock for kind, name in _LANES.items() if metrics.get(name)},
    )
    for precision, rates in _RATES.items():
        if all(name in metrics for name in rates):
            per_cycle = sum(weight * metrics[name] for name, weight in rates.items())
            yield Point(precision, per_cycle * clock, moved, ceilings)
