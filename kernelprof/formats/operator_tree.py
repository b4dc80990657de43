"""Ties together operators of which a file has only the times, the threads and the numbers."""

import functools
import re
from collections import Counter, defaultdict
from functools import cached_property

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array
from kernelprof.common.nesting import innermost_around


def ids_of(rows: Array) -> pa.Array:
    """The ids of the operators in those rows, with null for -1."""
    return pa.array(rows + 1, mask=rows < 0)


@functools.lru_cache(maxsize=4096)
def _may_make(operator: str, node: str) -> bool:
    """Where a trace lacks the operator that made a node, an earlier one has its number."""
    if not operator.startswith("aten::"):
        return True
    stem = re.search(r"(\w+)Backward\d*$", node)
    return stem[1].lower() in operator.replace("_", "") if stem else "CppNode" not in node


class OperatorTree:
    """The timed operators of one process, by their starts."""

    def __init__(
        self,
        name: pa.Array,
        start: Array,
        end: Array,
        thread: Array,
        sequence: Array,
        forward_thread: Array,
    ) -> None:
        """A backward node has a positive `forward_thread`, which need not be the system's id."""
        self._name, self.start, self._end, self.thread = name, start, end, thread
        self._sequence, self._forward_thread = sequence, forward_thread

    def around(self, start: Array, end: Array, thread: Array) -> Array:
        """Finds the innermost operator around each of some calls, or -1."""
        if not (len(start) and len(self.start)):
            return np.full(len(start), -1)
        both = map(np.append, (self.start, self._end, self.thread), (start, end, thread))
        starts, ends, threads = both
        return innermost_around(starts, ends, threads, len(self.start))[len(self.start) :]

    @cached_property
    def parent(self) -> Array:
        return innermost_around(self.start, self._end, self.thread, len(self.start))

    @cached_property
    def made_by(self) -> Array:
        """For each backward node, the forward operator that made it, or -1.

        Operators bear the number of their thread's next node, so of those that share a number the
        last one made it.
        """
        found = np.full(len(self.start), -1)
        numbered, is_node = self._sequence >= 0, self._forward_thread > 0
        latest: defaultdict[int, dict[int, int]] = defaultdict(dict)
        forward = np.flatnonzero(numbered & ~is_node)
        forward = forward[np.lexsort((-self._end[forward], self.start[forward]))]
        for row, number, thread in zip(
            *(it.tolist() for it in (forward, self._sequence[forward], self.thread[forward])),
            strict=True,
        ):
            latest[number][thread] = row
        nodes = np.flatnonzero(numbered & is_node)
        for own in columns.runs(self._forward_thread[nodes]):
            candidates = [latest.get(number, {}) for number in self._sequence[nodes[own]].tolist()]
            for thread, _ in Counter(it for each in candidates for it in each).most_common(1):
                found[nodes[own]] = [each.get(thread, -1) for each in candidates]
        nodes = np.flatnonzero((found >= 0) & (self.start[found] <= self.start))
        checked, (codes, names) = np.full(len(found), -1), columns.read_texts(self._name)
        for node, row in zip(nodes.tolist(), found[nodes].tolist(), strict=True):
            # A function in C++ makes its node after it has called others.
            while "CppNode" in names[codes[node]] and self._has_parents_number(row):
                row = self.parent[row]
            checked[node] = row if _may_make(names[codes[row]], names[codes[node]]) else -1
        return checked

    def _has_parents_number(self, row: int) -> bool:
        return bool(
            self.parent[row] >= 0 and self._sequence[self.parent[row]] == self._sequence[row]
        )

    @cached_property
    def forward(self) -> Array:
        """For each backward node and all inside it, the forward operator, or -1."""
        if (self.made_by < 0).all():
            return self.made_by
        found, parents = self.made_by.tolist(), self.parent.tolist()
        is_node = (self._forward_thread > 0).tolist()
        for row in np.lexsort((-self._end, self.start)).tolist():
            if not is_node[row] and parents[row] >= 0:
                found[row] = found[parents[row]]
        return np.array(found)

    def columns(self) -> dict[str, pa.Array]:
        return {
            "operator": ids_of(np.arange(len(self.start))),
            "name": self._name,
            "parent": ids_of(self.parent),
            "forward": ids_of(self.forward),
            "library": columns.repeated("torch", columns.TEXT, len(self.start)),
            "start_ns": pa.array(self.start),
            "duration_ns": pa.array(self._end - self.start),
            "thread": pa.array(self.thread, mask=self.thread == NULL),
        }
