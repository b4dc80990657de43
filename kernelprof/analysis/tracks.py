"""A recording as lanes of intervals, merged until there are few enough to draw."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.database import Database
from kernelprof.analysis.identity import with_shown_names
from kernelprof.analysis.lanes import lanes_of
from kernelprof.analysis.spans import Spans
from kernelprof.analysis.stretches import stretches
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers, read_texts
from kernelprof.formats.parts import Part, Place
from kernelprof.model.recording import PLACE, Recording
from kernelprof.model.vocabulary import MEMSET, api_name, copy_label

KERNEL, COPY, REGION, CALL = "kernel", "copy", "region", "api"
#: What is nested deeper shares the last row.
_MOST_ROWS = 8
_MOST_PACKED = 100_000
_ON_GPU = ("start_ns", "duration_ns", "device", "stream")
_COLUMNS = {
    "launches": ("name", "full_name", "timer", *_ON_GPU, *PLACE),
    "copies": ("kind", "bytes", *_ON_GPU, *PLACE),
    "api": ("name", "start_ns", "duration_ns", "thread", *PLACE),
    "regions": None,
    "ranges": None,
}


class Items(NamedTuple):
    """Intervals as arrays. An item that stands for several `merged` has the longest's name."""

    start: Array
    end: Array
    #: Indexes `Tracks.names`.
    name: Array
    bytes: Array
    busy: Array
    merged: Array
    longest: Array

    def take(self, rows: Array) -> "Items":
        return Items(*(column[rows] for column in self))

    def subset(self, rows: Array) -> "Items":
        """Takes ascending `rows`, without a copy if they are all of them."""
        return self if len(rows) == len(self.start) else self.take(rows)


class Lane(NamedTuple):
    """A track has a lane for each of its items that overlap; `row` counts them."""

    process: str
    track: str
    row: int
    items: Items
    key: "Key"


class Window(NamedTuple):
    """A stretch in which a process was recorded, from its first record to its last."""

    process: str
    number: int
    start_ns: int
    end_ns: int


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
    #: Of the processes that have several, in order.
    windows: list[Window]


class Key(NamedTuple):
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


class _Found:
    """Lanes of items, which are merged as they come so that they never grow many."""

    def __init__(self, origin: int, most: int) -> None:
        self._origin, self._most = origin, most
        self.names: dict[tuple[str, str], int] = {}
        self.lanes: dict[tuple[Key, int], Items] = {}
        #: Items that are shorter have been merged.
        self.width = 0
        #: The first start and the last end in each window of each process.
        self.extents: dict[Place, tuple[int, int]] = {}

    def extend(self, place: Place, start: int, end: int) -> None:
        first, last = self.extents.get(place, (start, end))
        self.extents[place] = min(first, start), max(last, end)

    def number(self, names: Iterable[tuple[str, str]]) -> Array:
        return np.array([self.names.setdefault(name, len(self.names)) for name in names], np.int64)

    def add(self, key: Key, row: int, items: Items) -> None:
        if before := self.lanes.get((key, row)):
            items = Items(*map(np.concatenate, zip(before, items, strict=True)))
            items = items.take(np.argsort(items.start, kind="stable"))
        self.lanes[key, row] = items

    def merge(self, width: int = 0) -> None:
        """Merges items shorter than `width`, and doubles it until they are few enough."""
        lanes, self.width = self.lanes, max(self.width, width)
        while True:
            if self.width:
                lanes = {
                    lane: _merged(items, self.width, self._origin) for lane, items in lanes.items()
                }
            if sum(len(items.start) for items in lanes.values()) <= max(self._most, len(lanes)):
                break
            self.width = 2 * self.width or 1000
        self.lanes = lanes


def _named(found: _Found, kind: str, column: pa.Array) -> Array:
    codes, texts = read_texts(column)
    if kind == COPY:
        texts = ["Memset" if text == MEMSET else f"{copy_label(text)} copy" for text in texts]
    elif kind == CALL:
        texts = list(map(api_name, texts))
    return np.asarray(found.number((kind, text) for text in (*texts, ""))[codes])


def _intervals(found: _Found, place: Place, stretch: Recording) -> dict[Key, list[Items]]:
    tracks: dict[Key, list[Items]] = {}

    def add(track: str, name: Array, start: Array, length: Array, *more: Array) -> None:
        device, queue, size = more
        rows = np.flatnonzero((start != NULL) & (length >= 0))
        items = Items(start, start + length, name, size, length, np.ones_like(start), length)
        for on_device in columns.runs(device[rows]):
            for in_queue in columns.runs(queue[rows[on_device]]):
                own = rows[on_device[in_queue]]
                key = Key(place._replace(window=None), track, device[own[0]], queue[own[0]])
                tracks.setdefault(key, []).append(items.subset(own))

    def read(table: pa.Table, *names: str) -> Iterator[Array]:
        for name in names:
            yield read_integers(table[name]) if name else np.zeros(len(table), np.int64)

    start, *rest = read(stretch.launches, *_ON_GPU, "")
    start[columns.is_in(stretch.launches["timer"], ["host"])] = NULL  # those are regions too
    add(KERNEL, _named(found, KERNEL, stretch.launches["name"]), start, *rest)
    *rest, size = read(stretch.copies, *_ON_GPU, "bytes")
    add(KERNEL, _named(found, COPY, stretch.copies["kind"]), *rest, np.maximum(size, 0))
    calls = read(stretch.api, "start_ns", "duration_ns", "", "thread", "")
    add(CALL, _named(found, CALL, stretch.api["name"]), *calls)
    spans = Spans(stretch)
    zeros = np.zeros(len(spans), np.int64)
    regions = spans.start_ns, spans.duration_ns, zeros, spans.thread, zeros
    add(REGION, _named(found, REGION, spans.name), *regions)
    return tracks


def _rows(start: Array, end: Array) -> Array:
    if (start[1:] >= end[:-1]).all():
        return np.zeros(len(start), np.int64)
    if len(start) <= _MOST_PACKED:
        return lanes_of(start, end)
    # How many are open at each one's start. That is the same for what nests, and needs no loop.
    ended = np.searchsorted(np.sort(end, kind="stable"), start, "right")
    return np.asarray(np.arange(len(ended)) - ended)


def _of_part(
    shown: Mapping[str, str], origin: int, most: int, part: Part, database: Database
) -> Iterator[_Found]:
    found = _Found(origin, most)
    # The starts and ends of each track's items that outlast the stretches so far.
    still_open: dict[Key, tuple[Array, Array]] = {}
    for place, stretch in stretches(part, Recording("host"), _COLUMNS):
        stretch = replace(stretch, launches=with_shown_names(stretch.launches, shown))
        for key, pieces in _intervals(found, place, stretch).items():
            items = Items(*map(np.concatenate, zip(*pieces, strict=True)))
            if (np.diff(items.start) <= 0).any():
                items = items.take(np.lexsort((-items.end, items.start)))
            found.extend(place, int(items.start[0]), int(items.end.max()))
            before = still_open.get(key, (items.start[:0], items.end[:0]))
            start, end = map(np.concatenate, zip(before, items[:2], strict=True))
            rows = np.clip(_rows(start, end)[len(before[0]) :], 0, _MOST_ROWS - 1)
            still_open[key] = start[end > start[-1]], end[end > start[-1]]
            for own in columns.runs(rows):
                found.add(key, int(rows[own[0]]), items.subset(own))
        found.merge()
    yield found


def _merged(items: Items, width: int, origin: int) -> Items:
    """Merges the short items that start in the same slot of `width`."""
    long = items.longest >= width
    apart = (np.diff((items.start - origin) // width) != 0) | long[1:] | long[:-1]
    if apart.all():
        return items
    firsts = np.flatnonzero(np.append(True, apart))
    end, longest = (np.maximum.reduceat(column, firsts) for column in (items.end, items.longest))
    is_longest = items.longest == np.repeat(longest, np.diff(firsts, append=len(items.start)))
    named = np.maximum.reduceat(np.where(is_longest, np.arange(len(is_longest)), 0), firsts)
    size, busy, count = (
        np.add.reduceat(c, firsts) for c in (items.bytes, items.busy, items.merged)
    )
    return Items(items.start[firsts], end, items.name[named], size, busy, count, longest)


def _chosen(busy: Counter[Key], most: int) -> set[Key]:
    """Chooses each process's busiest stream first, so that many ranks are seen."""
    places: dict[tuple[Place, str], list[Key]] = {}
    for key, _ in busy.most_common():
        places.setdefault((key.process, key.kind), []).append(key)
    turns = {key: turn for keys in places.values() for turn, key in enumerate(keys)}
    return set(sorted(busy, key=lambda key: (turns[key], key.order()[1], key.order()))[:most])


def _title(place: Place, with_hosts: bool) -> str:
    title = str(place).removeprefix("the ").capitalize()
    if with_hosts and place.host:
        title += f" on {place.host}"
    if place.rank is not None and place.pid is not None:
        title += f", process {place.pid}"
    return title


def tracks(analysis: Analysis, most_intervals: int, most_tracks: int) -> Tracks | None:
    """Lays the profile out in lanes. Returns None if nothing has a start time."""
    began = analysis.facts.origin_ns
    task = functools.partial(_of_part, analysis.kernels.shown, began or 0, most_intervals)
    found, busy = _Found(began or 0, most_intervals), Counter[Key]()
    omitted: set[Key] = set()
    for part in analysis.scans.each(task, *_COLUMNS, apart=True):
        numbers = found.number(part.names)
        for place, extent in part.extents.items():
            found.extend(place, *extent)
        for (key, _), items in part.lanes.items():
            busy[key] += int(items.busy.sum())
        # A track that has lost some of its items does not come back with the rest.
        omitted |= busy.keys() - _chosen(busy, most_tracks)
        found.lanes = {lane: it for lane, it in found.lanes.items() if lane[0] not in omitted}
        if kept := [(*lane, it) for lane, it in part.lanes.items() if lane[0] not in omitted]:
            for key, row, items in kept:
                found.add(key, row, items._replace(name=numbers[items.name]))
            found.merge(part.width)
    if not found.lanes:
        return None
    with_hosts = len({key.process.host for key, _ in found.lanes}) > 1
    lanes = [
        Lane(_title(key.process, with_hosts), key.title(), row, found.lanes[key, row], key)
        for key, row in sorted(found.lanes, key=lambda lane: (lane[0].order(), lane[1]))
    ]
    # The timeline rules give their times from the recording's origin too.
    first = min(int(lane.items.start[0]) for lane in lanes)
    origin = first if began is None else min(first, began)
    intervals = sum(int(lane.items.merged.sum()) for lane in lanes)
    counts = Counter(place._replace(window=None) for place in found.extents)
    windows = [
        Window(_title(place, with_hosts), place.window or 0, *extent)
        for place, extent in sorted(found.extents.items(), key=lambda item: item[1])
        if counts[place._replace(window=None)] > 1
    ]
    return Tracks(lanes, list(found.names), origin, intervals, found.width, len(omitted), windows)
