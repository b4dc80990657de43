"""Statistics per kernel, region and kind of copy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from kernelprof.model.columns import Array, groups, read, read_texts
from kernelprof.model.recording import Recording

_TIMERS_BEST_FIRST = ("cupti", "ncu", "event", "host")


@dataclass(frozen=True)
class Statistics:
    """Over `count` durations, all None if there are none. `std_ns` is the sample deviation."""

    count: int = 0
    total_ns: int | None = None
    min_ns: int | None = None
    median_ns: float | None = None
    mean_ns: float | None = None
    max_ns: int | None = None
    std_ns: float | None = None


@dataclass(frozen=True, kw_only=True)
class KernelStatistics(Statistics):
    """`count` is of the launches in the statistics, and `launches` of all.

    They differ when some were replayed for counters or could not be timed. `replayed` says that
    the times are of replayed launches, for want of others. `metrics`, `bytes` and `flops` are
    medians per launch.
    """

    name: str
    timer: str
    launches: int
    replayed: bool
    metrics: dict[str, float]
    symbols: tuple[str, ...]
    source: tuple[str, int] | None
    bytes: float | None
    flops: float | None


@dataclass(frozen=True)
class RegionStatistics:
    """Inclusive times. `gpu` is over the entries with timed GPU work, and None without any."""

    name: str
    host: Statistics
    gpu: Statistics | None


@dataclass(frozen=True, kw_only=True)
class CopyStatistics(Statistics):
    kind: str
    bytes: int


def summarize(durations: Array) -> Statistics:
    """NaN is left out."""
    values = durations[~np.isnan(durations)].astype(np.int64)
    if not values.size:
        return Statistics()
    return Statistics(
        count=values.size,
        total_ns=int(values.sum()),
        min_ns=int(values.min()),
        median_ns=_median(values),
        mean_ns=float(values.mean()),
        max_ns=int(values.max()),
        std_ns=float(values.std(ddof=1)) if values.size > 1 else 0.0,
    )


def _median(values: Array) -> float | None:
    # np.median imports numpy.ma, a tenth of the time that analysing a report may take.
    ordered = np.sort(values[~np.isnan(values)])
    size = len(ordered)
    return float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2 if size else None


class Timings:
    """The columns that statistics need, of launches or of decorated calls."""

    def __init__(self, table: pa.Table, duration: str) -> None:
        self.durations = read(table[duration])
        self.bytes, self.flops = read(table["bytes"]), read(table["flops"])
        self.replayed = read(table["replayed"]) == 1
        codes, timers = read_texts(table["timer"])
        #: An index into _TIMERS_BEST_FIRST, or -1.
        self.timer = np.array([*map(_TIMERS_BEST_FIRST.index, timers), -1])[codes]
        self.on_host = self.timer == _TIMERS_BEST_FIRST.index("host")

    def comparable(self, rows: Array) -> Array:
        """The timed rows of the best kind: times from different timers are never mixed."""
        timed = rows[~np.isnan(self.durations[rows])]
        if not timed.size:
            return rows
        kind = 2 * self.timer[timed] + self.replayed[timed]
        return np.asarray(timed[kind == kind.min()])

    def kernel(
        self,
        name: str,
        rows: Array,
        recording: Recording,
        metrics: dict[str, float],
        symbols: tuple[str, ...] = (),
    ) -> KernelStatistics:
        samples = self.comparable(rows)
        return KernelStatistics(
            **vars(summarize(self.durations[samples])),
            name=name,
            timer=_TIMERS_BEST_FIRST[self.timer[samples[0]]],
            launches=len(rows),
            replayed=bool(self.replayed[samples[0]]),
            metrics=metrics,
            symbols=symbols,
            source=recording.sources.get(name),
            bytes=_median(self.bytes[samples]),
            flops=_median(self.flops[samples]),
        )


def kernel_statistics(recording: Recording) -> dict[str, KernelStatistics]:
    """By name: GPU kernels, largest total first, then CPU kernels likewise."""
    timings = Timings(recording.launches, "duration_ns")
    codes, symbols = read_texts(recording.launches["symbol"])
    kernels = [
        timings.kernel(
            name,
            rows,
            recording,
            recording.counters.medians(rows),
            tuple(symbols[code] for code in dict.fromkeys(codes[rows].tolist()) if code >= 0),
        )
        for name, rows in groups(recording.launches["name"]).items()
    ]
    kernels.sort(key=lambda kernel: (kernel.timer == "host", -(kernel.total_ns or 0)))
    return {kernel.name: kernel for kernel in kernels}


def call_statistics(recording: Recording) -> dict[str, KernelStatistics]:
    """GPU time per call, for the decorated calls that are not one launch."""
    timings = Timings(recording.regions, "gpu_ns")
    return {
        name: timings.kernel(name, on_gpu, recording, {})
        for name, rows in groups(recording.regions["call"]).items()
        if (on_gpu := rows[timings.timer[rows] >= 0]).size
    }


def region_statistics(recording: Recording) -> dict[str, RegionStatistics]:
    """By path, parents before their children."""
    host_ns, gpu_ns = read(recording.regions["host_ns"]), read(recording.regions["gpu_ns"])
    regions = {}
    for path, rows in groups(recording.regions["path"]).items():
        gpu = summarize(gpu_ns[rows])
        regions[path] = RegionStatistics(path, summarize(host_ns[rows]), gpu if gpu.count else None)
    return regions


def copy_statistics(recording: Recording) -> dict[str, CopyStatistics]:
    """By kind, largest total first."""
    durations, sizes = read(recording.copies["duration_ns"]), read(recording.copies["bytes"])
    copies = [
        CopyStatistics(
            **vars(summarize(durations[rows])), kind=kind, bytes=int(np.nansum(sizes[rows]))
        )
        for kind, rows in groups(recording.copies["kind"]).items()
    ]
    return {copy.kind: copy for copy in sorted(copies, key=lambda copy: -(copy.total_ns or 0))}


class Overview:
    """A recording's statistics, each worked out on first use."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    @cached_property
    def kernels(self) -> dict[str, KernelStatistics]:
        return kernel_statistics(self.recording)

    @cached_property
    def by_name(self) -> dict[str, KernelStatistics]:
        """Kernels and decorated calls. A call hides the kernels of its own name, its parts."""
        return self.kernels | call_statistics(self.recording)

    @cached_property
    def regions(self) -> dict[str, RegionStatistics]:
        return region_statistics(self.recording)

    @cached_property
    def copies(self) -> dict[str, CopyStatistics]:
        return copy_statistics(self.recording)
