"""Adds up a profile's GPU work, and the host's waits for it, by the site that asked."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis import tables
from kernelprof.analysis.correlations import WORK
from kernelprof.analysis.database import Database
from kernelprof.analysis.kernels import Timing
from kernelprof.analysis.origins import Found, Origins
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.timeline import WAITS
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Part, Place, rows_by_place
from kernelprof.hardware.operator_work import elements
from kernelprof.model.device import Device
from kernelprof.model.library import library_kernel
from kernelprof.model.operator import operator_of_kernel
from kernelprof.model.recording import PLACE
from kernelprof.model.site import Site, region_pattern

_REPLAY = re.compile("GraphLaunch")
_OF_WORK = ("duration_ns", "correlation", "graph_node", "caller", "library", "region", "device")
_COLUMNS = {
    "launches": (*_OF_WORK, *PLACE, "name", "full_name", "timer", "replayed", "stream", "grid"),
    "copies": (*_OF_WORK, *PLACE, "kind", "bytes", "source_memory", "target_memory"),
}


class Work(NamedTuple):
    """One kernel, or one kind of copy, as asked for from one site."""

    site: Site
    #: The kernel's full name, or the kind of copy.
    name: str
    is_kernel: bool
    device: Device | None
    #: It ran in a graph whose capture is not on record, so `site` is that of the replay.
    is_replay: bool
    #: It has no time that counts, as it was not timed or was replayed for counters.
    is_left_out: bool


@dataclass
class Amounts:
    count: int = 0
    gpu_ns: int = 0
    #: That copies and memsets moved.
    bytes: int = 0
    #: The calls of the site's operator whose first work this was.
    calls: int = 0
    #: The time in runs of elementwise kernels of one size, but for the longest of each run.
    chained_ns: int = 0

    def add(self, other: "Amounts") -> None:
        for name, amount in vars(other).items():
            vars(self)[name] += amount


class Uses(NamedTuple):
    work: dict[Work, Amounts]
    #: The host's time in calls that wait for the GPU.
    waits: dict[Site, int]


def uses(scans: Scans, timings: Collection[Timing]) -> Uses:
    """Only the launches with one of those `timings` count, as in the kernels' statistics."""
    total = Uses(defaultdict(Amounts), defaultdict(int))
    tasks = [
        (part, functools.partial(_of_part, timings, scans.surveys[part].used_devices))
        for part in scans.having(*WORK)
    ]
    for found in scans.run(tasks):
        for work, amounts in found.work.items():
            total.work[work].add(amounts)
        for site, wait_ns in found.waits.items():
            total.waits[site] += wait_ns
    return total


def _of_part(
    timings: Collection[Timing], devices: list[Device], part: Part, database: Database
) -> Iterator[Uses]:
    with Origins(part, database) as origins:
        tally = _Tally(part, origins, timings, devices)
        for table in WORK:
            for piece in tables.pieces_of(table, _COLUMNS[table], part, database):
                tally.add_work(piece)
        wanted = ["name", "duration_ns", "correlation", *PLACE]
        for piece in part.pieces("api", wanted) if part.rows("origins") else ():
            tally.add_waits(piece)
    yield Uses(dict(tally.work), dict(tally.waits))


def _sums(codes: Array, values: Array) -> list[int]:
    sums = np.zeros(codes.max() + 1, np.int64)
    np.add.at(sums, codes, np.maximum(values, 0))
    return list(sums.tolist())


def _note(known: defaultdict[Place, list[Array]], table: pa.Table) -> None:
    for place, rows in rows_by_place(table).items():
        known[place].append(read_integers(table["correlation"])[rows])


def _is_noted(known: Mapping[Place, list[Array]], table: pa.Table) -> Array:
    """Marks the rows whose correlation is among those `known` of their process."""
    found = np.zeros(len(table), bool)
    for place, rows in rows_by_place(table).items() if known else ():
        if place in known:
            ids = read_integers(table["correlation"])[rows]
            found[rows] = np.isin(ids, np.concatenate(known[place])) & (ids != NULL)
    return found


class _Tally:
    def __init__(
        self, part: Part, origins: Origins, timings: Collection[Timing], devices: list[Device]
    ) -> None:
        self._origins, self._timings = origins, timings
        self._devices = {device.index: device for device in devices}
        self.work: defaultdict[Work, Amounts] = defaultdict(Amounts)
        self.waits: defaultdict[Site, int] = defaultdict(int)
        #: For each call of an operator, a number for the first of its work that was seen, or 0.
        self._first_work = np.zeros(part.rows("operators"), np.int32)
        self._rows_seen = 0
        self._blocking: defaultdict[Place, list[Array]] = defaultdict(list)
        self._replays: defaultdict[Place, list[Array]] = defaultdict(list)
        for calls in part.pieces("api", ["name", "correlation", *PLACE]):
            _note(self._replays, calls.filter(columns.where(calls["name"], _REPLAY.search)))

    def add_work(self, piece: pa.Table) -> None:
        if is_kernel := "timer" in piece.column_names:
            piece = piece.filter(~columns.is_in(piece["timer"], ["host"]))
        else:
            self._note_blocking(piece)
        if not len(piece):
            return
        found, durations = self._origins.find(piece), read_integers(piece["duration_ns"])
        regions, paths = columns.read_texts(piece["region"])
        what = ("name", "full_name", "timer", "replayed") if is_kernel else ("kind",)
        codes, keys = columns.read_keys(
            pa.array(found.codes),
            columns.texts(regions, list(map(region_pattern, paths))),
            piece["device"],
            pa.array(self._in_graphs(piece) & ~found.is_captured),
            pa.array(durations == NULL),
            *(piece[name] for name in what),
        )
        works = [self._work(found.sites[site], *rest) for site, *rest in keys]
        amounts = (
            np.ones_like(codes),
            durations,
            np.zeros_like(codes) if is_kernel else read_integers(piece["bytes"]),
            self._begins_a_call(piece, found),
            durations * _in_chains(piece, codes, works) if is_kernel else np.zeros_like(codes),
        )
        for work, *sums in zip(works, *(_sums(codes, it) for it in amounts), strict=True):
            self.work[work].add(Amounts(*sums))

    def _work(
        self,
        site: Site,
        region: str | None,
        index: int,
        is_replay: bool,
        is_untimed: bool,
        name: str,
        *of_kernel: Any,
    ) -> Work:
        site = site._replace(region=region)
        if of_kernel:
            full_name, timer, replayed = of_kernel
            if named := operator_of_kernel(name):
                site = site._replace(operator=site.operator or named)
            name = full_name or name
            is_untimed |= Timing(name, timer, bool(replayed)) not in self._timings
        return Work(site, name, bool(of_kernel), self._devices.get(index), is_replay, is_untimed)

    def _begins_a_call(self, piece: pa.Table, found: Found) -> Array:
        """An operator that a graph captured is called again with each run of its first node."""
        own = -1 - self._rows_seen - np.arange(len(piece))
        self._rows_seen += len(piece)
        nodes = read_integers(piece["graph_node"]) % (2**31 - 1) + 1
        identity = np.where(found.is_captured, nodes, own)
        rows, begins = np.flatnonzero(found.call != NULL), np.zeros(len(piece), np.int64)
        fresh = rows[self._first_work[found.call[rows]] == 0]
        self._first_work[found.call[fresh]] = identity[fresh]
        begins[rows] = self._first_work[found.call[rows]] == identity[rows]
        return begins

    def _note_blocking(self, copies: pa.Table) -> None:
        """A copy to or from pageable memory blocks, whatever its call's name."""
        ends = (
            columns.is_in(copies[f"{end}_memory"], ["pageable"]) for end in ("source", "target")
        )
        _note(self._blocking, copies.filter(np.logical_or(*ends)))

    def _in_graphs(self, piece: pa.Table) -> Array:
        """PyTorch's traces tell a graph's nodes only by their call."""
        return np.asarray(
            _is_noted(self._replays, piece) | np.asarray(piece["graph_node"].is_valid())
        )

    def add_waits(self, calls: pa.Table) -> None:
        waits = columns.where(calls["name"], WAITS.search) | _is_noted(self._blocking, calls)
        calls = calls.filter(waits & np.asarray(calls["correlation"].is_valid()))
        if not len(calls):
            return
        # A runtime call and the driver's inside it are one wait.
        same = columns.read_keys(*(calls[name] for name in ("correlation", *PLACE)))[0]
        order = np.argsort(-np.maximum(read_integers(calls["duration_ns"]), 0), kind="stable")
        calls = calls.take(order[np.unique(same[order], return_index=True)[1]])
        found = self._origins.find(calls)
        waited = _sums(found.codes, read_integers(calls["duration_ns"]))
        for site, wait_ns in zip(found.sites, waited, strict=True):
            self.waits[site] += wait_ns


def _in_chains(piece: pa.Table, codes: Array, works: list[Work]) -> Array:
    """Marks what fusing would save: of each run of elementwise kernels, all but the longest."""
    kernels = [library_kernel(work.name) for work in works]
    roles = np.array([str(it.role) if it and not it.is_fused else "" for it in kernels])
    # A compiler also folds elementwise operations into a normalisation.
    fusable = np.isin(roles, ["elementwise", "normalisation"])
    marked = np.zeros(len(piece), bool)
    if not fusable.any():
        return marked
    # Kernels of different sizes do not pass an array from one to the next.
    sizes = np.array([elements(work.site.operator) or 0 for work in works])[codes]
    sizes = np.where(sizes > 0, sizes, -columns.read_shapes(piece["grid"]).prod(axis=1))
    streams = columns.read_keys(*(piece[name] for name in ("stream", "device", *PLACE)))[0]
    order = np.argsort(streams, kind="stable")
    is_link, sizes, streams = (fusable[codes] & (sizes != 0))[order], sizes[order], streams[order]
    goes_on = is_link[1:] & is_link[:-1] & (sizes[1:] == sizes[:-1]) & (streams[1:] == streams[:-1])
    run = np.append(0, np.cumsum(~goes_on))
    order = order[np.lexsort((read_integers(piece["duration_ns"])[order], run))]
    marked[order[:-1]] = goes_on
    return np.asarray(marked & (roles == "elementwise")[codes])
