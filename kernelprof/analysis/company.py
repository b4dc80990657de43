"""Finds what some launches ran with: the kernels beside them, and the graph that they are of."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from kernelprof.analysis.database import Database
from kernelprof.analysis.scans import Scans
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Part

#: What must be known of each launch that is asked about.
COLUMNS = ("start_ns", "duration_ns", "device", "pid", "correlation", "graph_node")


class Company(NamedTuple):
    #: Other kernels of its process ran on its GPU for most of its time.
    is_overlapped: bool = False
    in_graph: bool = False


def company(scans: Scans, records: Mapping[int, Mapping[str, Any]]) -> dict[int, Company]:
    """`records` are by row number. Those with no place in time are left out."""
    timed = {
        row: [NULL if record[name] is None else record[name] for name in COLUMNS]
        for row, record in sorted(records.items())
        if record["start_ns"] is not None and record["duration_ns"]
    }
    rows, chosen = np.array(list(timed), np.int64), np.array(list(timed.values()), np.int64)
    parts = scans.first_launches.searchsorted(rows, "right") - 1
    tasks = [
        (part, functools.partial(_in_part, chosen[parts == part].T))
        for part in np.unique(parts).tolist()
    ]
    return dict(zip(timed, scans.run(tasks), strict=True))


def _in_part(chosen: Array, part: Part, database: Database) -> Iterator[Company]:
    start, duration, device, pid, call, node = chosen
    end, order = start + duration, np.argsort(start)
    latest_end = np.append(NULL, np.maximum.accumulate(end[order]))
    covered, same_call = np.zeros(len(start)), np.zeros(len(start), int)
    for piece in part.pieces("launches", COLUMNS[:-1]):
        starts, durations, devices, pids, calls = (read_integers(it) for it in piece.columns)
        ends = starts + np.maximum(durations, 0)
        # Few launches touch any of the chosen ones, so those are picked out first.
        touches = latest_end[start[order].searchsorted(ends)] > starts
        near = np.flatnonzero((starts != NULL) & (touches | np.isin(calls, call[call != NULL])))
        starts, ends, devices, pids, calls = (
            it[near] for it in (starts, ends, devices, pids, calls)
        )
        for index in range(len(start)) if near.size else ():
            own = pids == pid[index]
            overlaps = np.minimum(ends, end[index]) - np.maximum(starts, start[index])
            covered[index] += overlaps[own & (devices == device[index])].clip(0).sum()
            same_call[index] += np.count_nonzero(own & (calls == call[index]))
    # PyTorch's traces tell a graph's nodes only by the call that they share.
    in_graph = (node != NULL) | ((call != NULL) & (same_call > 1))
    yield from map(Company, (covered - duration > duration / 2).tolist(), in_graph.tolist())
