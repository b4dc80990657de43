"""Picks from a recording the launches that the rules look at, with every value that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from kernelprof.analysis.identity import Identity, identities, matching
from kernelprof.common.columns import Array, read, read_shapes
from kernelprof.hardware import derived
from kernelprof.hardware import launch_metrics as occupancy
from kernelprof.hardware.metric_names import DURATION, is_counter
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.recording import TIMERS, Recording
from kernelprof.model.timings import Timings
from kernelprof.rules.sample import Kernel, Sample

#: Two launches whose times differ by more than this did different work.
SAME_WORK_RATIO = 1.5
#: A launch's counters stand for the launches within this factor of its time.
SIMILAR_RATIO = 4
#: If the other launches take this share of a kernel's time, one of them is looked at too.
NOTABLE_SHARE = 0.2

_ATTRIBUTES = ("device", "registers_per_thread", "shared_bytes", "active_blocks_per_sm")

# Older versions of Nsight Compute give Ada's tensor pipe the name that it has on other chips.
_ADA_TENSOR = "sm__pipe_tensor_cycles_active_v2"


@dataclass
class Gaps:
    """Names of kernels, by what they lack."""

    counters: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    some_counters: list[str] = field(default_factory=list)
    follow_up: list[str] = field(default_factory=list)
    same_work: list[str] = field(default_factory=list)


def _nearest(times: Array, chosen: Array) -> Array:
    """For each launch, which of the `chosen` took about as long; -1 if none did."""
    if not chosen.size:
        return np.full(len(times), -1)
    scale = np.log(np.maximum(times, 1))
    order = np.argsort(scale[chosen], kind="stable")
    known = scale[chosen][order]
    place = np.searchsorted((known[1:] + known[:-1]) / 2, scale)
    nearest = np.where(abs(known[place] - scale) <= np.log(SIMILAR_RATIO), order[place], -1)
    nearest[chosen] = np.arange(len(chosen))
    return nearest


def _median_by_time(times: Array, weights: Array) -> int:
    """Which launch is typical of the time spent, so that many trivial ones do not count."""
    order = np.argsort(times, kind="stable")
    spent = weights[order].cumsum()
    return int(order[np.searchsorted(spent, spent[-1] / 2)])


class Subjects:
    def __init__(self, recording: Recording, wanted: Sequence[str]) -> None:
        """`wanted` are the metrics that some rule can use."""
        self.gaps = Gaps()
        self._recording = recording
        launches, counters = recording.launches, recording.counters
        self._timings = Timings(launches, "duration_ns")
        self._devices = {device.index: device for device in recording.devices}
        extents = [read_shapes(launches[name]) for name in ("grid", "block")]
        attributes = [read(launches[name]) for name in _ATTRIBUTES]
        self._shapes = np.nan_to_num(np.column_stack([*extents, *attributes]), nan=-1).astype(
            np.int64
        )

        column_of = {name: column for column, name in enumerate(counters.names)}
        spelt = derived.find(wanted, column_of)
        for name in wanted:
            older = name.replace("_v2", "")
            if name.startswith(_ADA_TENSOR) and older in column_of:
                spelt.setdefault(name, older)
        self._names = list(spelt)
        self._values = counters.values.take([column_of[name] for name in spelt.values()], axis=1)
        self._is_measured = derived.is_measured(self._values)
        self._value_row = np.full(len(launches), -1)
        self._value_row[counters.launches] = np.arange(len(counters.launches))
        self._failed = self._failures()
        self._has_counters = (self._value_row >= 0) & ~self._failed
        self._has_counters[[row for row in counters.follow_ups.values() if row is not None]] = False

    def _failures(self) -> Array:
        """The launches that were replayed for counters of which none has a value."""
        counters, timings = self._recording.counters, self._timings
        counted = np.array(list(map(is_counter, counters.names)), bool)
        if not counted.any():  # our own replays are for nothing else
            ours = timings.timer == TIMERS.index("cupti")
            return np.asarray(timings.replayed & ours & np.isnan(timings.durations))
        failed = timings.replayed.copy()
        failed[counters.launches] &= np.isnan(counters.values).all(axis=1, where=counted)
        return np.asarray(failed)

    def kernels(self, globs: Sequence[str], language: Language | None) -> Iterator[Kernel]:
        """The GPU kernels that match any of `globs`, if there are any."""
        on_gpu = [
            kernel._replace(rows=launched)
            for kernel in identities(self._recording.launches)
            if (launched := kernel.rows[~self._timings.on_host[kernel.rows]]).size
        ]
        for kernel in matching(on_gpu, globs):
            known = self._recording.languages.get(kernel.name)
            known = known or language_of_symbol((*kernel.symbols, kernel.name)[0])
            yield self._kernel(kernel, language or known or "cuda")

    def _kernel(self, kernel: Identity, language: Language) -> Kernel:
        name, rows = kernel.shown, kernel.rows
        durations = self._timings.durations[rows]
        timed = ~np.isnan(durations)
        times = np.where(timed, durations, durations[timed].mean() if timed.any() else 0)
        total = float(times.sum())
        times = times if total else np.ones(len(rows))
        chosen = np.flatnonzero(self._has_counters[rows])
        if failed := bool(self._failed[rows].any()):
            self.gaps.failed.append(name)
        stands_for = _nearest(times, chosen)
        others = np.flatnonzero(stands_for < 0)
        if times[others].sum() >= NOTABLE_SHARE * times.sum():
            if not failed:
                (self.gaps.some_counters if chosen.size else self.gaps.counters).append(name)
            stands_for[others] = len(chosen)
            if failed and not chosen.size:
                others = others[self._failed[rows[others]]]
            chosen = np.append(chosen, others[_median_by_time(times[others], times[others])])
        weights = np.bincount(stands_for + 1, times, len(chosen) + 1)[1:] / times.sum()
        return Kernel(
            name,
            language,
            len(rows),
            total or None,
            [self._sample(name, row) for row in rows[chosen].tolist()],
            weights.tolist(),
            _median_by_time(times[chosen], weights),
            self._recording.compiled.get(kernel.full_name),
            kernel.full_name,
        )

    def _measured(self, row: int) -> dict[str, float]:
        if (own := self._value_row[row]) < 0:
            return {}
        cells = zip(self._names, self._values[own].tolist(), strict=True)
        return dict(compress(cells, self._is_measured[own].tobytes()))

    def _sample(self, name: str, row: int) -> Sample:
        metrics, duration = self._measured(row), float(self._timings.durations[row])
        if row in self._recording.counters.follow_ups:
            later = self._recording.counters.follow_ups[row]
            if later is None:
                self.gaps.follow_up.append(name)
            elif (
                duration / SAME_WORK_RATIO
                <= self._timings.durations[later]
                <= duration * SAME_WORK_RATIO
            ):
                metrics = self._measured(later) | metrics
            else:
                self.gaps.same_work.append(name)
        if duration > 0:
            metrics.setdefault(DURATION, duration)
        shape = self._shapes[row].tolist()
        device = self._devices.get(shape[6])
        resources = (None if value < 0 else value for value in shape[7:])
        occupancy.add_launch_values(
            metrics, device, tuple(shape[:3]), tuple(shape[3:6]), *resources
        )
        derived.complete(metrics)
        declared = None
        if device and device.memory_bandwidth and duration > 0 and self._timings.bytes[row] > 0:
            rate = float(self._timings.bytes[row]) / duration * 1e9
            declared = 100 * rate / device.memory_bandwidth
        capability = device.compute_capability if device else None
        return Sample(metrics, capability, row, declared, bool(self._failed[row]))
