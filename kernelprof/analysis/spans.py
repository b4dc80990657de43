"""A process's regions and ranges, how they nest, and their paths."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers, read_texts
from kernelprof.common.input_limits import MOST_PATH_STEPS, LimitError, room_for_paths, shortened
from kernelprof.formats.parts import Part, read_table, rows_by_place
from kernelprof.model.recording import PLACE
from kernelprof.model.vocabulary import MARK, PUSH_POP


def _joined(first: tuple[Array, list[str]], second: tuple[Array, list[str]]) -> pa.Array:
    later = np.where(second[0] < 0, -1, second[0] + len(first[1]))
    return columns.texts(np.concatenate([first[0], later]), [*first[1], *second[1]])


class Spans:
    """A part's regions, then its ranges without the marks, as one set of columns."""

    def __init__(self, part: Part) -> None:
        regions = read_table(
            part, "regions", ["name", "path", "start_ns", "host_ns", "thread", *PLACE]
        )
        ranges = read_table(part, "ranges")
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
            [regions.select(list(PLACE)), ranges.select(list(PLACE)).take(pa.array(kept))]
        )
        self.by_place = rows_by_place(self.places)

    def __len__(self) -> int:
        return len(self.start_ns)

    def by_thread(self, rows: Array) -> Iterator[Array]:
        """Yields each thread's rows, outer spans before those that they hold."""
        for group in columns.runs(self.thread[rows]):
            own = rows[group]
            yield own[np.lexsort((-self.duration_ns[own], self.start_ns[own]))]

    @cached_property
    def nesting(self) -> tuple[Array, Array]:
        """Each span's parent (-1 for none) and depth. Only pushed ranges and regions nest."""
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
        """Each span's code, and the paths. A range adds `domain:name` to its parent's path."""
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
