"""Ties GPU work to the ranges and regions in which the host asked for it, by time and thread.

A range owns the work whose API call lies wholly inside it, on its thread.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers, read_texts
from kernelprof.common.input_limits import MOST_PATH_STEPS, LimitError, room_for_paths, shortened
from kernelprof.formats.parts import rows_by_place
from kernelprof.model.recording import PLACE, REGIONS, Part, Recording, make_table
from kernelprof.model.vocabulary import MARK, PUSH_POP, PYTORCH_STEP

_WORK = ("launches", "copies")
_NO_ROWS = np.empty(0, np.int64)


def _joined(first: tuple[Array, list[str]], second: tuple[Array, list[str]]) -> pa.Array:
    later = np.where(second[0] < 0, -1, second[0] + len(first[1]))
    return columns.texts(np.concatenate([first[0], later]), [*first[1], *second[1]])


class Spans:
    """A part's regions, then its ranges without the marks, as one set of columns."""

    def __init__(self, part: Part) -> None:
        self.part = part
        regions = part.table("regions", ["name", "path", "start_ns", "host_ns", "thread", *PLACE])
        ranges = part.table("ranges")
        starts, durations = read_integers(ranges["start_ns"]), read_integers(ranges["duration_ns"])
        unclosed = durations == NULL
        last = (starts + np.where(unclosed, 0, durations)).max(initial=NULL)
        durations[unclosed] = last - starts[unclosed]
        kept = np.flatnonzero(~columns.is_in(ranges["style"], [MARK]))

        def both(of_regions: str, of_ranges: Array) -> Array:
            return np.concatenate([read_integers(regions[of_regions]), of_ranges[kept]])

        def texts(name: str) -> tuple[Array, list[str]]:
            codes, choices = read_texts(ranges[name])
            return codes[kept], choices

        self.regions = len(regions)
        self.start_ns = both("start_ns", starts)
        self.duration_ns = both("host_ns", durations)
        self.thread = both("thread", read_integers(ranges["thread"]))
        self.end_thread = both("thread", read_integers(ranges["end_thread"]))
        self.stays = (self.end_thread == NULL) | (self.end_thread == self.thread)
        self.name = _joined(read_texts(regions["name"]), texts("name"))
        self.domain = _joined((np.full(self.regions, -1), []), texts("domain"))
        self.style = _joined((np.zeros(self.regions, int), [PUSH_POP]), texts("style"))
        self._stored_path = read_texts(regions["path"])
        self.places = pa.concat_tables(
            [regions.select(list(PLACE)), ranges.select(list(PLACE)).take(columns.numbers(kept))]
        )
        self.by_place = rows_by_place(self.places)

    def __len__(self) -> int:
        return len(self.start_ns)

    def by_thread(self, rows: Array) -> Iterator[Array]:
        """Each thread's rows, outer ones before those that they hold."""
        for group in columns.runs(self.thread[rows]):
            own = rows[group]
            yield own[np.lexsort((-self.duration_ns[own], self.start_ns[own]))]

    @cached_property
    def nesting(self) -> tuple[Array, Array]:
        """The parent of each (-1 for none), and its depth. Only pushed ones nest."""
        return self._nested(len(self))

    def _nested(self, deepest: int) -> tuple[Array, Array]:
        parents, depths = np.full(len(self), -1), np.zeros(len(self), np.int64)
        pushed = columns.is_in(self.style, [PUSH_POP])
        for rows in self.by_place.values():
            for own in self.by_thread(rows[pushed[rows]]):
                ends = (self.start_ns[own] + self.duration_ns[own]).tolist()
                stack: list[tuple[int, float]] = [(-1, np.inf)]
                found = []
                for row, end in zip(own.tolist(), ends, strict=True):
                    while stack[-1][1] < end:
                        stack.pop()
                    depth = min(len(stack) - 1, deepest)
                    found.append((stack[depth][0], depth))
                    stack.append((row, end))
                parents[own], depths[own] = np.array(found).T
        return parents, depths

    @cached_property
    def path(self) -> tuple[Array, list[str]]:
        """A region keeps its own. A range extends its parent's, with `domain:name` or `name`."""
        parents, depths = self.nesting
        if depths.max(initial=0) >= MOST_PATH_STEPS:  # as when a loop pushes and never pops
            parents, depths = self._nested(MOST_PATH_STEPS - 1)
        codes, paths = np.full(len(self), -1), list(self._stored_path[1])
        codes[: self.regions] = self._stored_path[0]
        step, steps = columns.read_keys(self.domain, self.name)
        room = most = room_for_paths(len(self))
        for level in columns.runs(depths[self.regions :]):
            rows = level + self.regions
            above = np.where(parents[rows] < 0, -1, codes[parents[rows]])
            pairs, pair_of = columns.factorize((above + 1) * len(steps) + step[rows])
            codes[rows] = len(paths) + pair_of
            for pair in pairs.tolist():
                parent, own = divmod(pair, len(steps))
                text = ":".join(filter(None, steps[own]))
                outer = paths[parent - 1] if parent else ""
                if room < most / 2 and parent <= len(self._stored_path[1]):
                    outer = shortened(outer)
                paths.append(f"{outer}/{text}" if parent else text)
                if (room := room - len(paths[-1])) < 0:
                    raise LimitError(
                        f"its ranges nest so deep that their paths take over {most:,} characters"
                    )
        return codes, paths

    @cached_property
    def work(self) -> "Work":
        return Work(self)


class Work:
    """What each span gave the GPU to do; NULL times for those that gave it nothing."""

    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        #: The sum of the durations, and the time from the first start to the last end.
        self.busy_ns, self.projected_ns = np.full((2, len(spans)), NULL)
        #: The calls that made the work; a graph launch is one.
        self.operations = np.zeros(len(spans), np.int64)
        #: Per call that made work: its rows of launches and copies, by thread, for `innermost`.
        self._threads: list[tuple[Array, Array, Array, Array]] = []
        self._call_of: list[tuple[Array, Array]] = []
        self._calls = self._rows = 0
        if len(spans):
            self._project(spans.part)

    def _project(self, part: Part) -> None:
        timed = ["start_ns", "duration_ns", "correlation"]
        api = part.table("api", [*timed, "thread", *PLACE])
        work = pa.concat_tables([part.table(name, [*timed, *PLACE]) for name in _WORK])
        self._calls, self._rows = len(api), len(work)
        start, duration, correlation = (read_integers(work[name]) for name in timed)
        call_start, call_duration, call_id, thread = (
            read_integers(api[name]) for name in (*timed, "thread")
        )
        is_step = columns.where(self._spans.name, lambda name: name.startswith(PYTORCH_STEP))
        calls_at, work_at = rows_by_place(api), rows_by_place(work)
        for place, spans in self._spans.by_place.items():
            calls, rows = calls_at.get(place, _NO_ROWS), work_at.get(place, _NO_ROWS)
            calls = calls[(call_id[calls] != NULL) & (call_start[calls] != NULL)]
            found = columns.find(correlation[rows], call_id[calls])
            rows, call_of = rows[found >= 0], calls[found[found >= 0]]
            self._call_of.append((rows, call_of))
            is_timed = (start[rows] != NULL) & (duration[rows] != NULL)
            order = np.argsort(call_of[is_timed], kind="stable")
            rows, call_of = rows[is_timed][order], call_of[is_timed][order]
            cuts = np.flatnonzero(np.diff(call_of, prepend=-1))
            calls = call_of[cuts]
            first = np.minimum.reduceat(start[rows], cuts)
            last = np.maximum.reduceat(start[rows] + duration[rows], cuts)
            busy = np.add.reduceat(duration[rows], cuts)
            steps = spans[is_step[spans]]
            self._sum_all_threads(steps, call_start[calls], busy)
            of_thread = {int(thread[calls[g[0]]]): g for g in columns.runs(thread[calls])}
            for own in self._spans.by_thread(spans[self._spans.stays[spans]]):
                mine = of_thread.get(int(self._spans.thread[own[0]]), _NO_ROWS)
                mine = mine[np.argsort(call_start[calls[mine]], kind="stable")]
                made = calls[mine]
                low, high = self._inside(own, call_start[made], call_duration[made])
                own, low, high = own[low < high], low[low < high], high[low < high]
                self._sum(own, low, high, first[mine], last[mine], busy[mine])
                self._threads.append((own, low, high, made))

    def _sum_all_threads(self, spans: Array, called: Array, busy: Array) -> None:
        """For PyTorch's steps, whose backward pass is launched by another thread."""
        order = np.argsort(called, kind="stable") if len(spans) else _NO_ROWS
        low, high = self._inside(spans, called[order], np.zeros_like(order))
        running = np.append(0, busy[order].cumsum())
        self.busy_ns[spans] = np.where(low < high, running[high] - running[low], NULL)

    def _inside(self, spans: Array, starts: Array, durations: Array) -> tuple[Array, Array]:
        """For each span, the first of a thread's calls inside it, and the one past the last."""
        begin = self._spans.start_ns[spans]
        ends = np.maximum.accumulate(starts + durations)
        end = begin + self._spans.duration_ns[spans]
        return np.searchsorted(starts, begin), np.searchsorted(ends, end, "right")

    def _sum(
        self, spans: Array, low: Array, high: Array, first: Array, last: Array, busy: Array
    ) -> None:
        bounds = np.column_stack([low, high]).ravel()
        earliest = np.minimum.reduceat(np.append(first, 0), bounds)[::2]
        latest = np.maximum.reduceat(np.append(last, 0), bounds)[::2]
        running = np.append(0, busy.cumsum())
        self.projected_ns[spans] = latest - earliest
        self.busy_ns[spans] = np.maximum(self.busy_ns[spans], running[high] - running[low])
        self.operations[spans] = high - low

    def innermost(self) -> Array:
        """For each launch, then each copy, the span that most closely holds its call, or -1."""
        of_call = np.full(self._calls, -1)
        for spans, low, high, calls in self._threads:
            for span, begin, end in zip(spans.tolist(), low.tolist(), high.tolist(), strict=True):
                of_call[calls[begin:end]] = span
        of_work = np.full(self._rows, -1)
        for rows, calls in self._call_of:
            of_work[rows] = of_call[calls]
        return of_work


def all_regions(part: Part, wanted: list[str] | None = None) -> pa.Table:
    """The part's regions, then its ranges as regions."""
    regions = part.table("regions", wanted)
    if not len(part.table("ranges", ["start_ns"])):
        return regions
    spans = Spans(part)
    codes, paths = spans.path
    ranges = {
        "path": columns.texts(codes, paths),
        "name": spans.name,
        "start_ns": columns.integers(spans.start_ns),
        "host_ns": columns.integers(spans.duration_ns),
        "gpu_ns": columns.integers(spans.work.busy_ns),
        "replayed": columns.numbers(np.zeros(len(spans), bool)),
        "thread": columns.integers(spans.thread),
        **{name: spans.places[name] for name in PLACE},
    }
    added = make_table(REGIONS, len(spans), ranges).slice(spans.regions)
    return pa.concat_tables([regions, added.select(regions.column_names)])


def with_ranges_named(recording: Recording) -> Recording:
    """With the `region` of each launch and copy set to its range's path, where it has one."""
    if not len(recording.ranges) or not len(spans := Spans(recording)):
        return recording
    codes, paths = spans.path
    innermost = np.split(spans.work.innermost(), [len(recording.launches)])
    tables = {}
    for name, span in zip(_WORK, innermost, strict=True):
        table = recording.table(name)
        stored, known = read_texts(table["region"])
        chosen = np.where(span >= spans.regions, codes[span] + len(known), stored)
        position = table.schema.get_field_index("region")
        tables[name] = table.set_column(position, "region", columns.texts(chosen, known + paths))
    return replace(recording, **tables)
