"""API calls that gave the GPU work of which a recording has no record."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.common.units import counted
from kernelprof.formats.parts import rows_by_place
from kernelprof.model.recording import INCOMPLETE, PLACE, Part, Recording

_WORK = ("launches", "copies")
_LAUNCH, _GRAPH, _COPY = range(3)
_CALLS = (
    re.compile(r"Launch(Cooperative)?Kernel|LaunchGrid|^cudaLaunch(_|$)"),
    re.compile("GraphLaunch"),
    re.compile("^(cuda|cu|hip)Mem(cpy|set)"),
)
_BEGINS_CAPTURE, _ENDS_CAPTURE = re.compile("StreamBeginCapture"), re.compile("StreamEndCapture")


class Unrecorded(NamedTuple):
    launches: int = 0
    graphs: int = 0
    copies: int = 0
    #: When the earliest of them was called, if that is known.
    first_ns: int | None = None

    def __bool__(self) -> bool:
        return any(self[:3])


def unrecorded(part: Part) -> Unrecorded:
    """A copy of no bytes has no record either, so copies alone count only if no work has one."""
    api = part.table("api", ["name", "correlation"])
    kinds = np.full(len(api), -1, np.int8)
    for kind, pattern in enumerate(_CALLS):
        kinds[columns.where(api["name"], pattern.search)] = kind
    ids = read_integers(api["correlation"])
    kinds[ids == NULL] = -1
    if not (kinds >= 0).any():
        return Unrecorded()
    recorded = np.concatenate([read_integers(part.table(t, ["correlation"])[0]) for t in _WORK])
    if _covers(recorded[recorded != NULL], ids[kinds >= 0]):
        return Unrecorded()
    api = part.table("api", ["name", "start_ns", "duration_ns", "thread", "result", *PLACE])
    work = pa.concat_tables([part.table(name, ["graph_node", *PLACE]) for name in _WORK])
    work_at, missing = rows_by_place(work), np.zeros(len(api), bool)
    is_node = read_integers(work["graph_node"]) != NULL
    for place, rows in rows_by_place(api).items():
        own = work_at.get(place, rows[:0])
        lacks = (kinds[rows] >= 0) & ~np.isin(ids[rows], recorded[own])
        # CUPTI can give a graph's nodes the wrong id.
        if (is_node[own] & ~np.isin(recorded[own], ids[rows][kinds[rows] == _GRAPH])).any():
            lacks &= kinds[rows] != _GRAPH
        missing[rows] = _unexplained(api.take(columns.numbers(rows)), kinds[rows] >= 0, lacks)
    launches, graphs, copies = np.bincount(kinds[missing], minlength=len(_CALLS)).tolist()
    if len(recorded) and not (launches or graphs):
        return Unrecorded()
    starts = read_integers(api["start_ns"])[missing]
    starts = starts[starts != NULL]
    return Unrecorded(launches, graphs, copies, int(starts.min()) if starts.size else None)


def _covers(recorded: Array, called: Array) -> bool:
    """Whether each id has as many records as calls, which spares reading whose they are."""
    distinct, codes = columns.factorize(np.concatenate([recorded, called]))
    signs = np.repeat([1, -1], [len(recorded), len(called)])
    return bool(np.bincount(codes, signs, len(distinct)).min() >= 0)


def _unexplained(api: pa.Table, submits: Array, lacks: Array) -> Array:
    """Of one process's calls that lack a record, those that should have one."""
    start, duration, thread, result = (
        read_integers(api[name]) for name in ("start_ns", "duration_ns", "thread", "result")
    )
    order = np.argsort(start, kind="stable")
    begins, ends = (columns.where(api["name"], p.search) for p in (_BEGINS_CAPTURE, _ENDS_CAPTURE))
    captures = (begins.astype(np.int64) - ends)[order].cumsum()
    excused = (result != 0) & (result != NULL)
    excused[order] |= captures > min(0, captures.min())  # one may have begun before the records
    # A runtime call and the driver call inside it make one piece of work.
    calls = np.flatnonzero(submits & (duration != NULL))
    calls = calls[np.lexsort((start[calls], thread[calls]))]
    outer, inner = calls[:-1], calls[1:]
    nested = (thread[outer] == thread[inner]) & (start[inner] > start[outer])
    nested &= start[inner] + duration[inner] < start[outer] + duration[outer]
    excused[inner[nested]] = True
    excused[outer[nested & ~lacks[inner]]] = True
    return np.asarray(lacks & ~excused)


def with_unrecorded(facts: Recording, part: Part) -> Recording:
    """The part's facts, incomplete if it lacks such work. One reason for that is enough."""
    if not facts.complete or not (lacking := unrecorded(part)):
        return facts
    words = (("launch", "launches"), ("graph launch", "graph launches"), ("copy", "copies"))
    what = [counted(count, *it) for count, it in zip(lacking[:3], words, strict=True) if count]
    place, *others = rows_by_place(part.table("api", list(PLACE)))
    where = "" if others or place.pid is None else f" in {place}"
    verb = "has" if sum(lacking[:3]) == 1 else "have"
    warning = (
        f"{INCOMPLETE}{' and '.join(what)} {verb} no GPU record{where}, so counts and totals are "
        "too low. The recording may have ended before they ran, or the GPU was not traced."
    )
    return replace(facts, complete=False, warnings=(warning, *facts.warnings))
