"""Where the GPUs' time went: to kernels, to copies, or to nothing."""

from typing import NamedTuple

import numpy as np

from kernelprof.analysis.timeline import timelines
from kernelprof.common.columns import Array
from kernelprof.model.recording import Recording


class Breakdown(NamedTuple):
    """Summed over `timelines`, each of one process on one GPU, from its first work to its last.

    No moment counts twice: a copy counts only while no kernel runs.
    """

    kernels_ns: int
    copies_ns: int
    idle_ns: int
    timelines: int

    @property
    def total_ns(self) -> int:
        return self.kernels_ns + self.copies_ns + self.idle_ns


def _covered(start: Array, end: Array) -> int:
    """The time in which any of them runs; `start` ascends."""
    free = np.append(start[:1], np.maximum.accumulate(end)[:-1])
    return int(np.maximum(end - np.maximum(start, free), 0).sum())


def breakdown(recording: Recording) -> Breakdown:
    kernels = busy = span = count = 0
    for timeline in timelines(recording):
        kernels += _covered(timeline.start[timeline.is_kernel], timeline.end[timeline.is_kernel])
        busy += _covered(timeline.start, timeline.end)
        span += timeline.span_ns
        count += 1
    return Breakdown(kernels, busy - kernels, span - busy, count)
