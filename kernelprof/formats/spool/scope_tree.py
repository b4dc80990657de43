"""The regions and decorated calls of part of a spool, as arrays. Index 0 is the root."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.input_limits import MOST_REGION_DEPTH, room_for_paths, shortened
from kernelprof.formats.spool.layout import ABSENT, CONTINUATION, FUNCTION, KERNEL, REPLAYED
from kernelprof.model.label import Label

#: Sums up, for a scope that goes on, the work that earlier parts of the spool have listed.
EARLIER = np.dtype([("scope", "u4"), ("duration_ns", "i8"), ("launches", "i8"), ("flags", "u1")])


@dataclass
class Habits:
    """The labels of decorated functions, by what any of their calls has been seen to do."""

    use_the_gpu: set[int] = field(default_factory=set)
    launch_several: set[int] = field(default_factory=set)
    #: Whether any scope, in a spool of several segments, outlives one around it.
    continue_scopes: bool = False


def durations(records: Array) -> Array:
    """Returns the durations as floats, so that one unmeasured duration makes a sum unknown."""
    return np.where(records["duration_ns"] == ABSENT, np.nan, records["duration_ns"])


class ScopeTree:
    def __init__(
        self,
        scopes: Array,
        launches: Array,
        earlier: Array,
        labels: Mapping[int, Label],
        habits: Habits,
    ) -> None:
        self._labels = labels
        self.ids, index = columns.factorize(np.append(np.uint32(0), scopes["id"]))
        self.rows = np.zeros(len(self.ids), scopes.dtype)
        self.rows["duration_ns"] = ABSENT
        # A scope written while it was open is there more than once.
        for is_closed in (False, True):
            chosen = (scopes["duration_ns"] != ABSENT) == is_closed
            self.rows[index[1:][chosen]] = scopes[chosen]
        self.parent = self.index_of(self.rows["parent"])
        self.parent[self.parent >= np.arange(len(self.ids))] = 0  # no damage may make a cycle
        self.label = self.rows["label"]
        self.closed = self.rows["duration_ns"] != ABSENT
        self.is_kernel = self.rows["kind"] == KERNEL
        self.is_continuation = self.rows["kind"] == CONTINUATION
        is_function = self.rows["kind"] == FUNCTION

        self.launches = self.sum_by_scope(launches) + self.sum_by_scope(
            earlier, earlier["launches"]
        )
        #: Calls that are exactly one launch, which takes their name.
        self.names_launch = self.is_kernel & (self.launches == 1)
        several = self._same_label(self.is_kernel & (self.launches > 1), habits.launch_several)
        #: Decorated calls that are timed as a whole.
        self.is_call = is_function | (self.is_kernel & several & (self.launches > 0))
        self.is_region = (self.is_call | ~self.is_kernel) & (self.label != 0)
        uses_gpu = self._same_label(is_function & self.rows["used_gpu"], habits.use_the_gpu)
        self.is_cpu_kernel = is_function & self.closed & ~uses_gpu

        #: Whether some regions nest too deep to have their whole path.
        self.is_cut = False
        self._levels = self._split_by_depth()
        self.paths: list[str] = []
        #: An index into `paths`, or -1 outside every region.
        self.path = self._find_paths()

    def index_of(self, ids: Array) -> Array:
        """Returns the row of each id, and the root's for an id that is not here."""
        index = np.minimum(np.searchsorted(self.ids, ids), len(self.ids) - 1)
        return np.where(self.ids[index] == ids, index, 0)

    def sum_by_scope(self, records: Array, weights: Array | None = None) -> Array:
        return np.bincount(self.index_of(records["scope"]), weights, minlength=len(self.rows))

    def inclusive_gpu_time(
        self, work: list[Array], spans: Array, going_on: Array
    ) -> tuple[Array, Array]:
        """Returns the GPU time in and below each scope (NaN if unknown), and if it has work.

        A scope that is `going_on` passes nothing up yet.
        """
        total, has_work = np.zeros(len(self.rows)), np.zeros(len(self.rows), bool)
        for records in work:
            total += self.sum_by_scope(records, durations(records))
            has_work |= self.sum_by_scope(records) > 0
        has_span = self.sum_by_scope(spans) > 0
        spanned = np.where(has_span, self.sum_by_scope(spans, durations(spans)), np.nan)
        for level in reversed(self._levels):
            level = level[~going_on[level]]
            # A span holds the launches seen on its stream, so the two are not added.
            seen = np.where(has_work[level], total[level], np.nan)
            total[level] = np.fmax(seen, spanned[level])
            busy = level[has_work[level] | has_span[level]]
            np.add.at(total, self.parent[busy], total[busy])
            has_work[self.parent[busy]] = True
        return total, has_work

    def holds_replays(self, *work: Array) -> Array:
        counts = [self.sum_by_scope(records[records["flags"] & REPLAYED != 0]) for records in work]
        return self.with_ancestors(np.sum(counts, axis=0) > 0)

    def with_ancestors(self, chosen: Array) -> Array:
        for level in reversed(self._levels):
            chosen[self.parent[level[chosen[level]]]] = True
        return chosen

    def _same_label(self, chosen: Array, known: set[int]) -> Array:
        known.update(np.unique(self.label[chosen]).tolist())
        return np.isin(self.label, list(known))

    def _split_by_depth(self) -> list[Array]:
        """The scopes at each depth below the root, outermost first."""
        depth = np.ones(len(self.rows), np.int64)
        depth[0] = 0
        ancestor = self.parent
        while ancestor.any():  # each round doubles the distance covered
            depth, ancestor = depth + depth[ancestor], ancestor[ancestor]
        if (too_deep := depth > MOST_REGION_DEPTH).any():
            self.is_cut = True
            while (climbs := too_deep & (depth[self.parent] >= MOST_REGION_DEPTH)).any():
                self.parent[climbs] = self.parent[self.parent[climbs]]
        return columns.runs(np.minimum(depth, MOST_REGION_DEPTH))[1:]

    def _find_paths(self) -> Array:
        path = np.full(len(self.rows), -1, np.int64)
        known: dict[str, int] = {}
        room = room_for_paths(len(self.rows))
        for level in self._levels:
            path[level] = path[self.parent[level]]
            regions = level[self.is_region[level]]
            steps, step_of = columns.factorize(((path[regions] + 1) << 32) | self.label[regions])
            indices = []
            for step in steps.tolist():
                above, name = (step >> 32) - 1, self._labels[step & 0xFFFFFFFF].name
                text = name if above < 0 else f"{self.paths[above]}/{name}"
                if (room := room - len(text)) < 0:
                    text, self.is_cut = shortened(text), True
                if text not in known:
                    known[text] = len(self.paths)
                    self.paths.append(text)
                indices.append(known[text])
            path[regions] = np.array(indices, np.int64)[step_of]
        return path
