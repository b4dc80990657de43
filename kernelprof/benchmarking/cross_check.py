"""Checks CUPTI's times against events where tracing itself may slow a kernel.

CUPTI adds a little to every block, which NVIDIA's manual says is much for short kernels of many
blocks. Events add a little to every call. Neither reads too low, so the lower is the nearer.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kernelprof.benchmarking.case import Case, Reading, Timer
from kernelprof.common.columns import read_integers

#: A kernel is crowded if each multiprocessor gets this many blocks, and a new one this often.
_LEAST_BLOCKS, _MOST_NS_PER_BLOCK = 4, 2000
_SAMPLES = 7
#: Less than this is not worth the split by kernel, which events cannot give.
_LEAST_SLOWDOWN = 1.03


def _is_crowded(launches: pa.Table, multiprocessors: int) -> bool:
    durations, grids = read_integers(launches["duration_ns"]), launches["grid"].to_pylist()
    blocks = np.array([math.prod(grid or [0]) for grid in grids]) / multiprocessors
    return bool(((blocks >= _LEAST_BLOCKS) & (durations < blocks * _MOST_NS_PER_BLOCK)).any())


def _streams(reading: Reading) -> set[tuple[int, int]]:
    tables = (table for table in (reading.launches, reading.copies) if table is not None)
    return {
        place
        for table in tables
        for place in zip(table["context"].to_pylist(), table["stream"].to_pylist(), strict=True)
    }


def is_worth_checking(traced: Mapping[Case, Reading], multiprocessors: int | None) -> bool:
    """Events follow one stream, and all the cases must have one timer to be compared."""
    readings = traced.values()
    return all(len(_streams(reading)) == 1 for reading in readings) and any(
        _is_crowded(reading.launches, multiprocessors or 1)
        for reading in readings
        if reading.launches is not None
    )


def slowdown(traced: Mapping[Case, Reading], events: Timer) -> float | None:
    """The most that tracing slowed a case by, if it matters and events can time them all."""
    ratios = []
    for case, reading in traced.items():
        trial = replace(case, rounds=[], host_ns=[], notices=[])
        while len(trial.rounds) < _SAMPLES and not trial.notices:
            trial.host_ns.append(events.sample(trial))
            trial.rounds.append(0)
        times, with_cupti = events.read([trial])[0].samples_ns, reading.samples_ns
        if trial.notices or np.isnan(times).any() or np.isnan(with_cupti).all():
            return None
        ratios.append(float(np.nanmedian(with_cupti) / np.median(times)))
    return max(ratios) if max(ratios) > _LEAST_SLOWDOWN else None
