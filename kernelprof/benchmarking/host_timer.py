"""Times calls on the CPU's clock."""

import itertools
from time import perf_counter_ns

import numpy as np

from kernelprof.benchmarking.case import Case, Reading

#: A shorter call is repeated within a sample, so that reading the clock does not count.
_LEAST_SAMPLE_NS = 5000


class HostTimer:
    name = "host"

    def __init__(self) -> None:
        self._repeats: dict[Case, int] = {}

    def sample(self, case: Case) -> float:
        case.prepare()
        call, clock = case.call, perf_counter_ns
        repeats = self._repeats.get(case, 1)
        calls = itertools.repeat(None, repeats)
        began = clock()
        for _ in calls:
            call()
        took = clock() - began
        if took < _LEAST_SAMPLE_NS and not case.setup and not case.rounds:
            self._repeats[case] = 2 * repeats
        return took / repeats

    def read(self, cases: list[Case]) -> list[Reading]:
        return [Reading(np.array(case.host_ns)) for case in cases]
