"""Which row of a sweep is the fastest for each problem."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.verdicts import INTERLEAVED_ALLOWANCE, verdict
from kernelprof.common.errors import unknown_name
from kernelprof.common.text import spelled
from kernelprof.common.units import duration, factor

#: Words in the name of a parameter that says how the work is done, rather than what it is.
_SETTING = re.compile(
    r"(?<![a-z])(block|blk|tile|thread|tpb|warp|stage|unroll|chunk|split|cta|worker"
    r"|algo|algorithm|method|variant|impl|implementation|backend)s?(dim|size)?(?![a-z])"
)
_MOST_TIES = 3


@dataclass(frozen=True)
class Row:
    implementation: str
    params: dict[str, Any]
    benchmark: Benchmark


@dataclass(frozen=True)
class Winner:
    """The fastest of the `rows` with one `problem`, and the `ties` that are not clearly slower."""

    problem: dict[str, Any]
    best: Row
    ties: list[Row]
    #: Fastest first.
    rows: list[Row]

    def label(self, row: Row) -> str:
        settings = spelled({k: v for k, v in row.params.items() if k not in self.problem})
        is_sole = len({it.implementation for it in self.rows}) == 1
        if is_sole and settings:
            return settings
        return f"{row.implementation} with {settings}" if settings else str(row.implementation)

    def __str__(self) -> str:
        fastest = self.best.benchmark.median_ns
        said = f"{self.label(self.best)}, {duration(fastest)}"
        if self.ties:
            more = f" and {len(self.ties) - _MOST_TIES} more" * (len(self.ties) > _MOST_TIES)
            said += f"; tied with {'; '.join(map(self.label, self.ties[:_MOST_TIES]))}{more}"
        else:
            ahead = factor(intervals.quotient(fastest, self.rows[1].benchmark.median_ns))
            said += f"; {ahead} than {self.label(self.rows[1])}"
        return f"{spelled(self.problem)}: {said}" if self.problem else said


def checked_problem(problem: str | Iterable[str], params: Iterable[str]) -> list[str]:
    names, known = [problem] if isinstance(problem, str) else list(problem), list(params)
    for name in (it for it in names if it not in known):
        raise unknown_name("parameter", str(name), known)
    return names


def _groups(rows: Sequence[Row], names: Sequence[str]) -> list[list[Row]]:
    """A grid repeats the very same objects, which need not be hashable or comparable."""
    found: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        # Host and GPU times are never set against each other.
        key = row.benchmark.timer == "host", *(id(row.params[name]) for name in names)
        found.setdefault(key, []).append(row)
    return list(found.values())


def problem_of(rows: Sequence[Row]) -> list[str]:
    """Guesses the parameters that make the problem. In doubt one does, so no winner is false."""
    names = list(rows[0].params)

    def work_of(row: Row) -> tuple[float | None, float | None]:
        (samples,) = row.benchmark.recording.benchmarks
        return samples.bytes, samples.flops

    def changes_the_work(name: str) -> bool:
        others = _groups(rows, [it for it in names if it != name])
        return any(len(set(map(work_of, same))) > 1 for same in others)

    sizes = [name for name in names if changes_the_work(name)]
    words = {name: re.sub("(?<=[a-z])(?=[A-Z])", "_", str(name)).lower() for name in names}
    return sizes or [name for name in names if not _SETTING.search(words[name])]


def _is_slower(row: Row, best: Row) -> bool:
    sides = [it.benchmark.recording.benchmarks[0] for it in (best, row)]
    ratio = intervals.interleaved_ratio(
        *(np.array(column) for side in sides for column in (side.times_ns, side.rounds))
    )
    for side in sides:
        ratio = ratio.widened(intervals.tick_share(side.timer, np.array(side.times_ns)))
    return verdict(ratio.widened(INTERLEAVED_ALLOWANCE).interval) == "slower"


def winners(rows: Sequence[Row], problem: Sequence[str]) -> Iterator[Winner]:
    """Yields one for each problem that has several rows."""
    for same in _groups(rows, problem):
        best, *others = ranked = sorted(same, key=lambda row: row.benchmark.median_ns)
        if others:
            ties = [row for row in others if not _is_slower(row, best)]
            yield Winner({name: best.params[name] for name in problem}, best, ties, ranked)
