"""How a series of times is spread, and how it moves, in a size that does not grow with it."""

from typing import Any, NamedTuple

import numpy as np

from kernelprof.common.columns import Array

_MOST_BINS, _MOST_STRETCHES = 40, 150
#: Times that span more than this factor get bins of equal ratio.
_WIDE = 20
#: With fewer, the first fifth and the last say nothing.
_LEAST_FOR_A_TREND = 25


class Histogram(NamedTuple):
    edges: list[float]
    counts: list[int]
    logarithmic: bool


class Drift(NamedTuple):
    """Stretches of consecutive times: the place of the first and last of each, from 1."""

    first: list[int]
    last: list[int]
    low: list[float]
    median: list[float]
    high: list[float]


def histogram(times: Array) -> Histogram:
    low, high = float(times.min()), float(times.max())
    bins = int(np.clip(2 * np.sqrt(len(times)), 8, _MOST_BINS))
    edges: Array
    if logarithmic := high > _WIDE * low > 0:
        edges = np.geomspace(low, high, bins + 1)
    else:
        # A timer ticks. Bins that held different numbers of ticks would show a comb.
        tick = int(np.gcd.reduce(np.rint(times - low).astype(np.int64))) or 1
        width = tick * int((high - low) / tick // bins + 1)
        edges = low - tick / 2 + width * np.arange(int((high - low + tick / 2) // width) + 2)
    return Histogram(edges.tolist(), np.histogram(times, edges)[0].tolist(), logarithmic)


def drift(times: Array) -> Drift:
    length = -(-len(times) // _MOST_STRETCHES)
    first = np.arange(0, len(times), length)
    counts = np.minimum(length, len(times) - first)
    padded = np.append(times, np.full(-len(times) % length, np.inf))
    ordered, row = np.sort(padded.reshape(-1, length)), np.arange(len(first))
    middle = (ordered[row, (counts - 1) // 2] + ordered[row, counts // 2]) / 2
    columns = first + 1, first + counts, ordered[:, 0], middle, ordered[row, counts - 1]
    return Drift(*(column.tolist() for column in columns))


def trend(times: Array) -> float | None:
    """Divides the median of the last fifth of the times by that of the first fifth."""
    if len(times) < _LEAST_FOR_A_TREND:
        return None
    early, late = np.median(times[: len(times) // 5]), np.median(times[-(len(times) // 5) :])
    return float(late / early) if early else None


def spread(times: Array, median_ns: float | None, fraction: float = 1) -> dict[str, Any] | None:
    """Describes a `fraction` of the times that have that median, unless they are all equal."""
    if not len(times) or times.min() == times.max():
        return None
    return {
        "histogram": histogram(times)._asdict(),
        "drift": drift(times)._asdict(),
        "median": median_ns,
        "trend": trend(times),
        **({"sampled": len(times)} if fraction < 1 else {}),
    }
