"""Cuts a spool into segments that are joined up one at a time, in bounded memory.

A scope's launches arrive after it has ended, and an outer scope may last the whole run. So a scope
is carried from segment to segment until nothing later refers to it, with the sum of its work.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.formats.spool.layout import (
    ABSENT,
    CONTINUATION,
    FUNCTION,
    RECORDS,
    REGION,
    REPLAYED,
    STREAM_SPAN,
    Chunk,
    Spool,
)
from kernelprof.formats.spool.scope_tree import EARLIER, Habits, ScopeTree, durations

SEGMENT_BYTES = 8 << 20

_CARRIED = ("scopes", "launches", "work")


class Segment:
    """`launches` and `copies` are those to list now, and `ended` marks the scopes likewise."""

    def __init__(
        self,
        spool: Spool,
        chunks: Sequence[Chunk],
        carried: dict[str, Array],
        needed_later: Array | None,
        habits: Habits,
    ) -> None:
        """`needed_later` are ids of scopes; None for the last segment."""
        self.chunks, self.is_last = chunks, needed_later is None
        scopes, launches, self.work = (
            np.concatenate([carried[name], spool.records(name, chunks)]) for name in _CARRIED
        )
        self.copies, earlier = spool.records("copies", chunks), carried["earlier"]
        is_span = launches["flags"] & STREAM_SPAN != 0
        self.tree = tree = ScopeTree(scopes, launches[~is_span], earlier, spool.labels, habits)

        going_on = np.zeros(len(tree.rows), bool)
        if needed_later is not None:
            going_on = tree.with_ancestors(~tree.closed | np.isin(tree.ids, needed_later))
            going_on[0] = False
        self.ended = tree.closed & ~going_on
        # A call's only launch takes its name, unless another follows.
        scope = tree.index_of(launches["scope"])
        undecided = (tree.rows["kind"] != REGION) & (tree.launches == 1)
        waits = going_on[scope] & (is_span | undecided[scope])
        self.launches, self.spans = launches[~waits & ~is_span], launches[~waits & is_span]

        self.gpu_ns, has_work = tree.inclusive_gpu_time(
            [self.launches, self.copies, earlier], self.spans, going_on
        )
        self.replayed = tree.holds_replays(self.launches, earlier)
        #: Scopes that gave the GPU something to do besides their own launches.
        self.does_more = tree.sum_by_scope(self.copies) + tree.sum_by_scope(earlier) > 0
        self.does_more[tree.parent] = True

        self._has_work = has_work
        summed = self._summed(going_on & has_work, "id")
        summed["launches"] = np.where(undecided, 0, tree.launches)[going_on & has_work]
        self.carried = {
            "scopes": tree.rows[going_on],
            "launches": launches[waits],
            "work": self.work[going_on[tree.index_of(self.work["scope"])]],
            "earlier": summed,
        }
        #: The work in continuations, by the scopes that they continue.
        self.continued = self._summed(self.ended & has_work & tree.is_continuation, "continues")

    def _summed(self, chosen: Array, by: str) -> Array:
        summed = np.zeros(np.count_nonzero(chosen), EARLIER)
        summed["scope"] = self.tree.rows[by][chosen]
        summed["duration_ns"] = np.nan_to_num(self.gpu_ns[chosen], nan=ABSENT)
        summed["flags"] = REPLAYED * self.replayed[chosen]
        return summed

    def add_continued(self, work: Array) -> None:
        """It counts for those scopes alone: some of those around them had ended by then."""
        tree = self.tree
        gets = (tree.sum_by_scope(work) > 0) & (tree.sum_by_scope(self.spans) == 0)
        later = tree.sum_by_scope(work, durations(work))
        self.gpu_ns[gets] = (np.where(self._has_work, self.gpu_ns, 0) + later)[gets]
        self.replayed |= tree.sum_by_scope(work, work["flags"]) > 0
        self.does_more |= gets


def segments(spool: Spool) -> Iterator[Segment]:
    groups: list[list[Chunk]] = [[]]
    size = 0
    for chunk in spool.chunks:
        if size >= SEGMENT_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(chunk)
        size += sum(length for _, length in chunk.values())

    habits = Habits()
    needs = _needed_later(spool, groups, habits) if len(groups) > 1 else []

    def each() -> Iterator[Segment]:
        carried = {name: np.empty(0, RECORDS[name]) for name in _CARRIED}
        carried["earlier"] = np.empty(0, EARLIER)
        for chunks, needed in zip(groups, [*needs, None], strict=True):
            segment = Segment(spool, chunks, carried, needed, habits)
            carried = segment.carried
            yield segment

    # Holding a scope back for its continuations would hold back all that it ever overlapped.
    ahead = [segment.continued for segment in each()] if habits.continue_scopes else []
    for segment in each():
        segment.add_continued(np.concatenate(ahead) if ahead else segment.continued)
        yield segment


def _needed_later(spool: Spool, groups: list[list[Chunk]], habits: Habits) -> list[Array]:
    """For each group but the last, the scopes entered by then that have work in a later one."""
    newest, looks_back = [0], []
    for chunks in groups:
        scopes = spool.records("scopes", chunks)
        on_gpu = (scopes["kind"] == FUNCTION) & scopes["used_gpu"]
        habits.use_the_gpu.update(np.unique(scopes["label"][on_gpu]).tolist())
        habits.continue_scopes |= bool((scopes["kind"] == CONTINUATION).any())
        ids = np.concatenate(
            [spool.records(name, chunks)["scope"] for name in ("launches", "copies")]
        )
        looks_back.append(np.unique(ids[ids <= newest[-1]]))
        newest.append(max(newest[-1], int(scopes["id"].max(initial=0))))
    needs = [np.empty(0, np.uint32)]
    for index in range(len(groups) - 1, 0, -1):
        ids = np.union1d(needs[-1], looks_back[index])
        needs.append(ids[ids <= newest[index]])
    return needs[:0:-1]
