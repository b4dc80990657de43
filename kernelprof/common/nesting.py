"""Which interval of time lies in which."""

import numpy as np

from kernelprof.common import columns
from kernelprof.common.columns import Array


def innermost_around(starts: Array, ends: Array, threads: Array, holders: int) -> Array:
    """For each interval, the innermost other that holds it on its thread, or -1.

    Only the first `holders` intervals can hold another. Of two that are equal, the first does.
    """
    found = np.full(len(starts), -1)
    for rows in columns.runs(threads):
        rows = rows[np.lexsort((-ends[rows], starts[rows]))]
        around, stack = [], [(-1, np.inf)]
        for row, end in zip(rows.tolist(), ends[rows].tolist(), strict=True):
            while stack[-1][1] < end:
                stack.pop()
            around.append(stack[-1][0])
            if row < holders:
                stack.append((row, end))
        found[rows] = around
    return found
