"""Ties GPU work to the ranges and regions in which the host asked for it, by time and thread.

A range owns the work whose API call lies wholly inside it, on its thread. PyTorch runs a backward
pass on threads of its own, whose work also belongs to the ranges of the thread that waits for it.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.correlations import WORK, Places
from kernelprof.analysis.database import Database
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array
from kernelprof.formats.parts import Part
from kernelprof.model.vocabulary import PYTORCH_STEP

_TIMED = ("start_ns", "duration_ns", "correlation")
_LATEST = np.iinfo(np.int64).max
_WORK_BY_CALL = """
    WITH calls AS (
        SELECT rowid AS call, * FROM {api} WHERE rowid IN (
            SELECT min(rowid) FROM {api} WHERE start_ns IS NOT NULL GROUP BY place, correlation
        )
    )
    SELECT place, thread, call, c.start_ns, c.start_ns + coalesce(c.duration_ns, 0),
        w.rowid, w.start_ns, w.duration_ns
    FROM {work} w JOIN calls c USING (place, correlation)
    ORDER BY place, thread, c.start_ns, call"""

_WAITING_THREADS = """
    SELECT place, b.thread, mode(f.thread) FROM {0} b JOIN {0} f USING (place)
    WHERE b.forward = f.operator AND b.thread <> f.thread GROUP BY ALL"""


def has_backward_passes(part: Part) -> bool:
    return any(piece[0].null_count < len(piece) for piece in part.pieces("operators", ["forward"]))


class Projection:
    """The GPU work that each span asked for. The times are NULL where it asked for none."""

    def __init__(self, spans: Spans, part: Part, database: Database, by_work: bool = False) -> None:
        self._spans = spans
        #: The calls that made the work; a graph launch is one.
        self.operations = np.zeros(len(spans), np.int64)
        #: With `by_work`: for each launch, then each copy, the innermost span around its call.
        self.innermost = np.full(sum(map(part.rows, WORK)) * by_work, -1, np.int32)
        #: Likewise, whether that span is another thread's, which waited for a backward pass.
        self.is_awaited = np.zeros(len(self.innermost), bool)
        #: The time of such work, which `busy_ns` includes.
        self.awaited_ns = np.zeros(len(spans), np.int64)
        self._busy, self._last = np.full((2, len(spans)), NULL)
        self._first = np.full(len(spans), _LATEST)
        self._last_call = -1
        if len(spans) and part.rows("api"):
            self._project(part, database)
        #: The sum of the durations, and the time from the first start to the last end.
        self.busy_ns = self._busy
        self.projected_ns = np.where(self._last == NULL, NULL, self._last - self._first)

    def _project(self, part: Part, database: Database) -> None:
        spans = self._spans
        places = Places({place: number for number, place in enumerate(spans.by_place)})
        # PyTorch's steps get the work of all threads, as another launches the backward pass.
        is_step = columns.where(spans.name, lambda name: name.startswith(PYTORCH_STEP))
        steps = {places[place]: rows[is_step[rows]] for place, rows in spans.by_place.items()}
        of_thread: dict[tuple[int, ...], Array] = {
            (places[place], int(spans.thread[own[0]])): own
            for place, rows in spans.by_place.items()
            for own in spans.by_thread(rows[spans.stays[rows]])
        }
        none, waiting = np.empty(0, np.int64), _waiting_threads(part, database, places)
        for place, thread, (call, began, ended, row, start, duration) in _by_thread(
            part, database, places
        ):
            own, ended = of_thread.get((place, thread), none), np.maximum.accumulate(ended)
            waiter = of_thread.get(waiting.get((place, thread), ()), none)
            for chosen in (waiter, own) if len(self.innermost) else ():
                for span, low, high in zip(*self._inside(chosen, began, ended), strict=True):
                    self.innermost[row[low:high]] = span
                    self.is_awaited[row[low:high]] = chosen is not own
            timed = (start != NULL) & (duration != NULL)
            call, began, ended, start, duration = (
                c[timed] for c in (call, began, ended, start, duration)
            )
            busy = np.append(0, duration.cumsum())
            found, low, high = self._inside(waiter, began, ended)
            self.awaited_ns[found] += busy[high] - busy[low]
            both = np.append(own, waiter)
            for chosen, until in ((steps.get(place, none), began), (both[~is_step[both]], ended)):
                found, low, high = self._inside(chosen, began, until)
                self._busy[found] = np.maximum(self._busy[found], 0) + busy[high] - busy[low]
            self._extend(*self._inside(own, began, ended), call, start, start + duration)

    def _inside(self, spans: Array, began: Array, ended: Array) -> tuple[Array, Array, Array]:
        """Finds the spans that hold any of the calls, with each one's slice of the calls."""
        begin = self._spans.start_ns[spans]
        low = np.searchsorted(began, begin)
        high = np.searchsorted(ended, begin + self._spans.duration_ns[spans], "right")
        return spans[low < high], low[low < high], high[low < high]

    def _extend(
        self, spans: Array, low: Array, high: Array, call: Array, start: Array, end: Array
    ) -> None:
        if not len(call):
            return
        calls = np.append(0, (np.diff(call, prepend=self._last_call) != 0).cumsum())
        self._last_call = call[-1]
        self.operations[spans] += calls[high] - calls[low]
        bounds = np.column_stack([low, high]).ravel()
        earliest = np.minimum.reduceat(np.append(start, 0), bounds)[::2]
        latest = np.maximum.reduceat(np.append(end, 0), bounds)[::2]
        self._first[spans] = np.minimum(self._first[spans], earliest)
        self._last[spans] = np.maximum(self._last[spans], latest)


def _waiting_threads(
    part: Part, database: Database, places: Places
) -> dict[tuple[int, int], tuple[int, int]]:
    """For each place and thread of backward passes, those of the forward operators."""
    if not has_backward_passes(part):
        return {}
    with places.store(database, part, ["operators"], ["operator", "forward", "thread"]) as table:
        found = database.rows(_WAITING_THREADS.format(table))
    return {(place, thread): (place, waiter) for place, thread, waiter in found}


def _by_thread(
    part: Part, database: Database, places: Places
) -> Iterator[tuple[int, int, list[Array]]]:
    """Yields batches of one thread's GPU work, in the order of its API calls."""
    with (
        places.store(database, part, ["api"], [*_TIMED, "thread"]) as api,
        places.store(database, part, WORK, _TIMED) as work,
    ):
        for batch in database.batches(_WORK_BY_CALL.format(api=api, work=work)):
            place, thread, *rest = map(columns.read_integers, batch.columns)
            cuts = np.flatnonzero((place[1:] != place[:-1]) | (thread[1:] != thread[:-1])) + 1
            for low, high in zip([0, *cuts], [*cuts, len(batch)], strict=True):
                yield int(place[low]), int(thread[low]), [column[low:high] for column in rest]
