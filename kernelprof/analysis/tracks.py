"""A recording as lanes of intervals, merged until there are few enough to draw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.identity import with_shown_names
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers, read_texts
from kernelprof.export.perfetto import lanes_of
from kernelprof.formats.parts import Place, split_by_place
from kernelprof.model.recording import Recording
from kernelprof.model.vocabulary import MEMSET, api_name, copy_label

KERNEL, COPY, REGION, CALL = "kernel", "copy", "region", "api"
#: What is nested deeper shares the last row.
_MOST_ROWS = 8
_MOST_PACKED = 100_000


class Items(NamedTuple):
    """Arrays with an item per interval. One of several `merged` has the longest's name."""

    start: Array
    end: Array
    #: Indexes `Tracks.names`.
    name: Array
    bytes: Array
    busy: Array
    merged: Array

    def take(self, rows: Array) -> "Items":
        return Items(*(column[rows] for column in self))


class Lane(NamedTuple):
    """A track has a lane for each of its items that overlap; `row` counts them."""

    process: str
    track: str
    row: int
    items: Items


@dataclass(frozen=True)
class Tracks:
    lanes: list[Lane]
    #: The kind of each, and its text.
    names: list[tuple[str, str]]
    origin_ns: int
    #: Of the lanes kept, before merging.
    intervals: int
    #: Intervals shorter than this were merged with their neighbours; 0 if none was.
    merged_below_ns: int
    omitted_tracks: int


class _Key(NamedTuple):
    process: Place
    kind: str
    #: The device and stream, or 0 and the thread.
    device: int
    queue: int

    def order(self) -> tuple[object, ...]:
        return self.process.order(), (KERNEL, REGION, CALL).index(self.kind), *self[2:]

    def title(self) -> str:
        if self.kind == KERNEL:
            gpu = "GPU" if self.device == NULL else f"GPU {self.device}"
            return gpu if self.queue == NULL else f"{gpu}, stream {self.queue}"
        what = "Regions" if self.kind == REGION else "API calls"
        return what if self.queue == NULL else f"{what}, thread {self.queue}"


class _Collector:
    def __init__(self) -> None:
        self.names: dict[tuple[str, str], int] = {}
        self.tracks: dict[_Key, list[Items]] = {}

    def _named(self, kind: str, column: pa.Array) -> Array:
        codes, texts = read_texts(column)
        if kind == COPY:
            texts = ["Memset" if text == MEMSET else f"{copy_label(text)} copy" for text in texts]
        elif kind == CALL:
            texts = list(map(api_name, texts))
        known = [self.names.setdefault((kind, text), len(self.names)) for text in (*texts, "")]
        return np.asarray(np.array(known)[codes])

    def add(self, place: Place, part: Recording) -> None:
        def add(track: str, name: Array, start: Array, length: Array, *more: Array) -> None:
            device, queue, size = more
            rows = np.flatnonzero((start != NULL) & (length >= 0))
            items = Items(start, start + length, name, size, length, np.ones_like(start))
            for on_device in columns.runs(device[rows]):
                for in_queue in columns.runs(queue[rows[on_device]]):
                    own = rows[on_device[in_queue]]
                    key = _Key(place._replace(window=None), track, device[own[0]], queue[own[0]])
                    self.tracks.setdefault(key, []).append(items.take(own))

        def read(table: pa.Table, *names: str) -> Iterator[Array]:
            for name in names:
                yield read_integers(table[name]) if name else np.zeros(len(table), np.int64)

        start, *rest = read(part.launches, "start_ns", "duration_ns", "device", "stream", "")
        start[columns.is_in(part.launches["timer"], ["host"])] = NULL  # those are regions too
        add(KERNEL, self._named(KERNEL, part.launches["name"]), start, *rest)
        *rest, size = read(part.copies, "start_ns", "duration_ns", "device", "stream", "bytes")
        add(KERNEL, self._named(COPY, part.copies["kind"]), *rest, np.maximum(size, 0))
        calls = read(part.api, "start_ns", "duration_ns", "", "thread", "")
        add(CALL, self._named(CALL, part.api["name"]), *calls)
        spans = Spans(part)
        zeros = np.zeros(len(spans), np.int64)
        regions = spans.start_ns, spans.duration_ns, zeros, spans.thread, zeros
        add(REGION, self._named(REGION, spans.name), *regions)


def _rows(items: Items) -> Array:
    if len(items.start) <= _MOST_PACKED:
        return lanes_of(items.start, items.end)
    # How many are open at each one's start. That is the same for what nests, and needs no loop.
    ended = np.searchsorted(np.sort(items.end), items.start, "right")
    return np.asarray(np.arange(len(ended)) - ended)


def _lanes(key: _Key, pieces: list[Items], with_hosts: bool) -> Iterator[Lane]:
    items = Items(*map(np.concatenate, zip(*pieces, strict=True)))
    if (np.diff(items.start) <= 0).any():
        items = items.take(np.lexsort((-items.end, items.start)))
    rows = np.clip(_rows(items), 0, _MOST_ROWS - 1)
    place = key.process
    process = str(place).removeprefix("the ").capitalize()
    if with_hosts and place.host:
        process += f" on {place.host}"
    if place.rank is not None and place.pid is not None:
        process += f", process {place.pid}"
    for row, own in enumerate(columns.runs(rows)):
        yield Lane(process, key.title(), row, items.take(own))


def _firsts(items: Items, width: int, origin: int) -> Array:
    """Which items begin a group. Short ones that start in one slot of `width` form a group."""
    long = items.busy >= width
    apart = (np.diff((items.start - origin) // width) != 0) | long[1:] | long[:-1]
    return np.flatnonzero(np.append(True, apart))


def _merged(items: Items, firsts: Array) -> Items:
    count = np.diff(firsts, append=len(items.start))
    is_longest = items.busy == np.repeat(np.maximum.reduceat(items.busy, firsts), count)
    longest = np.maximum.reduceat(np.where(is_longest, np.arange(len(is_longest)), 0), firsts)
    size, busy = (np.add.reduceat(column, firsts) for column in (items.bytes, items.busy))
    end = np.maximum.reduceat(items.end, firsts)
    return Items(items.start[firsts], end, items.name[longest], size, busy, count)


def _chosen(tracks: dict[_Key, list[Items]], most: int) -> list[_Key]:
    """Each process's busiest stream first, so that as many ranks as possible are seen."""
    places: dict[tuple[Place, str], list[_Key]] = {}
    for key in sorted(tracks, key=lambda key: -sum(int(items.busy.sum()) for items in tracks[key])):
        places.setdefault((key.process, key.kind), []).append(key)
    turns = {key: turn for keys in places.values() for turn, key in enumerate(keys)}
    by_need = sorted(tracks, key=lambda key: (turns[key], key.order()[1], key.order()))
    return sorted(by_need[:most], key=_Key.order)


def tracks(recording: Recording, most_intervals: int, most_tracks: int) -> Tracks | None:
    """None if nothing has a start time."""
    found = _Collector()
    for place, part in split_by_place(with_shown_names(recording)).items():
        found.add(place, part)
    if not (keys := _chosen(found.tracks, most_tracks)):
        return None
    with_hosts = len({key.process.host for key in keys}) > 1
    lanes = [lane for key in keys for lane in _lanes(key, found.tracks[key], with_hosts)]
    # The timeline rules give their times from the recording's origin too.
    first = min(int(lane.items.start[0]) for lane in lanes)
    origin = first if recording.origin_ns is None else min(first, recording.origin_ns)
    intervals = count = sum(len(lane.items.start) for lane in lanes)
    width, firsts = 0, []
    while count > max(most_intervals, len(lanes)):
        width = 2 * width or 1000
        firsts = [_firsts(lane.items, width, origin) for lane in lanes]
        count = sum(map(len, firsts))
    for index, own in enumerate(firsts):
        lanes[index] = lanes[index]._replace(items=_merged(lanes[index].items, own))
    return Tracks(lanes, list(found.names), origin, intervals, width, len(found.tracks) - len(keys))
