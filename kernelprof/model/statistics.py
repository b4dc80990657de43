"""Statistics per kernel, region and kind of copy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def summarize(durations: Any) -> Statistics:
    """Statistics of an Arrow column, nulls left out."""
    values = np.asarray(durations.drop_null())
    if not values.size:
        return Statistics()
    return Statistics(
        count=values.size,
        total_ns=int(values.sum()),
        min_ns=int(values.min()),
        median_ns=float(np.median(values)),
        mean_ns=float(values.mean()),
        max_ns=int(values.max()),
        std_ns=float(values.std(ddof=1)) if values.size > 1 else 0.0,
    )


def groups(table: pa.Table, key: str) -> Iterator[tuple[str, pa.Table]]:
    """The rows of each non-null value of a text column, in order of first appearance."""
    rows = pa.table({key: table[key], "row": np.arange(table.num_rows)})
    grouped = rows.group_by(key, use_threads=False).aggregate([("row", "list")])
    for name, members in zip(grouped[key].to_pylist(), grouped["row_list"], strict=True):
        if name is not None:
            yield name, table.take(members.values)


def _comparable(rows: pa.Table, duration: str) -> pa.Table:
    """The timed rows of the best kind: times from different timers are never mixed."""
    timed = rows.filter(pc.is_valid(rows[duration]))
    if not timed.num_rows:
        return rows
    timers = timed["timer"].unique().to_pylist()
    timed = timed.filter(pc.equal(timed["timer"], min(timers, key=_TIMERS_BEST_FIRST.index)))
    traced = timed.filter(pc.invert(timed["replayed"]))
    return traced if traced.num_rows else timed


def _median(column: Any) -> float | None:
    values = np.asarray(column.drop_null())
    return float(np.median(values)) if values.size else None


def _median_metrics(column: Any) -> dict[str, float]:
    values = defaultdict(list)
    for launch in column.drop_null().to_pylist():
        for name, value in launch:
            values[name].append(value)
    return {name: float(np.median(series)) for name, series in values.items()}


def _kernel(
    name: str, rows: pa.Table, duration: str, sources: Mapping[str, tuple[str, int]]
) -> KernelStatistics:
    samples = _comparable(rows, duration)
    are_launches = "symbol" in rows.column_names
    return KernelStatistics(
        **asdict(summarize(samples[duration])),
        name=name,
        timer=samples["timer"][0].as_py(),
        launches=rows.num_rows,
        replayed=samples["replayed"][0].as_py(),
        metrics=_median_metrics(rows["metrics"]) if are_launches else {},
        symbols=tuple(rows["symbol"].unique().drop_null().to_pylist()) if are_launches else (),
        source=sources.get(name),
        bytes=_median(samples["bytes"]),
        flops=_median(samples["flops"]),
    )


def kernel_statistics(recording: Recording) -> dict[str, KernelStatistics]:
    """By name: GPU kernels, largest total first, then CPU kernels likewise."""
    kernels = [
        _kernel(name, rows, "duration_ns", recording.sources)
        for name, rows in groups(recording.launches, "name")
    ]
    kernels.sort(key=lambda kernel: (kernel.timer == "host", -(kernel.total_ns or 0)))
    return {kernel.name: kernel for kernel in kernels}


def call_statistics(recording: Recording) -> dict[str, KernelStatistics]:
    """GPU time per call, for the decorated calls that are not one launch."""
    on_gpu = recording.regions.filter(pc.is_valid(recording.regions["timer"]))
    return {
        name: _kernel(name, rows, "gpu_ns", recording.sources)
        for name, rows in groups(on_gpu, "call")
    }


def region_statistics(recording: Recording) -> dict[str, RegionStatistics]:
    """By path, parents before their children."""
    regions = {}
    for path, rows in groups(recording.regions, "path"):
        gpu = summarize(rows["gpu_ns"])
        regions[path] = RegionStatistics(
            path, summarize(rows["host_ns"]), gpu if gpu.count else None
        )
    return regions


def copy_statistics(recording: Recording) -> dict[str, CopyStatistics]:
    """By kind, largest total first."""
    copies = [
        CopyStatistics(
            **asdict(summarize(rows["duration_ns"])), kind=kind, bytes=pc.sum(rows["bytes"]).as_py()
        )
        for kind, rows in groups(recording.copies, "kind")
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
