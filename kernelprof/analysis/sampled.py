"""Chooses the launches that stand for each kernel: those with counters, and a typical other one."""

from typing import NamedTuple

import numpy as np

from kernelprof.analysis.identity import Identity
from kernelprof.analysis.kernels import Kernels, Timing
from kernelprof.common.columns import NULL, Array
from kernelprof.hardware.metric_names import is_counter
from kernelprof.model.counters import CounterTable
from kernelprof.model.statistics import Statistics

#: A launch's counters stand for the launches within this factor of its time.
SIMILAR_RATIO = 4
#: If the other launches take this share of a kernel's time, one of them is looked at too.
NOTABLE_SHARE = 0.2


class Choice(NamedTuple):
    kernel: Identity
    launches: int
    #: A launch with no time counts as a mean one.
    total_ns: float | None
    rows: list[int]
    #: The share of the kernel's time that each row stands for.
    weights: list[float]
    #: Indexes the row that is typical of the kernel's time.
    typical: int
    #: The rows that were replayed for counters of which none has a value.
    failed: set[int]
    #: Whether the last row is there for want of counters on launches like it.
    lacks_counters: bool


def _nearest(times: Array, chosen: Array) -> Array:
    """Finds for each launch which of the `chosen` took about as long, or -1 if none did."""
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
    """Finds the launch at the median of the time spent, so that trivial ones do not count."""
    order = np.argsort(times, kind="stable")
    spent = weights[order].cumsum()
    return int(order[np.searchsorted(spent, spent[-1] / 2)])


def choose_launches(kernels: Kernels, counters: CounterTable) -> list[Choice]:
    """Chooses the launches that stand for each GPU kernel."""
    counted = np.array(list(map(is_counter, counters.names)), bool)
    valued = counters.launches[~np.isnan(counters.values).all(axis=1, where=counted)]
    follow_ups = [row for row in counters.follow_ups.values() if row is not None]
    leading = np.setdiff1d(counters.launches, follow_ups)
    choices = []
    for kernel in kernels.identities:
        timings = [it for it in kernels.grouping().timings[kernel.full_name] if it.timer != "host"]
        if timings:
            choices.append(
                _choose(kernels, kernel, timings, leading, valued if counted.any() else None)
            )
    return choices


def _is_among(rows: Array, ascending: Array) -> Array:
    return np.asarray(np.append(ascending, -1)[ascending.searchsorted(rows)] == rows)


def _launches(kernels: Kernels, timing: Timing, valued: Array | None) -> tuple[Array, ...]:
    """Returns rows, their durations, how many launches each stands for, and failed replays."""
    fraction, sample = kernels.samples[timing]
    rows, durations = sample["row"], sample["duration_ns"]
    if valued is None:  # our own replays are for nothing else
        has_failed = (durations == NULL) & (timing.timer == "cupti")
    else:
        has_failed = ~_is_among(rows, valued)
    return rows, durations, np.full(len(rows), 1 / fraction), has_failed & timing.replayed


def _choose(
    kernels: Kernels, kernel: Identity, timings: list[Timing], leading: Array, valued: Array | None
) -> Choice:
    """`leading` rows have counters and follow up on no other; `valued` ones have a real count."""
    joined = list(
        map(np.concatenate, zip(*(_launches(kernels, it, valued) for it in timings), strict=True))
    )
    order = np.argsort(joined[0], kind="stable")
    rows, durations, counts, failed = (column[order] for column in joined)
    grouping = kernels.grouping()
    launches = sum(grouping.counts[timing] for timing in timings)
    timed = [grouping.statistics.get(timing, Statistics()) for timing in timings]
    total, count = sum(it.total_ns or 0 for it in timed), sum(it.count for it in timed)
    mean = total / max(count, 1)
    times = np.where(durations == NULL, mean, durations) if total else np.ones(len(rows))
    spent = times * counts
    chosen = np.flatnonzero(_is_among(rows, leading) & ~failed)
    stands_for = _nearest(times, chosen)
    others = np.flatnonzero(stands_for < 0)
    if lacks_counters := bool(spent[others].sum() >= NOTABLE_SHARE * spent.sum()):
        stands_for[others] = len(chosen)
        if failed.any() and not chosen.size:
            others = others[failed[others]]
        chosen = np.append(chosen, others[_median_by_time(times[others], spent[others])])
    weights = np.bincount(stands_for + 1, spent, len(chosen) + 1)[1:] / spent.sum()
    return Choice(
        kernel,
        launches,
        total + mean * (launches - count) or None,
        rows[chosen].tolist(),
        weights.tolist(),
        _median_by_time(times[chosen], weights),
        set(rows[failed].tolist()),
        lacks_counters,
    )
