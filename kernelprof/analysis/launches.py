"""Each kernel's launches: their times in order, their shapes, and those with counters."""

from typing import NamedTuple

import numpy as np

from kernelprof.analysis.identity import identities
from kernelprof.analysis.sampled import Subjects
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers, read_shapes
from kernelprof.hardware import derived, roofline
from kernelprof.hardware.occupancy import Demand
from kernelprof.model.device import Device
from kernelprof.model.recording import Recording
from kernelprof.model.timings import Timings
from kernelprof.rules import loads as hardware
from kernelprof.rules.sample import Kernel, Sample

_RESOURCES = ("registers_per_thread", "shared_bytes")


class Shape(NamedTuple):
    """Launches of a kernel that were made alike."""

    grid: tuple[int, ...] | None
    block: tuple[int, ...] | None
    registers: int | None
    shared_bytes: int | None
    launches: int
    total_ns: float | None
    median_ns: float | None


def _group(keys: Array) -> Array:
    """A code for each distinct row."""
    codes = np.zeros(len(keys), np.int64)
    for column in keys.T:
        if (column != column[0]).any():
            distinct, own = columns.factorize(column)
            codes = columns.factorize(codes * len(distinct) + own)[1]
    return codes


class KernelLaunches:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        launches = recording.launches
        self.rows = {kernel.shown: kernel.rows for kernel in identities(launches)}
        self._timings = Timings(launches, "duration_ns")
        self._starts = read_integers(launches["start_ns"])
        self._devices = read_integers(launches["device"])
        extents = (read_shapes(launches[name]) for name in ("grid", "block"))
        resources = (np.maximum(read_integers(launches[name]), -1) for name in _RESOURCES)
        self._shapes = np.column_stack([*extents, *resources])
        self._counted = np.zeros(len(launches), bool)
        self._counted[recording.counters.launches] = True
        wanted = [*hardware.METRICS, *roofline.METRICS, *derived.INPUTS]
        self._sampled: dict[str | None, Kernel] = {
            kernel.name: kernel for kernel in Subjects(recording, wanted).kernels((), None)
        }

    def times(self, name: str) -> Array:
        """Those in the kernel's statistics, in order of their starts."""
        rows = self._timings.comparable(self.rows[name])
        times = self._timings.durations[rows[np.argsort(self._starts[rows], kind="stable")]]
        return np.asarray(times[~np.isnan(times)])

    def shapes(self, name: str, most: int) -> tuple[list[Shape], int]:
        """Those that took most time, and how many there are."""
        rows = self._timings.comparable(self.rows[name])
        codes, times = _group(self._shapes[rows]), self._timings.durations[rows]
        totals = np.bincount(codes, np.nan_to_num(times))
        found = []
        for code in np.argsort(-totals, kind="stable")[:most]:
            own = np.flatnonzero(codes == code)
            *sizes, registers, shared = self._shapes[rows[own[0]]].tolist()
            timed = not np.isnan(times[own[0]])
            found.append(
                Shape(
                    tuple(sizes[:3]) if sizes[0] else None,
                    tuple(sizes[3:]) if sizes[3] else None,
                    registers if registers >= 0 else None,
                    shared if shared >= 0 else None,
                    len(own),
                    float(totals[code]) if timed else None,
                    float(np.median(times[own])) if timed else None,
                )
            )
        return found, len(totals)

    def demand(self, row: int) -> Demand | None:
        """What a launch's blocks ask for, if all of it is known."""
        *_, x, y, z, registers, shared = self._shapes[row].tolist()
        return (
            Demand(x * y * z, registers, shared)
            if x * y * z > 0 and min(registers, shared) >= 0
            else None
        )

    def device(self, row: int | None) -> Device | None:
        known = row is not None and self._devices[row] != NULL
        return self._recording.device(int(self._devices[row])) if known else None

    def counted(self, name: str) -> list[Sample]:
        """The launches with counters, those that stand for most time first."""
        if (kernel := self._sampled.get(name)) is None:
            return []
        order = sorted(
            range(len(kernel.samples)), key=lambda i: (i != kernel.typical, -kernel.weights[i])
        )
        return [kernel.samples[i] for i in order if self._counted[kernel.samples[i].row]]

    def typical(self, name: str) -> Sample | None:
        """The launch that the headline describes, unless only others have counters."""
        kernel = self._sampled.get(name)
        return kernel and next(iter(self.counted(name)), kernel.samples[kernel.typical])
