"""Each kernel's launches: their times in order, their shapes, and those with counters."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis import durations
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.database import Database
from kernelprof.analysis.kernels import KEY, Timing, by_full_name
from kernelprof.analysis.launch_values import LaunchValues, Sample
from kernelprof.analysis.series import Key, Piece, Series, keyed, statistics
from kernelprof.common import columns
from kernelprof.common.columns import NULL, read_integers, read_shapes
from kernelprof.formats.parts import Part
from kernelprof.hardware.occupancy import Demand
from kernelprof.model.device import Device
from kernelprof.model.statistics import KernelStatistics, Statistics

MOST_SHAPES = 12
_EXTENTS, _RESOURCES = ("grid", "block"), ("registers_per_thread", "shared_bytes")
_VALUES = dict.fromkeys(("start_ns", "duration_ns", "shape"), pa.int64())
_LARGEST_SHAPES = f"""
    SELECT id, shape, count(*), min(t.rowid) AS first, count(*) OVER (PARTITION BY id)
    FROM {{}} t JOIN ids USING (key) WHERE (duration_ns IS NOT NULL) = is_timed GROUP BY id, shape
    QUALIFY row_number() OVER (
        PARTITION BY id ORDER BY coalesce(sum(duration_ns), 0) DESC, first
    ) <= {MOST_SHAPES}
    ORDER BY id, coalesce(sum(duration_ns), 0) DESC, first"""


class Shape(NamedTuple):
    """Launches of a kernel that were made alike."""

    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    registers: int | None
    shared_bytes: int | None
    launches: int
    total_ns: float | None
    median_ns: float | None


def _with_shapes(part: Part, database: Database) -> Iterator[Piece]:
    """Yields the launches with a hash for their shape, as shapes may be too many to list."""
    for piece in part.pieces("launches", [*KEY, "start_ns", "duration_ns", *_EXTENTS, *_RESOURCES]):
        sizes = [size for name in _EXTENTS for size in read_shapes(piece[name]).T]
        shapes = columns.hashed(*sizes, *(read_integers(piece[name]) for name in _RESOURCES))
        piece = piece.drop_columns([*_EXTENTS, *_RESOURCES])
        yield keyed(piece.append_column("shape", pa.array(shapes.view(np.int64))), *KEY)


class KernelLaunches:
    """The launches behind the statistics of some kernels, looked up by the name shown."""

    def __init__(
        self, analysis: Analysis, kernels: Sequence[KernelStatistics], wanted: Sequence[str]
    ) -> None:
        """`wanted` are the metrics that will be looked up."""
        self._analysis, scans = analysis, analysis.scans
        self._kernels = {Timing(k.full_name or "", k.timer, k.replayed): k for k in kernels}
        self._series = Series(scans.database, _VALUES, scans.each(_with_shapes, "launches"))
        self._samples = self._series.sample(self._name_of)
        self._counted = set(analysis.facts.counters.launches.tolist())
        self._sampled = {k.name: k for k in LaunchValues(analysis, wanted).kernels((), None)}
        #: Those that took most time, and how many there are.
        self.shapes: dict[str, list[Shape]] = {}
        self.shape_counts: dict[str, int] = {}
        self._find_shapes({kernel.name: kernel for kernel in kernels})

    def _name_of(self, key: Key) -> str | None:
        kernel = self._kernels.get(by_full_name(key))
        return kernel.name if kernel else None

    def spread(self, kernel: KernelStatistics) -> dict[str, Any] | None:
        """Describes how a kernel's times are spread, and how they move from start to end."""
        fraction, sample = self._samples[kernel.name]
        times = sample["duration_ns"][np.argsort(sample["start_ns"], kind="stable")]
        return durations.spread(times[times != NULL].astype(float), kernel.median_ns, fraction)

    def _find_shapes(self, kernels: dict[str, KernelStatistics]) -> None:
        series, scans = self._series, self._analysis.scans
        names, _, ids = series.grouping(self._name_of)
        is_timed = pa.array([kernels[name].count > 0 for name in names], pa.bool_()).take(ids["id"])
        found = scans.database.rows(
            _LARGEST_SHAPES.format(series.table), ids=ids.append_column("is_timed", is_timed)
        )
        numbers, hashes, counts, firsts, _ = np.array(found, np.int64).reshape(-1, 5).T
        largest = pa.table({"kernel": numbers, "shape": hashes, "id": np.arange(len(found))})
        rows = f"""SELECT l.id, duration_ns AS value FROM {series.table} t JOIN ids USING (key)
            JOIN largest l ON l.kernel = ids.id AND l.shape = t.shape"""
        times = statistics(
            scans.database, rows, dict(enumerate(counts.tolist())), ids=ids, largest=largest
        )
        records = scans.launches_at(firsts, [*_EXTENTS, *_RESOURCES]).to_pylist()
        for index, ((number, _, count, _, shapes), record) in enumerate(
            zip(found, records, strict=True)
        ):
            own = times.get(index, Statistics())
            grid, block = (record[name] and tuple(record[name]) for name in _EXTENTS)
            registers, shared = (record[name] for name in _RESOURCES)
            shape = Shape(grid, block, registers, shared, count, own.total_ns, own.median_ns)
            self.shapes.setdefault(names[number], []).append(shape)
            self.shape_counts[names[number]] = shapes

    def demand(self, row: int) -> Demand | None:
        """What a chosen launch's blocks ask for, if all of it is known."""
        record = self._analysis.chosen_records[row]
        threads = math.prod(record["block"] or [0])
        registers, shared = (record[name] for name in _RESOURCES)
        is_known = threads and None not in (registers, shared) and min(registers, shared) >= 0
        return Demand(threads, registers, shared) if is_known else None

    def device(self, row: int | None) -> Device | None:
        """Returns the device that a chosen launch ran on."""
        index = None if row is None else self._analysis.chosen_records[row]["device"]
        return None if index is None else self._analysis.facts.device(index)

    def counted(self, name: str) -> list[Sample]:
        """The launches with counters, those that stand for most time first."""
        if (kernel := self._sampled.get(name)) is None:
            return []
        order = sorted(
            range(len(kernel.samples)), key=lambda i: (i != kernel.typical, -kernel.weights[i])
        )
        return [kernel.samples[i] for i in order if kernel.samples[i].row in self._counted]

    def typical(self, name: str) -> Sample | None:
        """The launch that the headline describes, unless only others have counters."""
        kernel = self._sampled.get(name)
        return kernel and next(iter(self.counted(name)), kernel.samples[kernel.typical])
