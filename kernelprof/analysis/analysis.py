"""One profile, and every result that has been asked of it."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from kernelprof.analysis import company, tables
from kernelprof.analysis.attribution import Attribution
from kernelprof.analysis.callers import Cause, causes
from kernelprof.analysis.communication import communication
from kernelprof.analysis.executors import Cluster, Executor, Local
from kernelprof.analysis.kernels import Kernels
from kernelprof.analysis.lines import Lines
from kernelprof.analysis.memory import DeviceMemory, merge_peaks, peaks
from kernelprof.analysis.regions import Regions
from kernelprof.analysis.sampled import Choice, choose_launches
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.series import Series
from kernelprof.analysis.usage import Timelines
from kernelprof.analysis.uses import uses
from kernelprof.common.errors import UsageError
from kernelprof.common.progress import Progress
from kernelprof.formats.parts import Place
from kernelprof.formats.source import Source, source_of
from kernelprof.model.attribution import Communication
from kernelprof.model.device import Device
from kernelprof.model.library import is_collective
from kernelprof.model.notice import messages
from kernelprof.model.recording import Recording
from kernelprof.model.statistics import ApiStatistics, CopyStatistics, RegionNode, Statistics
from kernelprof.model.vocabulary import api_name

Key = TypeVar("Key")
_OF_CHOSEN = (
    *(*company.COLUMNS, "bytes", "grid", "block", "caller"),
    *("registers_per_thread", "shared_bytes", "active_blocks_per_sm"),
)
_LEAST_REGION_SHARE = 0.01


class Totals(NamedTuple):
    """The summed times of GPU kernels, of CPU kernels' own code, and of copies."""

    gpu_ns: int
    host_ns: int
    copies_ns: int


def _silent(done: int, total: int) -> None:
    pass


def largest_first(found: dict[Key, Statistics]) -> dict[Key, Statistics]:
    """Sorts by total time, and equal totals by their keys."""
    keys: Any = found.keys()
    return {
        key: found[key] for key in sorted(sorted(keys), key=lambda k: -(found[k].total_ns or 0))
    }


class Analysis:
    """The results of one profile. Each is worked out on first use, and only once."""

    def __init__(
        self, executor: Executor, progress: Progress = _silent, is_running: bool = False
    ) -> None:
        self.scans = Scans(executor, progress, is_running)
        self._last_piece: tuple[int, pa.Table] | None = None

    @classmethod
    def load(
        cls,
        sources: Sequence[Source],
        progress: Progress = _silent,
        is_running: bool = False,
        rank: int | None = None,
    ) -> Self:
        """Makes an analysis that may be kept. Only a large `.kprof` is read again later."""
        return cls(Local(sources, progress, None), progress, is_running)._of_rank(rank)

    @classmethod
    def of(cls, recording: Recording) -> Self:
        return cls.load([source_of(recording)])

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        sources: Sequence[Source],
        progress: Progress = _silent,
        scheduler: str | None = None,
        rank: int | None = None,
    ) -> Iterator[Self]:
        """Analyses files for the length of a block, on a Dask cluster if given a `scheduler`."""
        with contextlib.ExitStack() as stack:
            if scheduler:
                yield cls(Cluster(sources, progress, stack, scheduler), progress)._of_rank(rank)
            else:
                yield cls(Local(sources, progress, stack), progress)._of_rank(rank)

    def _of_rank(self, rank: int | None) -> Self:
        if rank is None:
            return self
        places = {place for found in self.scans.places.values() for place in found}
        if places and not any(place.rank == rank for place in places):
            ranks = sorted({place.rank for place in places if place.rank is not None})
            has = f"its ranks go from {ranks[0]} to {ranks[-1]}" if ranks else "it has no ranks"
            raise UsageError(f"the profile has no rank {rank}: {has}")
        return self.of_places({place for place in places if place.rank == rank})

    def of_places(self, places: Collection[Place]) -> Self:
        """Makes an analysis of those processes and windows alone, which reads the same files."""
        return type(self)(*self.scans.narrowed(places))

    @cached_property
    def ranks(self) -> dict[str, set[Place]]:
        """The places of each rank, or of each process that has none, by a name such as "rank 3"."""
        found: dict[str, set[Place]] = {}
        for place in sorted(
            {it for own in self.scans.places.values() for it in own}, key=Place.order
        ):
            found.setdefault(str(place), set()).add(place)
        return found

    @cached_property
    def facts(self) -> Recording:
        """Everything that the profile says, apart from its tables."""
        return self.scans.facts()

    def with_facts(self, facts: Recording) -> Self:
        """Returns a copy with other facts, which shares the results worked out so far."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), facts=facts)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A database cannot be pickled, so the recording is."""
        return type(self).of, (self.recording(),)

    @cached_property
    def used_devices(self) -> list[Device]:
        return [device for survey in self.scans.surveys for device in survey.used_devices]

    def recording(self) -> Recording:
        """Reads the whole profile into memory."""
        return tables.recording(self.scans, self.facts)

    def table(self, name: str) -> pa.Table:
        """Reads a whole table, in the form that `Profile.to_arrow` gives."""
        return tables.table(self.scans, name)

    def launches_from(self, first: int) -> Iterator[tuple[int, pa.Table]]:
        """Yields pieces of the launches from row `first` on, each with its first row's number."""
        if (last := self._last_piece) and last[0] <= first < last[0] + len(last[1]):
            yield last  # as for a loop over indices
            first = last[0] + len(last[1])
        firsts = self.scans.first_launches.tolist()
        parts = [part for part in self.scans.having("launches") if firsts[part + 1] > first]
        task = functools.partial(tables.pieces_of, "launches", None)
        position = firsts[parts[0]] if parts else 0
        for piece in self.scans.run([(part, task) for part in parts], apart=True):
            if position + len(piece) > first:
                self._last_piece = position, piece
                yield position, piece
            position += len(piece)

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(self.scans, self.facts)

    @cached_property
    def chosen_launches(self) -> list[Choice]:
        """For each GPU kernel, the launches that stand for it."""
        return choose_launches(self.kernels, self.facts.counters)

    @cached_property
    def chosen_records(self) -> dict[int, dict[str, Any]]:
        """Some columns of the chosen launches and of their follow-ups, by row number."""
        later = {row for row in self.facts.counters.follow_ups.values() if row is not None}
        rows = [*later, *(row for choice in self.chosen_launches for row in choice.rows)]
        found = self.scans.launches_at(np.array(rows, np.int64), _OF_CHOSEN)
        return dict(zip(rows, found.to_pylist(), strict=True))

    @cached_property
    def chosen_company(self) -> dict[int, company.Company]:
        """What the chosen launches ran with. One that was replayed for counters ran alone."""
        counted = set(self.facts.counters.launches.tolist())
        records = {row: it for row, it in self.chosen_records.items() if row not in counted}
        return company.company(self.scans, records)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.scans, self.facts, self.kernels.identities)

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines(self.scans, self.facts, self.kernels.shown)

    @cached_property
    def copy_series(self) -> Series:
        return self.scans.series("copies", ["kind"], ["duration_ns", "bytes"])

    @cached_property
    def copies(self) -> dict[str, CopyStatistics]:
        """The statistics of each kind of copy, largest total first."""
        times, sizes = (
            self.copy_series.statistics(c, lambda key: key[0]) for c in ("duration_ns", "bytes")
        )
        return {
            kind: CopyStatistics(
                **vars(timed), kind=kind, bytes=sizes.get(kind, Statistics()).total_ns
            )
            for kind, timed in largest_first(dict.fromkeys(sizes, Statistics()) | times).items()
        }

    @cached_property
    def totals(self) -> Totals:
        return Totals(
            self.kernels.total_ns(on_host=False),
            self.kernels.total_ns(on_host=True),
            sum(copy.total_ns or 0 for copy in self.copies.values()),
        )

    @cached_property
    def api_series(self) -> Series:
        return self.scans.series("api", ["name"], ["duration_ns"])

    @cached_property
    def api(self) -> dict[str, ApiStatistics]:
        """The statistics of each API function, largest total first."""
        found = self.api_series.statistics("duration_ns", lambda key: api_name(key[0]))
        return {
            name: ApiStatistics(**vars(it), name=name) for name, it in largest_first(found).items()
        }

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.scans)

    @cached_property
    def costliest_regions(self) -> list[RegionNode]:
        """The notable regions by their own host time, without the calls of CPU kernels."""
        notable = (it for it in self.regions.tree if it.own_share >= _LEAST_REGION_SHARE)
        plain = (it for it in notable if it.label not in self.kernels.on_host)
        return sorted(plain, key=lambda it: -it.own_ns)

    @property
    def dominant_region(self) -> RegionNode | None:
        """The region that takes longer than all kernels and copies, even if it waits for them."""
        if not self.costliest_regions or messages(self.facts.notices, "narrowed"):
            return None
        node, (gpu_ns, host_ns, copies_ns) = self.costliest_regions[0], self.totals
        is_ahead = node.own_ns > host_ns + 2 * (gpu_ns + copies_ns)
        return node if is_ahead and node.own_ns > self.regions.outside_ns else None

    @cached_property
    def memory(self) -> list[DeviceMemory]:
        return merge_peaks(self.scans.each(peaks, "allocations"))

    @cached_property
    def attribution(self) -> Attribution:
        grouping = self.kernels.grouping()
        timings = set(map(grouping.best, grouping.timings))
        return Attribution(uses(self.scans, timings), self.kernels.shown)

    @cached_property
    def communication(self) -> list[Communication]:
        has_any = any(is_collective(kernel.name) for kernel in self.kernels.identities)
        return communication(self.scans) if has_any else []

    @cached_property
    def causes(self) -> list[Cause]:
        return causes(self.scans, self.kernels.shown)
