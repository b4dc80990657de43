"""Turns what a search has learnt of each candidate into its result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.case import Case
from kernelprof.benchmarking.inputs import Kept
from kernelprof.benchmarking.racing import Race
from kernelprof.benchmarking.sampling import Run
from kernelprof.benchmarking.tune_result import Tuning
from kernelprof.benchmarking.verdicts import INTERLEAVED_ALLOWANCE
from kernelprof.model.notice import Notice
from kernelprof.model.recording import Recording
from kernelprof.model.tuning import STANDINGS, Candidate, Standing


@dataclass(eq=False)
class Entry:
    """A candidate during the search. One that was admitted has all the fields after `reason`."""

    params: dict[str, Any]
    reason: str | None = None
    #: What one call took, until the GPU had finished too.
    seconds: float = 0
    changed: list[Kept] = field(default_factory=list)
    case: Case = field(default_factory=lambda: Case("", tuple))
    #: The case as it is sampled.
    racing: Case = field(default_factory=lambda: Case("", tuple))


def _benchmarks(entries: Sequence[Entry], run: Run) -> dict[Entry, Benchmark]:
    read = [it for it in entries if it.racing in run.readings and not it.reason]
    for entry in read:  # an interruption leaves samples that were never read
        count = len(run.readings[entry.racing].samples_ns)
        del entry.racing.rounds[count:], entry.racing.host_ns[count:]
    return dict(zip(read, run.results(it.racing for it in read), strict=True))


def _ratio(best: Benchmark, other: Benchmark) -> intervals.Estimate:
    first, second = (np.array(it.recording.benchmarks[0].rounds) for it in (best, other))
    found = intervals.interleaved_ratio(best.samples_ns, first, other.samples_ns, second)
    return found.widened(INTERLEAVED_ALLOWANCE)


def _candidates(
    entries: Sequence[Entry], best: Entry | None, ties: list[Entry], timed: dict[Entry, Benchmark]
) -> Iterator[Candidate]:
    for entry in entries:
        standing: Standing = "best" if entry is best else "tie" if entry in ties else "slower"
        if entry.reason or not entry.seconds or not best:
            yield Candidate(entry.params, "rejected" if entry.reason else "untried", entry.reason)
        elif entry in timed and best in timed:
            own, ratio = timed[entry], _ratio(timed[best], timed[entry])
            # From a few rounds the interval says nothing, though the race's pooled one did.
            is_known = len(set(entry.racing.rounds)) >= intervals.BATCHES
            bounds = ratio.interval if is_known and entry is not best else None
            times = own.timer, own.median_ns, own.ci_ns if is_known else None
            yield Candidate(
                entry.params, standing, None, *times, ratio.value, bounds, len(own.samples_ns)
            )
        else:
            times = "host", 1e9 * entry.seconds, None
            yield Candidate(
                entry.params, standing, None, *times, entry.seconds / best.seconds, None, 1
            )


def tuning_of(
    entries: Sequence[Entry], run: Run | None, race: Race | None, notices: list[Notice]
) -> Tuning:
    timed = _benchmarks(entries, run) if run else {}
    standing = [entries[it] for it in (race.best, *race.ties)] if race and race.alive else []
    if not (standing := [entry for entry in standing if not entry.reason]):
        # The finalists failed, or there was no race. One call tells little of close candidates.
        left = sorted(
            (entry for entry in entries if entry.seconds and not entry.reason),
            key=lambda it: timed[it].median_ns if it in timed else 1e9 * it.seconds,
        )
        standing = [entry for entry in left if entry.seconds <= 1.5 * left[0].seconds]
    best, ties = next(iter(standing), None), standing[1:]
    candidates = sorted(
        _candidates(entries, best, ties, timed),
        key=lambda it: (STANDINGS.index(it.standing), it.ratio or 0),
    )
    recording = timed[best].recording if best in timed else Recording("host")
    own = [notice for notice in recording.notices if notice.code != "imprecise"]
    return Tuning(replace(recording, tuning=tuple(candidates), notices=(*notices, *own)))
