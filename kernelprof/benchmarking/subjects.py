"""The things in a recording that are compared, and which of two recordings' belong together."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kernelprof.analysis.identity import identities
from kernelprof.analysis.own_time import nested_ns
from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.model.recording import TIMERS, Recording
from kernelprof.model.samples import Samples
from kernelprof.model.timings import Timings


@dataclass(frozen=True, eq=False)
class Subject:
    """A kernel with its launches' times, or a benchmark with its calls'."""

    name: str
    full_name: str
    timer: str
    replayed: bool
    times_ns: Array
    #: All its launches, timed or not.
    rows: Array
    samples: Samples | None = None
    #: The shortest name that tells it from the others on its side.
    shown: str = ""
    #: Of a CPU kernel's time, that of those which it calls.
    nested_ns: int = 0
    #: Tells one measurement from another that gave the same times.
    began_ns: int | None = None


def kernels_of(recording: Recording, rows: Array | None = None) -> list[Subject]:
    """One for each full name, among those `rows` of the launches."""
    launches = recording.launches
    timings = Timings(launches, "duration_ns")
    nested, subjects = nested_ns(launches), []
    for kernel in identities(launches):
        if not (own := kernel.rows if rows is None else np.intersect1d(kernel.rows, rows)).size:
            continue
        timed = timings.comparable(own)
        times = timings.durations[timed]
        timer, replayed = TIMERS[timings.timer[timed[0]]], bool(timings.replayed[timed[0]])
        subjects.append(
            Subject(
                *(kernel.name, kernel.full_name, timer, replayed, times[times >= 0], own),
                shown=kernel.shown,
                nested_ns=nested[kernel.name] * (timer == "host"),
                began_ns=launches["start_ns"][int(own[0])].as_py(),
            )
        )
    return subjects


def benchmarks_of(recording: Recording) -> list[Subject]:
    rows, none = columns.groups(recording.launches["region"]), np.empty(0, np.int64)
    if twice := [
        name for name, n in Counter(s.name for s in recording.benchmarks).items() if n > 1
    ]:
        raise UsageError(f"one side has several benchmarks called {twice[0]}; give each a name=")
    return [
        Subject(s.name, s.name, s.timer, False, np.array(s.times_ns), rows.get(s.name, none), s)
        for s in recording.benchmarks
    ]


def _named(name: str, subjects: list[Subject]) -> Subject:
    found = [s for s in subjects if name in (s.full_name, s.shown)]
    if not (found := found or [s for s in subjects if s.name == name]):
        raise unknown_name("kernel", name, {subject.shown or subject.name for subject in subjects})
    if len(found) > 1:
        raise UsageError(f"{name} has {len(found)} instances; name one, such as {found[0].shown!r}")
    return found[0]


def pair(
    before: list[Subject], after: list[Subject], match: Mapping[str, str]
) -> list[tuple[Subject, Subject]]:
    """As `match` says; then by full name; then by a short name that only one on each side has."""
    if not match and len(before) == len(after) == 1:
        return [(before[0], after[0])]
    pairs = [(_named(old, before), _named(new, after)) for old, new in match.items()]
    keys: tuple[Callable[[Subject], str], ...] = (lambda s: s.full_name, lambda s: s.name)
    for key in keys:
        taken = {subject for both in pairs for subject in both}
        olds, news = (dict(_sole(key, side, taken)) for side in (before, after))
        pairs += [(old, news[name]) for name, old in olds.items() if name in news]
    return pairs


def _sole(
    key: Callable[[Subject], str], side: list[Subject], taken: set[Subject]
) -> Iterator[tuple[str, Subject]]:
    counts = Counter(map(key, side))
    return ((key(s), s) for s in side if counts[key(s)] == 1 and s not in taken)
