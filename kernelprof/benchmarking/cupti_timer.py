"""Times calls by the GPU's own timestamps."""

import time
from collections import defaultdict

import numpy as np
import pyarrow as pa

from kernelprof.benchmarking.case import Case, Reading
from kernelprof.benchmarking.gpu import Gpu
from kernelprof.capture.session import Session
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.model.recording import Recording


class CuptiTimer:
    """A call's time is that in which any of its kernels, copies or memsets ran."""

    name = "cupti"

    def __init__(self, session: Session, gpu: Gpu, cold: bool) -> None:
        self._session, self._gpu, self._cold = session, gpu, cold
        #: Samples not read yet, with their begins and ends, and what
        #: each earlier read gave for each case.
        self._taken: list[tuple[Case, int, int]] = []
        self._parts: defaultdict[Case, list[Reading]] = defaultdict(list)

    def sample(self, case: Case) -> float:
        case.prepare()
        if case.setup:
            self._gpu.wait()  # its work may be on a stream that would pass the eviction
        if self._cold:
            self._gpu.cool()
            self._gpu.wait()
        # A scope would cost every launch a callback.
        opened, began = self._session.now(), time.perf_counter_ns()
        case.call()
        took = time.perf_counter_ns() - began
        self._gpu.wait()
        self._taken.append((case, opened, self._session.now()))
        return took

    def read(self, cases: list[Case]) -> list[Reading]:
        recording = self._session.recording(only_new=True)
        taken, self._taken = self._taken, []
        tables = recording.launches, recording.copies
        begins, ends = (np.array([it[side] for it in taken], np.int64) for side in (1, 2))
        owners = [_sample_of(recording, table, begins, ends) for table in tables]
        start, duration = (
            np.concatenate([read_integers(table[name]) for table in tables])
            for name in ("start_ns", "duration_ns")
        )
        times = _busy_ns(np.concatenate(owners), start, duration, len(taken))
        readings = []
        for case in cases:
            # The samples of a trial, which come without host times, count only this once.
            parts = self._parts[case] if case.host_ns else []
            own = np.flatnonzero([sampled is case for sampled, _, _ in taken])
            wanted = len(case.rounds) - sum(len(part.samples_ns) for part in parts)
            own = own[len(own) - wanted :]
            work = (
                t.filter(pa.array(np.isin(o, own))) for t, o in zip(tables, owners, strict=True)
            )
            parts.append(Reading(times[own], *work))
            readings.append(_joined(parts))
        return readings


def _sample_of(recording: Recording, work: pa.Table, begins: Array, ends: Array) -> Array:
    """Finds each row's sample by its call's time, as frameworks launch from threads; else -1."""
    correlation = read_integers(work["correlation"])
    call = columns.find(correlation, read_integers(recording.api["correlation"]))
    called = np.append(read_integers(recording.api["start_ns"]), NULL)[call]
    when = np.where(called == NULL, read_integers(work["start_ns"]), called)
    sample = np.searchsorted(begins, when, "right") - 1
    on_gpu = ~columns.is_in(work["timer"], ["host"]) if "timer" in work.column_names else True
    return np.where((when <= np.append(ends, NULL)[sample]) & on_gpu, sample, -1)


def _joined(parts: list[Reading]) -> Reading:
    times, launches, copies = zip(*parts, strict=True)
    return Reading(np.concatenate(times), pa.concat_tables(launches), pa.concat_tables(copies))


def _busy_ns(sample: Array, start: Array, duration: Array, samples: int) -> Array:
    """Returns each sample's GPU time, or NaN if it has no work or some that is untimed."""
    spoilt = sample[(sample >= 0) & (duration == NULL)]
    rows = np.flatnonzero((sample >= 0) & (duration != NULL))
    rows = rows[np.argsort(start[rows], kind="stable")]
    end = start[rows] + duration[rows]
    covered = np.append(NULL, np.maximum.accumulate(end)[:-1]) if len(rows) else end
    added = np.maximum(end - np.maximum(start[rows], covered), 0)
    busy = np.bincount(sample[rows], added, samples).astype(float)
    busy[np.bincount(sample[rows], minlength=samples) == 0] = np.nan
    busy[spoilt] = np.nan
    return busy
