"""The result of benchmarking one call."""

import math
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.benchmarking import intervals
from kernelprof.benchmarking.case import Case, Reading
from kernelprof.common import columns, units
from kernelprof.common.columns import Array
from kernelprof.common.errors import ToolkitError
from kernelprof.common.lookup import NamedList
from kernelprof.common.text import printable
from kernelprof.formats.kprof.writer import save
from kernelprof.formats.tables import make_table
from kernelprof.hardware.roofline import declared_point
from kernelprof.model.device import Device
from kernelprof.model.notice import Notice
from kernelprof.model.recording import LAUNCHES, Recording
from kernelprof.model.samples import Samples
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report.reportable import Reportable

# These load DuckDB, which must wait until the kernels or a report are asked for.
if TYPE_CHECKING:
    from kernelprof.analysis.analysis import Analysis
    from kernelprof.report.html.page import Budget, Page

#: Turns the interquartile range of a normal distribution into its standard deviation.
_IQR_PER_DEVIATION = 1.349
MOST_SAMPLES = 200_000


class Conditions(NamedTuple):
    run: str
    precision: float
    cache: str | None = None
    device: Device | None = None
    peak_flops: float | None = None
    clock_mhz: int | None = None
    notices: tuple[Notice, ...] = ()
    yardstick_ns: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Benchmark(Reportable):
    """Times are of one call: GPU time, or host time if `timer` is "host".

    `ci_ns` is the 99% interval of `median_ns`, and `converged` says that it became tight before
    the time was up. `noise` is the spread of the samples over their median. `host_ns` is the median
    time that the call took to return. Rates are per second, and shares from 0 to 1.
    """

    name: str
    timer: str
    cache: str | None
    samples_ns: Array
    median_ns: float
    ci_ns: tuple[float, float] | None
    noise: float | None
    host_ns: float
    converged: bool
    clock_mhz: int | None
    bytes_per_second: float | None
    flops_per_second: float | None
    #: Of the DRAM's peak, and of the FP32 units'.
    bandwidth_share: float | None
    flops_share: float | None
    warnings: list[str]
    recording: Recording = field(repr=False)

    @property
    def kernels(self) -> NamedList[KernelStatistics]:
        """The kernels of all the samples, largest total first. Events cannot tell them apart."""
        if self.timer == "event":
            return NamedList("kernel", {})
        kernels = self._analysis.kernels
        return NamedList("kernel", kernels.statistics, kernels.find)

    @property
    def _analysis(self) -> "Analysis":
        from kernelprof.analysis.analysis import Analysis

        return Analysis.of(self.recording)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Stores it as a profile, which `compare`, `load` and the command read."""

        save(self.recording, Path(path), overwrite)

    def to_dict(self) -> dict[str, Any]:
        """Returns its figures as plain values, without the samples."""
        figures = {k: v for k, v in vars(self).items() if k not in ("samples_ns", "recording")}
        return figures | {"samples": len(self.samples_ns)}

    def rates(self) -> Iterator[str]:
        for amount, unit, share, peak in (
            (self.bytes_per_second, "B", self.bandwidth_share, "the DRAM's peak"),
            (self.flops_per_second, "FLOP", self.flops_share, "the FP32 peak"),
        ):
            if amount is not None:
                yield units.rate(amount, 1e9, unit) + (f", {share:.0%} of {peak}" if share else "")

    def _figures(self) -> Iterator[tuple[str, str]]:
        if self.ci_ns:
            yield "99% interval", " to ".join(map(units.duration, self.ci_ns))
        if self.noise is not None:
            yield "Noise", f"{self.noise:.1%}"
        limit = _limit_met(len(self.samples_ns))
        yield "Sampled until", "the interval was tight" if self.converged else limit
        if self.timer != "host":
            yield "Host time", units.duration(self.host_ns)
        yield from (("Rate", rate) for rate in self.rates())

    def _page(self, budget: "Budget") -> "Page":
        from kernelprof.report.html.charts import Placed
        from kernelprof.report.html.profile_page import profile_page

        device = next(iter(self.recording.devices), None)
        point = declared_point(self.flops_per_second, self.bytes_per_second, 1e9, device)
        declared = point and Placed(self.name, None, device, point)
        figures = list(self._figures())
        return profile_page(self._analysis, budget, self.name, figures, declared)

    def __repr__(self) -> str:
        kind = (
            "host time" if self.timer == "host" else f"GPU time ({self.timer}, {self.cache} cache)"
        )
        bounds = " to ".join(map(units.duration, self.ci_ns)) if self.ci_ns else "none"
        count = len(self.samples_ns)
        lines = [
            f"{self.name}: {units.duration(self.median_ns)} of {kind}; 99% interval {bounds}",
            f"  {units.counted(count, 'sample', 'samples')}, until "
            + ("the interval was tight" if self.converged else _limit_met(count))
            + ("" if self.noise is None else f"; noise {self.noise:.1%}")
            + ("" if self.timer == "host" else f"; host time {units.duration(self.host_ns)}"),
            *(f"  {rate}" for rate in self.rates()),
        ]
        kernels = self.kernels
        for kernel in kernels if len(kernels) > 1 else ():
            each = units.duration((kernel.total_ns or 0) / count)
            lines.append(f"  {each} a call in {kernel.launches / count:.3g} x {kernel.name}")
        return "\n".join(map(printable, [*lines, *(f"  Warning: {w}" for w in self.warnings)]))


def _cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return found[1] if found else platform.machine()


def make_benchmark(
    case: Case, timer: str, reading: Reading, converged: bool, conditions: Conditions
) -> Benchmark:
    timed = ~np.isnan(reading.samples_ns)
    if not (samples := reading.samples_ns[timed]).size:
        why = " ".join(notice.message for notice in conditions.notices)
        raise ToolkitError(f"no call of {case.name} could be timed. {why}")
    estimate, device = intervals.median(samples), conditions.device
    low, high = np.percentile(samples, [25, 75])
    moved, computed = (
        amount / estimate.value * 1e9 if amount is not None and estimate.value else None
        for amount in (case.bytes, case.flops)
    )
    peak = device.memory_bandwidth if device else None
    notices = [*case.notices, *conditions.notices]
    if not timed.all():
        notices.append(
            Notice(
                "timing_failed",
                f"{np.count_nonzero(~timed):,} calls had no timed GPU work, and are left out.",
            )
        )
    if not converged:
        notices.append(
            Notice("imprecise", _why_unsteady(estimate, len(samples), conditions.precision))
        )
    if moved and peak and moved > peak:
        notices.append(
            Notice(
                "suspect",
                "The rate is above the DRAM's peak: a cache served it, or bytes is too high.",
            )
        )
    stored = Samples(
        case.name,
        timer,
        conditions.cache,
        device.name if device else _cpu_name(),
        conditions.run,
        samples.tolist(),
        np.array(case.rounds)[timed].tolist(),
        conditions.clock_mhz,
        conditions.yardstick_ns,
    )
    return Benchmark(
        name=case.name,
        timer=timer,
        cache=conditions.cache,
        samples_ns=samples,
        median_ns=estimate.value,
        ci_ns=estimate.widened(intervals.tick_share(timer, samples)).interval,
        noise=float(high - low) / _IQR_PER_DEVIATION / estimate.value
        if estimate.interval and estimate.value
        else None,
        host_ns=float(np.median(case.host_ns)),
        converged=converged,
        clock_mhz=conditions.clock_mhz,
        bytes_per_second=moved,
        flops_per_second=computed,
        bandwidth_share=moved / peak if moved and peak else None,
        flops_share=computed / conditions.peak_flops
        if computed and conditions.peak_flops
        else None,
        warnings=[notice.message for notice in notices],
        recording=replace(
            _work(stored, reading),
            devices=(device,) if device else (),
            notices=tuple(notices),
            benchmarks=(stored,),
        ),
    )


def _limit_met(samples: int) -> str:
    return "the limit on samples was reached" if samples >= MOST_SAMPLES else "the time was up"


def _why_unsteady(estimate: intervals.Estimate, count: int, precision: float) -> str:
    if estimate.reach is None:
        return "The time allowed for one sample only, which has no interval. Raise max_seconds."
    if math.expm1(min(estimate.reach, 10)) <= precision:
        return f"The time was up after {count:,} samples, too few to trust their interval."
    return (
        f"{_limit_met(count).capitalize()} after {count:,} samples, with the median known to "
        f"{math.expm1(min(estimate.reach, 10)):.1%}, where {precision:.1%} was wanted."
    )


def _work(stored: Samples, reading: Reading) -> Recording:
    """The launches, each with the benchmark's name as its region; else one for each sample."""
    if reading.launches is None or reading.copies is None:
        rows = len(stored.times_ns)
        calls = {
            **dict.fromkeys(
                ("name", "full_name", "region"), columns.repeated(stored.name, columns.TEXT, rows)
            ),
            "timer": columns.repeated(stored.timer, columns.TEXT, rows),
            "duration_ns": pa.array(np.rint(stored.times_ns).astype(np.int64)),
            "replayed": pa.array(np.zeros(rows, bool)),
        }
        return Recording(stored.timer, make_table(LAUNCHES, rows, calls))
    launches, copies = (
        columns.with_column(
            table, "region", columns.repeated(stored.name, columns.TEXT, len(table))
        )
        for table in (reading.launches, reading.copies)
    )
    return Recording(stored.timer, launches, copies)
