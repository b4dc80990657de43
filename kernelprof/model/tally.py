"""Integers grouped by key, kept so that the tallies of many files merge exactly."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kernelprof.common.columns import NULL, Array, read_integers, read_texts

#: Values sorted at a time in a merge, unless one key has more.
_BATCH = 1 << 22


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


@dataclass(frozen=True, eq=False)
class Tally:
    """The `keys` ascend, and so do the `values` of each, which take four bytes if they can."""

    keys: list[Any]
    counts: Array
    values: Array
    #: Python's integers, which no number of files can overflow.
    totals: Array
    #: Each key's squared distances from its own mean.
    squares: Array

    @classmethod
    def of(cls, codes: Array, keys: Sequence[Hashable | None], values: Array) -> Self:
        """`codes` index `keys`, which may repeat. A code of -1, a None or a NULL is left out."""
        used = np.bincount(codes[values != NULL] + 1, minlength=len(keys) + 1)[1:].tolist()
        present: set[Any] = {key for key, count in zip(keys, used, strict=True) if count}
        distinct = sorted(present - {None})
        place = {key: index for index, key in enumerate(distinct)}
        codes = np.array([*(place.get(key, -1) for key in keys), -1], np.int32)[codes]
        if not (kept := (codes >= 0) & (values != NULL)).all():
            codes, values = codes[kept], values[kept]
        counts = np.bincount(codes, minlength=len(distinct))
        ordered = _sorted_within(codes, values)
        starts = counts.cumsum() - counts
        totals = np.add.reduceat(summable(ordered), starts).astype(object)
        distances = ordered - np.repeat(totals.astype(float) / counts, counts)
        squares = np.add.reduceat(np.square(distances, out=distances), starts)
        if ordered.min(initial=0) == 0 and ordered.max(initial=0) < 2**32:
            ordered = ordered.astype(np.uint32)
        return cls(distinct, counts, ordered, totals, squares)


def summable(values: Array) -> Array:
    """As Python's integers, if their sum could overflow."""
    reach = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(object) if reach * len(values) >= 2**63 else values


def tally_by(table: Any, key: str, value: str, rename: Callable[[str], str] = str) -> Tally:
    """A column of integers, by a column of texts."""
    codes, names = read_texts(table[key])
    return Tally.of(codes, list(map(rename, names)), read_integers(table[value]))


def _sorted_within(codes: Array, values: Array) -> Array:
    """By code, then by value."""
    low = int(values.min(initial=0))
    shift = (int(values.max(initial=0)) - low).bit_length()
    if shift + int(codes.max(initial=0)).bit_length() > 62:
        return np.asarray(values[np.lexsort((values, codes))], np.int64)
    packed = codes.astype(np.int64) << shift  # one sort of packed pairs is ten times faster
    packed += values
    packed -= low
    packed.sort()
    packed &= (1 << shift) - 1
    packed += low
    return packed


def merge(tallies: Sequence[Tally]) -> dict[Any, Statistics]:
    """The statistics of each key, in the order of the keys."""
    keys = sorted({key for tally in tallies for key in tally.keys})
    place = {key: index for index, key in enumerate(keys)}
    codes = [np.array([place[key] for key in tally.keys], np.int64) for tally in tallies]
    counts, totals = np.zeros(len(keys), np.int64), np.zeros(len(keys), object)
    squares = np.zeros(len(keys))
    for tally, code in zip(tallies, codes, strict=True):
        counts[code] += tally.counts
        totals[code] += tally.totals
    means = totals.astype(float) / counts
    for tally, code in zip(tallies, codes, strict=True):
        own_means = tally.totals.astype(float) / tally.counts
        squares[code] += tally.squares + tally.counts * (own_means - means[code]) ** 2
    deviations = np.sqrt(squares / np.maximum(counts - 1, 1))
    figures = zip(*(f.tolist() for f in (counts, totals, means, deviations)), strict=True)
    return {
        key: Statistics(count, total, least, median, mean, most, deviation)
        for key, (count, total, mean, deviation), (least, median, most) in zip(
            keys, figures, _order_statistics(tallies, codes, counts), strict=True
        )
    }


def _order_statistics(
    tallies: Sequence[Tally], codes: Sequence[Array], counts: Array
) -> Iterator[tuple[int, float, int]]:
    """The least, the median and the greatest of each key."""
    ends = counts.cumsum().tolist()
    offsets = [np.append(0, tally.counts.cumsum()) for tally in tallies]
    first = 0
    while first < len(counts):
        last = max(first + 1, bisect_left(ends, ends[first] - counts[first] + _BATCH))
        values, owners = [], []
        for tally, code, offset in zip(tallies, codes, offsets, strict=True):
            low, high = np.searchsorted(code, [first, last])
            if low < high:
                values.append(tally.values[offset[low] : offset[high]])
                owners.append((code[low:high] - first, tally.counts[low:high]))
        if len(values) == 1:
            ordered = values[0]
        elif last == first + 1:
            ordered = np.concatenate(values)
            ordered.sort()
        else:
            owner = np.concatenate([np.repeat(*pair) for pair in owners])
            ordered = _sorted_within(owner, np.concatenate(values))
        sizes = counts[first:last]
        starts = sizes.cumsum() - sizes
        middle = ordered[starts + (sizes - 1) // 2].astype(float) + ordered[starts + sizes // 2]
        extremes = ordered[starts].tolist(), ordered[starts + sizes - 1].tolist()
        yield from zip(extremes[0], (middle / 2).tolist(), extremes[1], strict=True)
        first = last
