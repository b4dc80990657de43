"""Finds who asked for each launch and copy that a timeline shows by itself."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis import tables
from kernelprof.analysis.correlations import WORK
from kernelprof.analysis.database import Database
from kernelprof.analysis.origins import Origins
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.selection import among
from kernelprof.analysis.tracks import KERNEL, Key, Lane
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Part, Place, rows_by_place
from kernelprof.model.operator import operator_of_kernel
from kernelprof.model.recording import PLACE, schema_of
from kernelprof.model.site import Site, short_place
from kernelprof.model.vocabulary import api_name

_TRACK = (*PLACE, "device", "stream")
_OF_WORK = (
    *_TRACK,
    "start_ns",
    "duration_ns",
    "correlation",
    "graph_node",
    "caller",
    "library",
    "region",
)
_OF_CALLS = ("correlation", "name", "start_ns", "duration_ns", "thread", *PLACE)


class Asker(NamedTuple):
    """Each is None where the profile does not say."""

    region: str | None
    line: str | None
    operator: str | None
    #: The API function, and the thread that called it.
    function: str | None
    thread: int | None


class Asked(NamedTuple):
    """For each item of a lane: the number of its asker or -1, and its API call's times or NULL."""

    asker: Array
    call_start: Array
    call_ns: Array


def _identity(start: Array, length: Array) -> Array:
    """Tells the work of one stream apart. A graph's nodes may start together."""
    return columns.hashed(start, length).view(np.int64)


def askers(scans: Scans, lanes: Sequence[Lane]) -> tuple[list[Asker], dict[int, Asked]]:
    """Returns the distinct askers, and what is known of each of a GPU's lanes, by its index."""
    ids = {
        index: _identity(lane.items.start, lane.items.busy)
        for index, lane in enumerate(lanes)
        if lane.key.kind == KERNEL and (lane.items.merged == 1).any()
    }
    wanted: dict[Key, Array] = {}
    for index, own in ids.items():
        key, alone = lanes[index].key, own[lanes[index].items.merged == 1]
        wanted[key] = np.append(wanted.get(key, alone[:0]), alone)
    numbers: dict[Asker, int] = {}
    asked = {it: Asked(*np.tile([[-1], [NULL], [NULL]], len(own))) for it, own in ids.items()}
    task = functools.partial(_of_part, wanted)
    for key, found_ids, found, values in scans.each(task, *WORK) if wanted else ():
        number = np.array([numbers.setdefault(it, len(numbers)) for it in found])
        for index in (it for it in ids if lanes[it].key == key):
            at = columns.find(ids[index], found_ids)
            renumbered = values._replace(asker=number[values.asker])
            for column, given in zip(asked[index], renumbered, strict=True):
                column[at >= 0] = given[at[at >= 0]]
    return list(numbers), asked


def _by_track(work: pa.Table) -> Iterator[tuple[Key, Array, Array]]:
    """Yields each track with its rows and their identities."""
    codes, keys = columns.read_keys(*(work[name] for name in _TRACK))
    ids = _identity(read_integers(work["start_ns"]), read_integers(work["duration_ns"]))
    for (*place, _, device, stream), rows in zip(keys, columns.runs(codes), strict=True):
        device, stream = (NULL if it is None else it for it in (device, stream))
        yield Key(Place(*place), KERNEL, device, stream), rows, ids[rows]


def _shown(wanted: Mapping[Key, Array], part: Part, database: Database) -> Iterator[pa.Table]:
    for table in WORK:
        named = ["name"] * (table == "launches")
        for piece in tables.pieces_of(table, [*_OF_WORK, *named], part, database):
            kept = np.zeros(len(piece), bool)
            for key, rows, ids in _by_track(piece):
                kept[rows] = key in wanted and columns.find(ids, wanted[key]) >= 0
            if kept.any():
                yield piece.filter(kept)


def _calls_of(work: pa.Table, calls: pa.Table) -> pa.Table:
    """Takes the first call with each one's correlation, or a row of nulls."""
    at, calls_at = np.full(len(work), -1), rows_by_place(calls)
    made, called = (read_integers(it["correlation"]) for it in (work, calls))
    for place, rows in rows_by_place(work).items():
        if (own := calls_at.get(place)) is not None:
            at[rows] = np.append(own, -1)[columns.find(made[rows], called[own])]
    return calls.take(pa.array(at, mask=at < 0))


def _asker(
    site: Site,
    region: str | None,
    function: str | None,
    thread: int | None,
    kernel: str | None = None,
) -> Asker:
    named = operator_of_kernel(kernel) if kernel else None
    operator = site.called or (named.name if named else None)
    if operator and site.forward:
        operator += f", in the backward pass of {site.forward.name}"
    line = short_place(site.line) + f": {site.text}" * bool(site.text) if site.line else None
    return Asker(region or None, line, operator, function and api_name(function), thread)


def _of_part(
    wanted: Mapping[Key, Array], part: Part, database: Database
) -> Iterator[tuple[Key, Array, list[Asker], Asked]]:
    if not (pieces := list(_shown(wanted, part, database))):
        return
    shown = pa.concat_tables(piece.select(["correlation", *PLACE]) for piece in pieces)
    made = (it.filter(among(it, "correlation", shown)) for it in part.pieces("api", _OF_CALLS))
    calls = pa.concat_tables([schema_of("api", _OF_CALLS).empty_table(), *made]).sort_by("start_ns")
    with Origins(part, database) as origins:
        for piece in pieces:
            origin, call = origins.find(piece), _calls_of(piece, calls)
            named = [piece["name"]] if "name" in piece.column_names else []
            codes, keys = columns.read_keys(
                pa.array(origin.codes), piece["region"], call["name"], call["thread"], *named
            )
            found = [_asker(origin.sites[site], *rest) for site, *rest in keys]
            times = read_integers(call["start_ns"]), read_integers(call["duration_ns"])
            for key, rows, ids in _by_track(piece):
                yield key, ids, found, Asked(codes[rows], times[0][rows], times[1][rows])
