"""The things in a recording that are compared, and which of two recordings' belong together."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.series import statistics_of
from kernelprof.common.columns import Array
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.model.samples import Samples
from kernelprof.model.statistics import Statistics

#: So many of a kernel's launches tell its usual shape.
_MOST_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Subject:
    """A kernel with its launches' times, or a benchmark with its calls'."""

    name: str
    full_name: str
    timer: str
    replayed: bool
    times_ns: Array
    #: Of all its times, of which `times_ns` may be a sample.
    statistics: Statistics
    #: How many launches it has, timed or not, and the rows of the first of them.
    launches: int = 0
    rows: Array = field(default_factory=lambda: np.empty(0, np.int64))
    samples: Samples | None = None
    #: The shortest name that tells it from the others on its side.
    shown: str = ""
    #: Of a CPU kernel's time, that of those which it calls.
    nested_ns: int = 0
    #: Tells one measurement from another that gave the same times.
    began_ns: int | None = None


def kernels_of(analysis: Analysis) -> list[Subject]:
    """Lists a subject for each full name of a kernel."""
    kernels, grouping = analysis.kernels, analysis.kernels.grouping()
    rows = [
        np.sort(
            np.concatenate(
                [kernels.samples[it].columns["row"] for it in grouping.timings[k.full_name]]
            )
        )[:_MOST_ROWS].copy()
        for k in kernels.identities
    ]
    starts = analysis.scans.launches_at(np.array([own[0] for own in rows], np.int64), ["start_ns"])
    subjects = []
    for kernel, own, began in zip(kernels.identities, rows, starts[0].to_pylist(), strict=True):
        timing = grouping.best(kernel.full_name)
        times = kernels.samples[timing].columns["duration_ns"]
        subjects.append(
            Subject(
                *(kernel.name, kernel.full_name, timing.timer, timing.replayed),
                times_ns=times[times >= 0].astype(float),
                statistics=grouping.statistics.get(timing, Statistics()),
                launches=grouping.launches(kernel.full_name),
                rows=own,
                shown=kernel.shown,
                nested_ns=kernels.nested_ns[kernel.name] * (timing.timer == "host"),
                began_ns=began,
            )
        )
    return subjects


def benchmarks_of(benchmarks: Sequence[Samples]) -> list[Subject]:
    if twice := [name for name, n in Counter(s.name for s in benchmarks).items() if n > 1]:
        raise UsageError(f"one side has several benchmarks called {twice[0]}; give each a name=")
    return [
        Subject(s.name, s.name, s.timer, False, np.array(s.times_ns), times, samples=s)
        for s, times in zip(
            benchmarks, statistics_of([s.times_ns for s in benchmarks]), strict=True
        )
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
    """Pairs kernels by `match`, then by full name, then by a short name that is unique."""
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
