"""Where a kernel stands against the peaks of a GPU's arithmetic and of its DRAM."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from kernelprof.hardware import derived, tensor_cores
from kernelprof.hardware.metric_names import (
    DRAM_BYTES,
    DRAM_RATE,
    DURATION,
    SM_CYCLES,
    thread_rates,
)
from kernelprof.model.device import Device

_LETTERS = {"FP32": "f", "FP64": "d"}
#: A fused multiply-add counts as two operations.
_WEIGHTS = (1, 1, 2)
_RATES = {precision: thread_rates(letter) for precision, letter in _LETTERS.items()}
# A file may have the totals instead, of either unit.
_TOTALS = {
    precision: [
        [name.removesuffix(".per_cycle_elapsed").replace("smsp__", unit) for name in rates]
        for unit in ("smsp__", "sm__")
    ]
    for precision, rates in _RATES.items()
}
_LANES = {
    precision: f"sm__sass_thread_inst_executed_op_{letter}fma_pred_on.sum.peak_sustained"
    for precision, letter in _LETTERS.items()
}
_CLOCK, _CYCLES = "sm__cycles_elapsed.avg.per_second", SM_CYCLES[1]
_DRAM_WIDTH, _DRAM_CLOCK = "dram__bytes.sum.peak_sustained", "dram__cycles_elapsed.avg.per_second"

METRICS = (
    *(name for rates in _RATES.values() for name in rates),
    *(name for spellings in _TOTALS.values() for totals in spellings for name in totals),
    *_LANES.values(),
    *tensor_cores.METRICS,
    *(_CLOCK, _CYCLES, DURATION, DRAM_RATE, DRAM_BYTES, _DRAM_WIDTH, _DRAM_CLOCK),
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
    """`kind` is "FP32", "FP64", such as "BF16 tensor", or "declared", of no known precision."""

    kind: str
    flops_per_second: float
    bytes_per_second: float
    ceilings: Ceilings

    @property
    def intensity(self) -> float:
        return self.flops_per_second / self.bytes_per_second

    @property
    def is_tensor(self) -> bool:
        return self.kind.endswith(" tensor")

    @property
    def is_drawable(self) -> bool:
        """Whether it has a place on logarithmic axes."""
        rates = self.flops_per_second, self.bytes_per_second, *self.ceilings.flops.values()
        return all(0 < rate < math.inf for rate in (*rates, self.ceilings.bandwidth or 1))

    @property
    def share_of_peak(self) -> float | None:
        """Declared work is held against FP32."""
        peak = self.ceilings.flops.get("FP32" if self.kind == "declared" else self.kind)
        return self.flops_per_second / peak if peak else None

    @property
    def ridge(self) -> float | None:
        """The intensity from which arithmetic sets the roof, and no longer DRAM."""
        peak = self.ceilings.flops.get("FP32" if self.kind == "declared" else self.kind)
        return peak / self.ceilings.bandwidth if peak and self.ceilings.bandwidth else None

    @property
    def share_of_roof(self) -> float | None:
        """The roof is the lower of the peak and of what DRAM can feed at this intensity."""
        if self.share_of_peak is None or not self.ceilings.bandwidth:
            return self.share_of_peak
        return max(self.share_of_peak, self.bytes_per_second / self.ceilings.bandwidth)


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


def _scalar_rate(metrics: Mapping[str, float], precision: str, clock: float | None) -> float | None:
    ns = metrics.get(DURATION)
    totals = ((names, ns and 1e9 / ns) for names in _TOTALS[precision])
    for names, scale in ((_RATES[precision], clock), *totals):
        if scale and all(name in metrics for name in names):
            return scale * sum(w * metrics[name] for w, name in zip(_WEIGHTS, names, strict=True))
    return None


def counted_points(metrics: Mapping[str, float], device: Device | None) -> Iterator[Point]:
    """Yields a point for each precision that was counted. Either of its rates may be zero.

    Its ceilings are at the clocks that the launch ran at.
    """
    clock, moved = clock_hz(metrics, device), derived.dram_rate(metrics) or 0
    on_tensor_cores = {
        f"{it.precision.upper()} tensor": it
        for it in tensor_cores.counted(metrics, device.compute_capability if device else None)
    }
    peaks = {kind: 2 * metrics.get(name, 0) * (clock or 0) for kind, name in _LANES.items()}
    peaks |= {kind: it.peak or 0 for kind, it in on_tensor_cores.items()}
    bandwidth = metrics.get(_DRAM_WIDTH, 0) * metrics.get(_DRAM_CLOCK, 0)
    ceilings = Ceilings(
        bandwidth or device_ceilings(device).bandwidth,
        {kind: peak for kind, peak in peaks.items() if peak},
    )
    rates = {precision: _scalar_rate(metrics, precision, clock) for precision in _RATES}
    for kind, rate in (rates | {kind: it.rate for kind, it in on_tensor_cores.items()}).items():
        if rate is not None:
            yield Point(kind, rate, moved, ceilings)


def main_point(metrics: Mapping[str, float], device: Device | None) -> Point | None:
    """The point of the unit that did the work, unless tensor cores did and it was not counted."""
    points = [point for point in counted_points(metrics, device) if point.flops_per_second]
    if tensor_cores.are_used(metrics):
        points = [point for point in points if point.is_tensor]
    return max(points, key=lambda it: (it.share_of_peak or 0, it.flops_per_second), default=None)
