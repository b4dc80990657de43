"""Sets intervals side by side, so that none hides another."""

import heapq

import numpy as np

from kernelprof.common.columns import Array


def lanes_of(starts: Array, ends: Array) -> Array:
    """Gives each interval the lowest lane in which it overlaps no other."""
    order = np.argsort(starts, kind="stable")
    lanes = np.zeros(len(starts), np.int64)
    if (starts[order][1:] >= ends[order][:-1]).all():
        return lanes
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for row, start, end in zip(
        order.tolist(), starts[order].tolist(), ends[order].tolist(), strict=True
    ):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        lanes[row] = lane = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, lane))
    return lanes
