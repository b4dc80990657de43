"""What a benchmark's samples come to, whether it has just run or was read from a file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.analysis.durations import trend
from kernelprof.common import units
from kernelprof.model.device import Device
from kernelprof.model.samples import Samples

MOST_SAMPLES = 200_000
#: Turns the interquartile range of a normal distribution into its standard deviation.
_IQR_PER_DEVIATION = 1.349
_LARGE_DRIFT = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class SampleFigures:
    median_ns: float
    ci_ns: tuple[float, float] | None
    noise: float | None
    #: How far the median of the last fifth of the samples lies above that of the first.
    drift: float | None
    bytes_per_second: float | None
    flops_per_second: float | None
    #: Of the DRAM's peak, and of the FP32 units'.
    bandwidth_share: float | None
    flops_share: float | None

    def rates(self) -> Iterator[str]:
        for amount, unit, share, peak in (
            (self.bytes_per_second, "B", self.bandwidth_share, "the DRAM's peak"),
            (self.flops_per_second, "FLOP", self.flops_share, "the FP32 peak"),
        ):
            if amount is not None:
                yield units.rate(amount, 1e9, unit) + (f", {share:.0%} of {peak}" if share else "")

    @property
    def large_drift(self) -> str | None:
        """Says so if the times moved by more than the interval would have one expect."""
        if self.drift is None or abs(self.drift) < _LARGE_DRIFT:
            return None
        return (
            f"The last fifth of the samples took {abs(self.drift):.0%} "
            f"{'longer' if self.drift > 0 else 'less time'} than the first, so the median depends "
            "on how long it ran."
        )


def figures_of(samples: Samples, device: Device | None) -> SampleFigures:
    times = np.array(samples.times_ns)
    estimate, (low, high) = intervals.median(times), np.percentile(times, [25, 75])
    median, growth = estimate.value, trend(times)
    moved, computed = (
        amount / median * 1e9 if amount is not None and median else None
        for amount in (samples.bytes, samples.flops)
    )
    bandwidth = device.memory_bandwidth if device and samples.timer != "host" else None
    return SampleFigures(
        median_ns=median,
        ci_ns=estimate.widened(intervals.tick_share(samples.timer, times)).interval,
        noise=float(high - low) / _IQR_PER_DEVIATION / median
        if estimate.interval and median
        else None,
        drift=None if growth is None else growth - 1,
        bytes_per_second=moved,
        flops_per_second=computed,
        bandwidth_share=moved / bandwidth if moved and bandwidth else None,
        flops_share=computed / samples.peak_flops if computed and samples.peak_flops else None,
    )


def sampled_until(converged: bool, count: int) -> str:
    if converged:
        return "the interval was tight"
    return "the limit on samples was reached" if count >= MOST_SAMPLES else "the time was up"
