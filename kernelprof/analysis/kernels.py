"""The times of kernels, and of decorated calls."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelprof.analysis import tables
from kernelprof.analysis.database import Database
from kernelprof.analysis.identity import Identity, identities
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.series import Key, Piece, Sample, Series, keyed
from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.formats.parts import Part
from kernelprof.model.recording import TIMERS, Recording
from kernelprof.model.statistics import KernelStatistics, Statistics

#: The columns of a launch that make its key.
KEY = ("name", "full_name", "symbol", "timer", "replayed")
_CALL_KEY = ("call", "timer", "replayed")
_DECLARED = {"bytes": pa.float64(), "flops": pa.float64()}


class Timing(NamedTuple):
    """The launches of one name that were timed one way. Times of two ways are never mixed."""

    name: str
    timer: str
    replayed: bool

    def rank(self) -> tuple[int, bool]:
        """Orders timings so that the most accurate comes first."""
        return TIMERS.index(self.timer), self.replayed


def by_full_name(key: Key) -> Timing:
    return Timing(key[1] or key[0], key[3], bool(key[4]))


def by_name(key: Key) -> Timing:
    return Timing(key[0], key[3], bool(key[4]))


def by_symbol(key: Key) -> Timing:
    return Timing(key[2] or "", key[3], bool(key[4]))


def _by_call(key: Key) -> Timing | None:
    return Timing(key[0], key[1], bool(key[2])) if key[0] and key[1] else None


Naming = Callable[[Key], Timing | None]


@dataclass(frozen=True, kw_only=True)
class KernelTimes(Statistics):
    """One kernel's row in `kernelprof stats`. `replayed` times stand in where there are no others.

    `name` is the full one, and `shown_name` and `own_ns` are as in `KernelStatistics`.
    """

    name: str
    shown_name: str
    own_ns: int | None
    timer: str
    replayed: bool


class Grouping:
    """The statistics of a series of times, grouped by one kind of name."""

    def __init__(self, series: Series, column: str, naming: Naming) -> None:
        self.statistics = series.statistics(column, naming)
        #: Timed or not, by first appearance.
        self.counts: Counter[Timing] = Counter()
        for key, count in series.counts.items():
            if timing := naming(key):
                self.counts[timing] += count
        self.timings: dict[str, list[Timing]] = {}
        for timing in self.counts:
            self.timings.setdefault(timing.name, []).append(timing)

    def best(self, name: str) -> Timing:
        """Returns the most accurate timing that has any times for that name."""
        timed = (timing for timing in self.timings[name] if timing in self.statistics)
        return min(timed, key=Timing.rank, default=self.timings[name][0])

    def launches(self, name: str) -> int:
        return sum(self.counts[timing] for timing in self.timings[name])


class Kernels:
    def __init__(self, scans: Scans, facts: Recording) -> None:
        self._scans, self._facts = scans, facts
        #: Its rows are the profile's launches.
        self.series = scans.series("launches", KEY, ["duration_ns"])
        self.identities = identities(key[:3] for key in self.series.counts)
        self.shown = {kernel.full_name: kernel.shown for kernel in self.identities}
        self._groupings: dict[Naming, Grouping] = {}

    @property
    def replayed(self) -> int:
        """The number of launches that were replayed for counters."""
        return sum(count for key, count in self.series.counts.items() if by_name(key).replayed)

    def grouping(self, naming: Naming = by_full_name) -> Grouping:
        if naming not in self._groupings:
            self._groupings[naming] = Grouping(self.series, "duration_ns", naming)
        return self._groupings[naming]

    @cached_property
    def samples(self) -> dict[Timing, Sample]:
        """Each kernel's sampled rows with their durations. All that have counters are kept."""
        return self.series.sample(by_full_name, self._facts.counters.launches)

    @cached_property
    def counted(self) -> dict[str, Array]:
        """The rows of the launches that have counters, by the kernel's full name."""
        if not (rows := self._facts.counters.launches).size:
            return {}
        query = f"""SELECT key, list(row) FROM {self.series.table} t
            JOIN counted ON t.rowid = counted.row GROUP BY key"""
        found: dict[str, list[int]] = {}
        for key, own in self._scans.database.rows(query, counted=pa.table({"row": rows})):
            found.setdefault(by_full_name(self.series.keys[key]).name, []).extend(own)
        return {name: np.sort(own) for name, own in found.items()}

    @cached_property
    def nested_ns(self) -> Counter[str]:
        """The time that each CPU kernel spends in the CPU kernels that it calls, by name.

        A call is a region too, so the region of a launch names the calls around it.
        """
        nested: Counter[str] = Counter()
        if not self.on_host:
            return nested
        pieces = self._scans.each(_host_calls, "launches")
        series = Series(self._scans.database, {"duration_ns": pa.int64()}, pieces)
        # For each path, the innermost CPU kernel in it.
        callers: dict[str, str | None] = {"": None}
        callers |= {f"{region}/{name}" if region else name: name for region, name in series.keys}
        for region, times in series.statistics("duration_ns", lambda key: key[0]).items():
            path = region
            while path not in callers:
                path = path.rpartition("/")[0]
            if caller := callers.setdefault(region, callers[path]):
                nested[caller] += times.total_ns or 0
        return nested

    def _own_ns(self, name: str, timing: Timing, times: Statistics) -> int | None:
        """Subtracts nested calls, but not below 0: those on other threads can outlast it."""
        if times.total_ns is None or timing.timer != "host":
            return times.total_ns
        return max(times.total_ns - self.nested_ns[name], 0)

    @cached_property
    def on_host(self) -> set[str]:
        """The names of the decorated functions that were timed on the host."""
        return {it.name for it in map(by_name, self.series.counts) if it.timer == "host"}

    def total_ns(self, on_host: bool) -> int:
        """Adds up the own times of the CPU's kernels, or of the GPU's."""
        grouping = self.grouping()
        timings = ((kernel.name, grouping.best(kernel.full_name)) for kernel in self.identities)
        return sum(
            self._own_ns(name, timing, grouping.statistics.get(timing, Statistics())) or 0
            for name, timing in timings
            if (timing.timer == "host") == on_host
        )

    def times(self, naming: Naming = by_full_name) -> list[KernelTimes]:
        """Lists GPU kernels, then CPU kernels, in nsys's order and each by its best timer."""
        best: dict[tuple[str, bool], KernelTimes] = {}
        found = self.grouping(naming).statistics
        for timing in sorted(found, key=Timing.rank):
            kernel = KernelTimes(
                **vars(found[timing]),
                **timing._asdict(),
                shown_name=self.shown.get(timing.name, timing.name),
                own_ns=self._own_ns(timing.name, timing, found[timing]),
            )
            best.setdefault((timing.name, timing.timer == "host"), kernel)
        return sorted(
            best.values(), key=lambda k: (k.timer == "host", -(k.own_ns or 0), k.count, k.name)
        )

    @cached_property
    def _declared(self) -> Series:
        return self._declared_in("launches", KEY)

    def _declared_in(self, table: str, key: Sequence[str]) -> Series:
        pieces = self._scans.each(functools.partial(_with_declared_work, table, key), table)
        return Series(self._scans.database, _DECLARED, pieces)

    def _describe(
        self, kernels: dict[str, Identity], grouping: Grouping, declared: Series, naming: Naming
    ) -> Iterator[KernelStatistics]:
        """Yields the statistics of the `kernels`, whose keys are names in the `grouping`."""
        is_call = naming is _by_call
        work = {column: declared.statistics(column, naming) for column in _DECLARED}
        for name, kernel in kernels.items():
            timing = grouping.best(name)
            times = grouping.statistics.get(timing, Statistics())
            members = self.namesakes[name] if naming is by_name else [kernel] * (not is_call)
            counted = [self.counted[it.full_name] for it in members if it.full_name in self.counted]
            yield KernelStatistics(
                **vars(times),
                name=kernel.shown,
                full_name=kernel.full_name or None,
                own_ns=times.total_ns if is_call else self._own_ns(kernel.name, timing, times),
                timer=timing.timer,
                launches=grouping.launches(name),
                replayed=timing.replayed,
                metrics=self._facts.counters.medians(np.concatenate(counted)) if counted else {},
                symbols=kernel.symbols,
                source=self._facts.sources.get(kernel.name),
                bytes=work["bytes"].get(timing, Statistics()).median_ns,
                flops=work["flops"].get(timing, Statistics()).median_ns,
            )

    @cached_property
    def statistics(self) -> dict[str, KernelStatistics]:
        """The statistics by the name shown: GPU kernels, then CPU ones, largest own time first."""
        kernels = {kernel.full_name: kernel for kernel in self.identities}
        found = self._describe(kernels, self.grouping(), self._declared, by_full_name)
        return {
            k.name: k for k in sorted(found, key=lambda k: (k.timer == "host", -(k.own_ns or 0)))
        }

    @cached_property
    def calls(self) -> dict[str, KernelStatistics]:
        """GPU time per call, for the decorated calls that are not one launch."""
        if not self._scans.rows("regions"):
            return {}
        pieces = self._scans.each(_call_times, "regions")
        series = Series(self._scans.database, {"gpu_ns": pa.int64()}, pieces)
        grouping = Grouping(series, "gpu_ns", _by_call)
        calls = {name: Identity(name, name, name, ()) for name in grouping.timings}
        declared = self._declared_in("regions", _CALL_KEY)
        return {call.name: call for call in self._describe(calls, grouping, declared, _by_call)}

    @cached_property
    def namesakes(self) -> dict[str, list[Identity]]:
        """The kernels of each name that records have, in the order of `statistics`."""
        by_shown = {kernel.shown: kernel for kernel in self.identities}
        found: dict[str, list[Identity]] = {}
        for shown in self.statistics:
            found.setdefault(by_shown[shown].name, []).append(by_shown[shown])
        return found

    @cached_property
    def _together(self) -> dict[str, KernelStatistics]:
        kernels = {
            name: Identity(name, name, "", tuple({s: None for it in same for s in it.symbols}))
            for name, same in self.namesakes.items()
            if len(same) > 1
        }
        found = self._describe(kernels, self.grouping(by_name), self._declared, by_name)
        return {kernel.name: kernel for kernel in found}

    def find(self, name: str) -> KernelStatistics | None:
        """Looks up a shown or a full name. A shared short name gives its kernels together."""
        if len(self.namesakes.get(name, ())) > 1:
            return self._together[name]
        found = (k.shown for k in self.identities if name in (k.name, k.full_name))
        return self.statistics.get(name) or self.statistics.get(next(found, name))


def _call_times(part: Part, database: Database) -> Iterator[Piece]:
    pieces = tables.own_regions([*_CALL_KEY, "gpu_ns"], part, database)
    return (keyed(piece, *_CALL_KEY) for piece in pieces)


def _host_calls(part: Part, database: Database) -> Iterator[Piece]:
    for piece in part.pieces("launches", ["region", "name", "timer", "duration_ns"]):
        yield keyed(piece.filter(columns.is_in(piece["timer"], ["host"])), "region", "name")


def _with_declared_work(
    table: str, key: Sequence[str], part: Part, database: Database
) -> Iterator[Piece]:
    pieces = part.pieces(table, list(_DECLARED))
    if any(column.null_count < len(column) for piece in pieces for column in piece.columns):
        for piece in part.pieces(table, [*key, *_DECLARED]):
            yield keyed(piece.filter(pc.coalesce(*(piece[c] for c in _DECLARED)).is_valid()), *key)
