"""Statistics per kernel, region, kind of copy and API function."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from kernelprof.analysis.identity import Identity, identities
from kernelprof.analysis.memory import DeviceMemory, held_bytes, merge_peaks, peaks
from kernelprof.analysis.own_time import nested_ns, own_ns
from kernelprof.analysis.spans import all_regions
from kernelprof.common.columns import Array, groups
from kernelprof.common.errors import unknown_name
from kernelprof.model.recording import SCHEMAS, TIMERS, Recording
from kernelprof.model.tally import Statistics, merge, summable, tally_by
from kernelprof.model.timings import Timings
from kernelprof.model.vocabulary import api_name

Key = TypeVar("Key")


@dataclass(frozen=True, kw_only=True)
class KernelStatistics(Statistics):
    """`count` is of the launches in the statistics, and `launches` of all.

    They differ when some were replayed for counters or could not be timed. `replayed` says that
    the times are of replayed launches, for want of others. `metrics`, `bytes` and `flops` are
    medians per launch. `name` is the shortest that tells it from the profile's other kernels, and
    `own_ns` the total without the CPU kernels that it calls.
    """

    name: str
    #: None for several kernels together.
    full_name: str | None
    own_ns: int | None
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
    bytes: int | None


@dataclass(frozen=True, kw_only=True)
class ApiStatistics(Statistics):
    """Host time in one function of the CUDA runtime or driver."""

    name: str


def summarize(durations: Array) -> Statistics:
    """NaN is left out."""
    values = durations[~np.isnan(durations)].astype(np.int64)
    if not values.size:
        return Statistics()
    return Statistics(
        count=values.size,
        total_ns=int(summable(values).sum()),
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


class _Figures:
    """Makes the statistics of launches, or of decorated calls."""

    def __init__(self, recording: Recording, of_calls: bool = False) -> None:
        self._recording, self._of_calls = recording, of_calls
        table, time = ("regions", "gpu_ns") if of_calls else ("launches", "duration_ns")
        self.timings = Timings(recording.table(table), time)
        self._nested = Counter() if of_calls else nested_ns(recording.launches)

    def of(self, kernel: Identity) -> KernelStatistics:
        timings, recording = self.timings, self._recording
        samples = timings.comparable(kernel.rows)
        times = summarize(timings.durations[samples])
        nested = self._nested[kernel.name] if timings.on_host[samples[0]] else 0
        return KernelStatistics(
            **vars(times),
            name=kernel.shown,
            full_name=kernel.full_name or None,
            own_ns=own_ns(times.total_ns, nested),
            timer=TIMERS[timings.timer[samples[0]]],
            launches=len(kernel.rows),
            replayed=bool(timings.replayed[samples[0]]),
            metrics={} if self._of_calls else recording.counters.medians(kernel.rows),
            symbols=kernel.symbols,
            source=recording.sources.get(kernel.name),
            bytes=_median(timings.bytes[samples]),
            flops=_median(timings.flops[samples]),
        )


def largest_first(found: dict[Key, Statistics]) -> dict[Key, Statistics]:
    return dict(sorted(found.items(), key=lambda item: -(item[1].total_ns or 0)))


def region_statistics(
    host: dict[str, Statistics], gpu: dict[str, Statistics]
) -> dict[str, RegionStatistics]:
    return {path: RegionStatistics(path, times, gpu.get(path)) for path, times in host.items()}


def copy_statistics(
    times: dict[str, Statistics], sizes: dict[str, Statistics]
) -> dict[str, CopyStatistics]:
    """By kind, largest total first."""
    return {
        kind: CopyStatistics(**vars(timed), kind=kind, bytes=sizes.get(kind, Statistics()).total_ns)
        for kind, timed in largest_first(dict.fromkeys(sizes, Statistics()) | times).items()
    }


def api_statistics(times: dict[str, Statistics]) -> dict[str, ApiStatistics]:
    return {
        name: ApiStatistics(**vars(timed), name=name)
        for name, timed in largest_first(times).items()
    }


class Overview:
    """A recording's statistics, each worked out on first use."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    @cached_property
    def identities(self) -> list[Identity]:
        return identities(self.recording.launches)

    @cached_property
    def _figures(self) -> _Figures:
        return _Figures(self.recording)

    @cached_property
    def kernels(self) -> dict[str, KernelStatistics]:
        """By the name shown: GPU kernels, largest own time first, then CPU kernels likewise."""
        found = map(self._figures.of, self.identities)
        return {
            k.name: k for k in sorted(found, key=lambda k: (k.timer == "host", -(k.own_ns or 0)))
        }

    @cached_property
    def calls(self) -> dict[str, KernelStatistics]:
        """GPU time per call, for the decorated calls that are not one launch."""
        figures = _Figures(self.recording, of_calls=True)
        return {
            name: figures.of(Identity(name, name, name, (), on_gpu))
            for name, rows in groups(self.recording.regions["call"]).items()
            if (on_gpu := rows[figures.timings.timer[rows] >= 0]).size
        }

    @cached_property
    def namesakes(self) -> dict[str, list[Identity]]:
        """The kernels of each name that records have, in the order of `kernels`."""
        by_shown = {kernel.shown: kernel for kernel in self.identities}
        found: dict[str, list[Identity]] = {}
        for shown in self.kernels:
            found.setdefault(by_shown[shown].name, []).append(by_shown[shown])
        return found

    def kernel(self, name: str) -> KernelStatistics | None:
        """All those of that name together, or the one that is shown so or has that full name."""
        if len(same := self.namesakes.get(name, ())) > 1:
            symbols = tuple(dict.fromkeys(symbol for it in same for symbol in it.symbols))
            rows = np.sort(np.concatenate([kernel.rows for kernel in same]))
            return self._figures.of(Identity(name, name, "", symbols, rows))
        found = (k.shown for k in self.identities if name in (k.name, k.full_name))
        return self.kernels.get(name) or self.kernels.get(next(found, name))

    @cached_property
    def region_table(self) -> pa.Table:
        return all_regions(self.recording)

    @cached_property
    def regions(self) -> dict[str, RegionStatistics]:
        """By path, parents before their children."""
        table = self.region_table
        host, gpu = (merge([tally_by(table, "path", time)]) for time in ("host_ns", "gpu_ns"))
        in_order = {path: host[path] for path in groups(table["path"]) if path in host}
        return region_statistics(in_order, gpu)

    @cached_property
    def copies(self) -> dict[str, CopyStatistics]:
        table = self.recording.copies
        return copy_statistics(
            *(merge([tally_by(table, "kind", value)]) for value in ("duration_ns", "bytes"))
        )

    @cached_property
    def api(self) -> dict[str, ApiStatistics]:
        return api_statistics(
            merge([tally_by(self.recording.api, "name", "duration_ns", api_name)])
        )

    @cached_property
    def memory(self) -> list[DeviceMemory]:
        return merge_peaks(peaks(self.recording.allocations))

    def table(self, name: str) -> pa.Table:
        """As users get it."""
        if name not in SCHEMAS:
            raise unknown_name("table", str(name), SCHEMAS)
        rows = self.region_table if name == "regions" else self.recording.table(name)
        return rows.append_column("held_bytes", held_bytes(rows)) if name == "allocations" else rows
