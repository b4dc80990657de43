"""What one process had one GPU do, in order, with the calls that asked for it."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Place
from kernelprof.model.library import is_collective
from kernelprof.model.recording import Recording
from kernelprof.model.site import Site
from kernelprof.model.vocabulary import api_name

ALLOCATES = re.compile(r"^(cuda|hip|cuMem)(Malloc|Alloc|HostAlloc|HostMalloc)(?!.*Async)")
WAITS = re.compile(r"Synchronize|Memcpy(?!.*Async)")
#: The host's clock and the GPU's agree to about this.
_SKEW_NS = 2000
_PAUSES, _PAUSE_NS = 3, 10_000_000
#: So many of a finding's calls are looked up, to say where it is.
_PROBES = 100


class Calls(NamedTuple):
    """Rows of the API table, in order of their ends."""

    rows: Array
    start: Array
    end: Array


class Timeline:
    """One process's work on one GPU: arrays with an item per kernel, copy or memset, by start.

    `part` has the tables of the whole process. One that made over a million launches has a
    timeline for each stretch of its time.
    """

    def __init__(
        self,
        part: Recording,
        place: Place,
        index: int,
        rows: Array,
        since: int | None,
        sites_of: Callable[[pa.Table], list[Site]],
    ) -> None:
        """`rows` count through the launches, then the copies. Earlier work ended at `since`."""
        self.part, self.place, self.index = part, place, index
        self.device, self._sites_of = part.device(index), sites_of
        self.rows = rows[np.argsort(of_work(part, "start_ns")[rows], kind="stable")]
        self.is_kernel = self.rows < len(part.launches)
        self.start, self.duration = self.integers("start_ns"), self.integers("duration_ns")
        self.end = self.start + self.duration
        self.free = free_times(self.end, self.start[0] if since is None else since)
        self.gap = np.maximum(self.start - self.free, 0)
        self.span_ns = max(int(self.end.max() - self.free[0]), 0)
        longest = np.sort(self.gap)[-_PAUSES:]
        #: Without the pauses for compiling and loading, which would dwarf a loop's faults.
        self.working_ns = self.span_ns - int(longest[longest >= _PAUSE_NS].sum())

    def integers(self, name: str) -> Array:
        return np.asarray(of_work(self.part, name)[self.rows])

    def texts(self, name: str) -> list[Any]:
        tables = self.part.launches, self.part.copies
        both = [
            columns.to_list(t[name]) if name in t.column_names else [None] * len(t) for t in tables
        ]
        return list(np.array(both[0] + both[1], object)[self.rows])

    @cached_property
    def sizes(self) -> Array:
        """The bytes of each copy, and NULL for each kernel."""
        of_copies = read_integers(self.part.copies["bytes"])
        return np.asarray(np.append(np.full(len(self.part.launches), NULL), of_copies)[self.rows])

    @cached_property
    def alone_ns(self) -> Array:
        """How long each ran before the next began, and after all before it had ended."""
        until = np.minimum(self.end, np.append(self.start[1:], self.end[-1]))
        return np.asarray(np.maximum(until - np.maximum(self.start, self.free), 0))

    @cached_property
    def call_times(self) -> tuple[Array, Array]:
        """The start and duration of every API call; the duration is NULL unless both are known."""
        start, duration = (read_integers(self.part.api[c]) for c in ("start_ns", "duration_ns"))
        return start, np.where(start == NULL, NULL, duration)

    def cost_ns(self, items: Array) -> int:
        """Adds up the items' own time, and the GPU's idle time during their API calls."""
        calls = np.unique(self.call_of[items][self.call_of[items] >= 0])
        start, length = (times[calls] for times in self.call_times)
        start, length = start[length != NULL], length[length != NULL]
        return int(self.alone_ns[items].sum() + self.idle_within(start, start + length).sum())

    def kernels_where(self, name: str, test: Any) -> Array:
        found = columns.where(self.part.launches[name], test)
        return np.asarray(np.append(found, np.zeros(len(self.part.copies), bool))[self.rows])

    def copies_with(self, name: str, *texts: str) -> Array:
        found = columns.is_in(self.part.copies[name], texts)
        return np.asarray(np.append(np.zeros(len(self.part.launches), bool), found)[self.rows])

    def cell(self, item: int, name: str) -> Any:
        row, launches = int(self.rows[item]), self.part.launches
        table = launches if row < len(launches) else self.part.copies
        return table[name][row if table is launches else row - len(launches)].as_py()

    def describe(self, item: int) -> str:
        what = (
            self.cell(item, "name") if self.is_kernel[item] else f"a {self.cell(item, 'kind')} copy"
        )
        site = self.site_of(self.call_of[[item]], np.ones(1))
        caller = self.cell(item, "caller")
        caller = caller if caller and not site.operator else str(site)
        return f"{what}, from {caller}" if caller else str(what)

    def site_of(self, calls: Array, weights: Array) -> Site:
        """Where the program made most, by weight, of the API calls in those rows."""
        calls, upto = calls[calls >= 0], np.cumsum(weights[calls >= 0])
        if not calls.size:
            return Site()
        probes = upto[-1] * (np.arange(min(len(calls), _PROBES)) + 0.5) / min(len(calls), _PROBES)
        sites = self._sites_of(self.part.api.take(calls[upto.searchsorted(probes)]))
        ((where, _),) = Counter(site.where for site in sites).most_common(1)
        return Counter(site for site in sites if site.where == where).most_common(1)[0][0]

    def region_at(self, time: int, item: int) -> str | None:
        """Says in which region the thread that asked for the item was at that time."""
        if (row := int(self.call_of[item])) < 0:
            return None
        call = columns.with_column(self.part.api.slice(row, 1), "start_ns", pa.array([time]))
        return Site(region=self._sites_of(call)[0].region).where

    def seconds(self, time: int) -> str:
        return f"{(time - (self.part.origin_ns or 0)) / 1e9:.3f} s"

    @cached_property
    def kernel_names(self) -> set[str]:
        codes, names = columns.read_texts(self.part.launches["name"])
        return {
            names[code] for code in np.flatnonzero(np.bincount(codes[self.rows[self.is_kernel]]))
        }

    @cached_property
    def is_collective(self) -> Array:
        return self.kernels_where("name", is_collective)

    def calls(self, pattern: re.Pattern[str], also: Array | None = None) -> Calls:
        start, duration = self.call_times
        chosen = columns.where(self.part.api["name"], pattern.search)
        chosen[[] if also is None else also] = True
        rows = np.flatnonzero(chosen & (duration != NULL))
        rows = rows[np.argsort((start + duration)[rows], kind="stable")]
        return Calls(rows, start[rows], (start + duration)[rows])

    def commonest(self, rows: Array) -> str:
        """Names the API function that most of those calls are of."""
        codes, names = columns.read_texts(self.part.api["name"])
        return api_name(names[np.bincount(codes[rows]).argmax()])

    @cached_property
    def call_of(self) -> Array:
        """The row of each item's API call, or -1."""
        own = self.integers("correlation")
        found = columns.find(own, read_integers(self.part.api["correlation"]))
        return np.where(own == NULL, -1, found)

    @cached_property
    def waits(self) -> tuple[Calls, Array]:
        """The calls that wait for the GPU, and for each item that which ended in its gap, or -1."""
        # A download to pageable memory blocks, whatever its call's name.
        blocking = self.call_of[self.copies_with("target_memory", "pageable")]
        calls = self.calls(WAITS, blocking[blocking >= 0])
        first = np.searchsorted(calls.end, self.free - _SKEW_NS)
        ended = np.append(calls.end, np.iinfo(np.int64).max)[first] <= self.start
        return calls, np.where(ended & (self.gap > 0), first, -1)

    def gaps_at(self, times: Array) -> Array:
        """The length of the gap before the first item that starts at or after each time."""
        return np.asarray(np.append(self.gap, 0)[np.searchsorted(self.start, times)])

    def idle_within(self, starts: Array, ends: Array) -> Array:
        """Measures how long the GPU had nothing to do in each of those intervals."""
        before = np.append(0, self.gap.cumsum())

        def idle_until(times: Array) -> Array:
            item = np.minimum(np.searchsorted(self.start, times), len(self.start) - 1)
            return np.asarray(before[item] + np.clip(times - self.free[item], 0, self.gap[item]))

        return np.asarray(idle_until(ends) - idle_until(starts))


def of_work(part: Recording, name: str) -> Array:
    """Reads a column of integers from the launches, and then from the copies."""
    return np.concatenate(
        [
            read_integers(t[name]) if name in t.column_names else np.full(len(t), NULL)
            for t in (part.launches, part.copies)
        ]
    )


def free_times(end: Array, since: int) -> Array:
    """Returns for each item the time at which all the work before it had finished."""
    return np.maximum.accumulate(np.append(since, end))[:-1]


def covered(start: Array, end: Array, since: int) -> int:
    """Measures the time after `since` in which any of the intervals runs. `start` must ascend."""
    return int(np.maximum(end - np.maximum(start, free_times(end, since)), 0).sum())
