"""The result of benchmarking one call."""

import math
import os
import platform
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis import intervals
from kernelprof.analysis.sample_figures import SampleFigures, figures_of, sampled_until
from kernelprof.benchmarking.case import Case, Reading
from kernelprof.common import columns, units
from kernelprof.common.columns import Array
from kernelprof.common.errors import ToolkitError
from kernelprof.common.lookup import NamedList
from kernelprof.common.text import printable
from kernelprof.formats.kprof.writer import save
from kernelprof.formats.tables import make_table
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
class Benchmark(SampleFigures, Reportable):
    """Times are of one call: GPU time, or host time if `timer` is "host".

    `ci_ns` is the 99% interval of `median_ns`, and `converged` says that it became tight before
    the time was up. `noise` is the spread of the samples over their median, and `drift` how
    far their last fifth lies above their first. `host_ns` is the median time that the call took to
    return. Rates are per second, and shares from 0 to 1.
    """

    name: str
    timer: str
    cache: str | None
    samples_ns: Array
    host_ns: float
    converged: bool
    clock_mhz: int | None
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
        return {"name": self.name} | figures | {"samples": len(self.samples_ns)}

    def _page(self, budget: "Budget") -> "Page":
        from kernelprof.report.html.profile_page import profile_page

        return profile_page(self._analysis, budget, self.name)

    def __repr__(self) -> str:
        kind = (
            "host time" if self.timer == "host" else f"GPU time ({self.timer}, {self.cache} cache)"
        )
        bounds = units.span(self.ci_ns) if self.ci_ns else "none"
        count = len(self.samples_ns)
        lines = [
            f"{self.name}: {units.duration(self.median_ns)} of {kind}; 99% interval {bounds}",
            f"  {units.counted(count, 'sample', 'samples')}, until "
            + sampled_until(self.converged, count)
            + ("" if self.noise is None else f"; noise {self.noise:.1%}")
            + ("" if self.timer == "host" else f"; host time {units.duration(self.host_ns)}"),
            *(f"  {it}" for it in (*self.rates(), self.large_drift) if it),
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
    device = conditions.device
    stored = Samples(
        name=case.name,
        timer=timer,
        cache=conditions.cache,
        processor=device.name if device else _cpu_name(),
        run=conditions.run,
        times_ns=samples.tolist(),
        rounds=np.array(case.rounds)[timed].tolist(),
        clock_mhz=conditions.clock_mhz,
        yardstick_ns=conditions.yardstick_ns,
        converged=converged,
        host_ns=(host_ns := float(np.median(case.host_ns))),
        bytes=None if case.bytes is None else float(case.bytes),
        flops=None if case.flops is None else float(case.flops),
        peak_flops=conditions.peak_flops,
    )
    figures = figures_of(stored, device)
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
            Notice(
                "imprecise",
                _why_unsteady(intervals.median(samples), len(samples), conditions.precision),
            )
        )
    if (figures.bandwidth_share or 0) > 1:
        notices.append(
            Notice(
                "suspect",
                "The rate is above the DRAM's peak: a cache served it, or bytes is too high.",
            )
        )
    return Benchmark(
        **vars(figures),
        name=case.name,
        timer=timer,
        cache=conditions.cache,
        samples_ns=samples,
        host_ns=host_ns,
        converged=converged,
        clock_mhz=conditions.clock_mhz,
        warnings=[notice.message for notice in notices],
        recording=replace(
            _work(stored, reading),
            devices=(device,) if device else (),
            notices=tuple(notices),
            benchmarks=(stored,),
        ),
    )


def _why_unsteady(estimate: intervals.Estimate, count: int, precision: float) -> str:
    if estimate.reach is None:
        return "The time allowed for one sample only, which has no interval. Raise max_seconds."
    if math.expm1(min(estimate.reach, 10)) <= precision:
        return f"The time was up after {count:,} samples, too few to trust their interval."
    return (
        f"{sampled_until(False, count).capitalize()} after {count:,} samples, with the median "
        f"known to {math.expm1(min(estimate.reach, 10)):.1%}, where {precision:.1%} was wanted."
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
