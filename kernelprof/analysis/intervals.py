"""Intervals for timings, which drift and are correlated.

Everything is worked out on logarithms, from the medians of a few consecutive batches of samples:
those are far closer to independent than the samples are. docs/benchmarking.md gives the method.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from kernelprof.common.columns import Array, runs

CONFIDENCE = 0.99
BATCHES = 12
#: Of logarithms: launches that vary by more may be of several sizes, rather than noisy.
_MIXED_DEVIATION = 0.1
_GPU_TICK_NS = 32
#: CUDA states half a microsecond for events. A host sample is thousands of its clock's ticks.
_TICKS_NS = {"event": 500, "host": 0}

Centre = Callable[[Array], Any]


class Estimate(NamedTuple):
    """A value, and the logarithm of the factor by which it may be off; None if unknown."""

    value: float
    reach: float | None

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.reach is None:
            return None
        factor = math.exp(min(self.reach, 100))
        return self.value / factor, self.value * factor

    def widened(self, reach: float) -> "Estimate":
        return self if self.reach is None else Estimate(self.value, math.hypot(self.reach, reach))


def tick_share(timer: str, samples: Array) -> float:
    """However many samples agree, they may all be off by a tick of their timer."""
    is_rounded = timer == "pytorch" and not (samples % 1000).any()  # as in older traces
    tick = 1000 if is_rounded else _TICKS_NS.get(timer, _GPU_TICK_NS)
    return tick / max(float(np.median(samples)), tick, 1)


def _log(values: Any) -> Any:
    return np.log(np.maximum(values, 1e-3))  # old traces have kernels of no duration


def _batches(values: Array, centre: Centre) -> Array:
    return np.array([centre(batch) for batch in np.array_split(values, min(BATCHES, len(values)))])


def reach_of(variance: float, freedom: float) -> float:
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)


def _variance_of_mean(batches: Array) -> float:
    """Estimates the variance of the batches' mean, allowing for their autocorrelation."""
    offsets = batches - batches.mean()
    if not (squares := float(offsets @ offsets)):
        return 0.0
    count = len(batches)
    follows = min(max(float(offsets[1:] @ offsets[:-1]) / squares, 0), 0.8)
    return squares / (count - 1) / count * min(count, (1 + follows) / (1 - follows))


def median(samples: Array) -> Estimate:
    """Estimates the median and its interval from this run alone."""
    if len(samples) < 2:
        return Estimate(float(samples[0]), None)
    batches = _log(_batches(samples, np.median))
    reach = reach_of(_variance_of_mean(batches), len(batches) - 1)
    return Estimate(float(np.median(samples)), reach)


def level_variance(samples: Array, centre: Centre = np.median) -> float:
    """How far another run may lie from this one, as a variance of logarithms.

    Noise averages out over the batches, but drift does not: the next run may sit wherever a batch
    did. Drift is what the batches have beyond those of the shuffled samples.
    """
    batches = _log(_batches(samples, centre))
    spread = float(batches.var(ddof=1))
    shuffler = np.random.default_rng(0)
    noise = np.mean(
        [_log(_batches(shuffler.permutation(samples), centre)).var(ddof=1) for _ in range(3)]
    )
    drift = max(0.0, spread - float(noise)) if len(samples) > BATCHES else 0.0
    return max(_variance_of_mean(batches), (spread - drift) / len(batches) + drift)


def is_mixed(samples: Array) -> bool:
    return float(_log(samples).std()) > _MIXED_DEVIATION


def _is_same_work(before: Array, after: Array) -> bool:
    """Whether both run through the same sizes in the same order, as two runs of a program do."""
    if len(before) != len(after) or not (is_mixed(before) and is_mixed(after)):
        return False
    first, second = _log(before), _log(after)
    return bool((second - first).var() < min(first.var(), second.var()) / 4)


def quotient(after: float, before: float) -> float:
    return math.exp(_log(after) - _log(before))


def separate_ratio(before: Array, after: Array, centre: Centre = np.median) -> Estimate:
    """Estimates the ratio of two runs that were taken at different times."""
    ratio = quotient(centre(after), centre(before))
    if min(len(before), len(after)) < 2:
        return Estimate(ratio, None)
    if np.array_equal(before, after):
        return Estimate(1.0, 0.0)
    if _is_same_work(before, after):
        batches = _log(_batches(after, centre)) - _log(_batches(before, centre))
        return Estimate(ratio, reach_of(float(batches.var(ddof=1)), len(batches) - 1))
    variances = [level_variance(side, centre) for side in (before, after)]
    if not (total := sum(variances)):
        return Estimate(ratio, 0.0)
    # Welch's degrees of freedom.
    counts = [min(BATCHES, len(side)) for side in (before, after)]
    freedom = total**2 / sum(v**2 / (n - 1) for v, n in zip(variances, counts, strict=True))
    return Estimate(ratio, reach_of(total, freedom))


def interleaved_ratio(
    before: Array, rounds_before: Array, after: Array, rounds_after: Array
) -> Estimate:
    """Estimates the ratio of two sides that took turns, so that drift cancels in each round."""
    shared = np.intersect1d(rounds_before, rounds_after)
    if len(shared) < 2:
        return separate_ratio(before, after)
    first, second = (
        round_medians(_log(values), rounds, shared)
        for values, rounds in ((before, rounds_before), (after, rounds_after))
    )
    batches = _batches(second - first, middle_mean)
    reach = reach_of(_variance_of_mean(batches), len(batches) - 1)
    return Estimate(math.exp(middle_mean(second - first)), reach)


def middle_mean(values: Array) -> float:
    """Averages the middle half. Unlike a median, it does not jump between a timer's ticks."""
    return float(np.sort(values)[len(values) // 4 : len(values) - len(values) // 4].mean())


def round_medians(values: Array, rounds: Array, wanted: Array) -> Array:
    kept = np.isin(rounds, wanted)
    values, rounds = values[kept], rounds[kept]
    ordered = values[np.lexsort((values, rounds))]
    sizes = np.array([len(rows) for rows in runs(rounds)])
    starts = sizes.cumsum() - sizes
    return np.asarray((ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2)
