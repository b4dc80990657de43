"""What a rule is, what it is given, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from kernelprof.hardware.limits import Condition, Limits, Metrics
from kernelprof.model.finding import Severity, Skipped, SpeedupType
from kernelprof.model.language import LANGUAGES, Language

if TYPE_CHECKING:
    from kernelprof.model.compiled import Kind

#: Nsight Compute's estimate, in percent. The engine drops one that is not positive.
Speedup = tuple[SpeedupType, float]


class Launch(NamedTuple):
    metrics: Metrics
    #: The compute capability, as 10 * major + minor.
    cc: int
    limits: Limits


class Fix(NamedTuple):
    """`step` is a few words for a headline, `how` holds in any language, the rest in one."""

    step: str
    how: str
    numba: str = ""
    cupy: str = ""
    triton: str = ""
    cuda: str = ""
    #: The kinds of instruction that it is about, by which a finding is pointed at lines.
    kinds: tuple[Kind, ...] = ()

    def example(self, language: Language) -> str:
        # A RawKernel's source is CUDA C++.
        return str(getattr(self, language) or (self.cuda if language == "cupy" else ""))

    def text(self, language: Language) -> str:
        example = self.example(language)
        return f"{self.how} In {LANGUAGES[language]}: {example}" if example else self.how


@dataclass(slots=True)
class Verdict:
    """A finding, before the engine has placed it in a profile."""

    title: str
    message: str
    fix: Fix | None = None
    #: Percent of the kernel's time; None if there is no telling.
    gain: float | None = None
    speedup: Speedup | None = None
    focus: Sequence[str] = ()
    #: The metrics to show, if not those of `focus`.
    evidence: Sequence[str] = ()
    severity: Severity = "optimization"
    #: It follows from other findings, and goes when they are fixed.
    symptom: bool = False


class FollowUp(NamedTuple):
    """Metrics that metrics="auto" reads from a second launch, if the first meets the conditions."""

    metrics: Sequence[str]
    conditions: Sequence[Condition]


Results = Iterator[Verdict | Skipped]


class Rule(NamedTuple):
    name: str
    #: Every metric that the rule can use on a compute capability; a chip need not have them all.
    metrics: Callable[[int], Sequence[str]]
    check: Callable[[Launch], Results]
    #: What metrics="auto" always reads for it.
    triage: Callable[[int], Sequence[str]] = lambda cc: ()
    follow_ups: Callable[[int], Sequence[FollowUp]] = lambda cc: ()
    #: Whether it must know the compute capability.
    by_chip: bool = False


def absent(names: Iterable[str], metrics: Metrics) -> list[str]:
    return [name for name in names if name not in metrics]


def weighted(fraction: float, load: float | None) -> Speedup:
    """A fraction of a unit's time, as a share of the kernel's if the unit's load is known."""
    return ("local", 100 * fraction) if load is None else ("global", fraction * load)
