"""Goes through every timeline of a profile, and adds up how each GPU was used."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from kernelprof.analysis.database import Database
from kernelprof.analysis.identity import with_shown_names
from kernelprof.analysis.origins import Origins
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.stretches import stretches
from kernelprof.analysis.timeline import Timeline, covered, of_work
from kernelprof.analysis.unrecorded import Unrecorded
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array
from kernelprof.formats.parts import Part, Place
from kernelprof.model.recording import Recording

Result = TypeVar("Result")


@dataclass
class Usage:
    """One process's use of one GPU in one window, from its first work to its last."""

    place: Place
    device: int
    first_ns: int
    last_ns: int
    #: Kernels, copies and memsets.
    items: int = 0
    #: Of its kernels.
    names: set[str] = field(default_factory=set)
    launches: int = 0
    collectives: int = 0
    #: Sums of durations, of the collectives and of the other kernels.
    collectives_ns: int = 0
    computing_ns: int = 0
    #: The time in which any kernel ran, and in which anything did.
    kernels_ns: int = 0
    busy_ns: int = 0
    #: The GPU's idle time after the first call whose work has no record.
    doubtful_ns: int = 0
    lacks_graphs: bool = False

    @property
    def span_ns(self) -> int:
        return self.last_ns - self.first_ns

    def add(self, timeline: Timeline, lacking: Unrecorded) -> None:
        start, end, is_kernel = timeline.start, timeline.end, timeline.is_kernel
        waiting = timeline.duration[timeline.is_collective]
        self.items += len(start)
        self.names.update(timeline.kernel_names)
        self.launches += int(is_kernel.sum())
        self.collectives += len(waiting)
        self.collectives_ns += int(waiting.sum())
        self.computing_ns += int(timeline.duration[is_kernel].sum() - waiting.sum())
        self.kernels_ns += covered(start[is_kernel], end[is_kernel], self.last_ns)
        self.busy_ns += covered(start, end, self.last_ns)
        self.last_ns = max(self.last_ns, int(end.max()))
        self.lacks_graphs = lacking.graphs > 0
        if lacking.first_ns is not None:
            since, until = np.array([[lacking.first_ns], [self.last_ns]])
            self.doubtful_ns += int(timeline.idle_within(since, until)[0])


class Breakdown(NamedTuple):
    """GPU time summed over `timelines`. A copy counts only while no kernel runs."""

    kernels_ns: int
    copies_ns: int
    idle_ns: int
    timelines: int

    @property
    def total_ns(self) -> int:
        return self.kernels_ns + self.copies_ns + self.idle_ns


class Timelines:
    def __init__(self, scans: Scans, facts: Recording, shown: Mapping[str, str]) -> None:
        """`shown` has the name to show for each kernel's full name."""
        self._scans, self._shown = scans, shown
        self._facts = Recording(facts.toolkit, devices=facts.devices, origin_ns=facts.origin_ns)
        self._usages: list[Usage] | None = None

    def map(self, check: Callable[[Timeline], Result]) -> list[tuple[Usage, list[Result]]]:
        """Calls `check` on each stretch of each timeline, perhaps on another machine."""
        task = functools.partial(_check_part, check, self._facts, self._shown)
        tasks = [
            (part, functools.partial(task, self._scans.surveys[part].unrecorded))
            for part in self._scans.having("launches", "copies")
        ]
        found = sorted(
            self._scans.run(tasks, apart=True), key=lambda it: (it[0].place.order(), it[0].device)
        )
        self._usages = [usage for usage, _ in found]
        return found

    def breakdown(self, places: Collection[Place] | None = None) -> Breakdown:
        """Where the GPUs' time went, for all `places` or some: to kernels, copies, or nothing."""
        usages = self._usages or [usage for usage, _ in self.map(_nothing)]
        if places is not None:  # a part that was set apart from another has a new window
            processes = {place[:3] for place in places}
            usages = [usage for usage in usages if usage.place[:3] in processes]
        kernels, busy = sum(it.kernels_ns for it in usages), sum(it.busy_ns for it in usages)
        idle = sum(usage.span_ns for usage in usages) - busy
        return Breakdown(kernels, busy - kernels, idle, len(usages))


def _nothing(timeline: Timeline) -> None:
    pass


def _check_part(
    check: Callable[[Timeline], Result],
    facts: Recording,
    shown: Mapping[str, str],
    unrecorded: Mapping[Place, Unrecorded],
    part: Part,
    database: Database,
) -> Iterator[tuple[Usage, list[Result]]]:
    found: dict[tuple[Place, int], tuple[Usage, list[Result]]] = {}
    # A part that was set apart from another has a new window.
    lacking = {place[:3]: it for place, it in unrecorded.items()}
    with Origins(part, database) as origins:
        for place, stretch in stretches(part, facts, dict.fromkeys(("launches", "copies", "api"))):
            stretch = replace(stretch, launches=with_shown_names(stretch.launches, shown))
            for device, rows in _rows_by_device(stretch):
                before = found.get((place, device))
                since = before[0].last_ns if before else None
                timeline = Timeline(stretch, place, device, rows, since, origins.of_calls)
                began = int(timeline.start[0])
                usage, results = found.setdefault(
                    (place, device), (Usage(place, device, began, began), [])
                )
                usage.add(timeline, lacking.get(place[:3], Unrecorded()))
                results.append(check(timeline))
    return iter(found.values())


def _rows_by_device(stretch: Recording) -> Iterator[tuple[int, Array]]:
    """Yields each device with the rows of its work that were timed on the GPU's clock."""
    timed = (of_work(stretch, "start_ns") != NULL) & (of_work(stretch, "duration_ns") != NULL)
    timed[: len(stretch.launches)] &= ~columns.is_in(stretch.launches["timer"], ["host", "event"])
    rows, devices = np.flatnonzero(timed), np.maximum(of_work(stretch, "device"), 0)
    return ((int(devices[rows[own[0]]]), rows[own]) for own in columns.runs(devices[rows]))
