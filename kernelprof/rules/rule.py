"""What a rule declares about itself, and the fixes that its findings carry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from kernelprof.common.errors import unknown_name
from kernelprof.hardware.limits import Condition
from kernelprof.model.compiled import Kind
from kernelprof.model.finding import CHANGES, Change, Finding, Skipped
from kernelprof.model.language import LANGUAGES, Language

#: What a rule is given: one launch, one kernel's compiled code, one process's use of one GPU, all
#: the timelines of a job, all its work by caller, or one CPU kernel.
Scope = Literal["launch", "code", "timeline", "job", "callers", "cpu"]

#: Gives the names of metrics for a compute capability, written as 10 * major + minor.
MetricsByChip = Callable[[int], Sequence[str]]


class Need(NamedTuple):
    """Something other than a metric that a subject must have before a rule can judge it."""

    #: How `Skipped.missing` names it.
    names: Sequence[str]
    is_met: Callable[[Any], bool]


class FollowUp(NamedTuple):
    """Metrics that metrics="auto" reads from a second launch, if the first meets the conditions."""

    metrics: Sequence[str]
    conditions: Sequence[Condition]


@dataclass(frozen=True)
class Rule:
    """A function and its declaration. `kernelprof.rule` explains the fields."""

    name: str
    scope: Scope
    check: Callable[[Any], Any]
    needs: tuple[Need, ...]
    metrics: tuple[str, ...]
    optional: MetricsByChip
    triage: MetricsByChip | None
    follow_ups: tuple[FollowUp, ...]
    order: float
    is_built_in: bool

    def usable_metrics(self, cc: int) -> list[str]:
        """Every metric that the rule can use on that compute capability."""
        return [*self.metrics, *self.optional(cc)]


def lacks(missing: list[str], partial: bool = False) -> Skipped:
    """What a rule yields to say that it missed optional metrics.

    If `partial`, it did some of its work without them, and still counts as checked.
    """
    return Skipped("", missing, partial)


def does_not_apply() -> Skipped:
    """What a rule yields so as not to count as checked, where no metric would change that."""
    return Skipped("", [])


class Fix(str):
    """The text of a fix, with a few words for a headline and an example for each language.

    A rule may give one wherever it may give plain text. Results hold only plain text, worded for
    the kernel's language.
    """

    step: str
    how: str
    examples: dict[str, str]
    change: Change
    #: The kinds of instruction that it is about. A finding is placed at the lines that have them.
    kinds: tuple[Kind, ...]
    #: Where lines were measured, a pattern for opcodes and subroutines that is used instead.
    culprits: str

    def __new__(
        cls,
        step: str,
        how: str,
        *,
        change: Change = "other",
        kinds: tuple[Kind, ...] = (),
        culprits: str = "",
        **examples: str,
    ) -> Self:
        """`how` holds in any language. Keywords such as numba, cupy and cuda give examples."""
        for language in examples:
            if language not in LANGUAGES:
                raise unknown_name("language", language, LANGUAGES)
        if change not in CHANGES:
            raise unknown_name("change", str(change), CHANGES)
        fix = super().__new__(cls, how)
        fix.step, fix.how, fix.examples = str(step), str(how), examples
        fix.change, fix.kinds, fix.culprits = change, kinds, culprits
        return fix

    def filled(self, **values: object) -> "Fix":
        """The same fix, with one kernel's own values in place of the {fields} of its texts."""
        examples = {language: text.format(**values) for language, text in self.examples.items()}
        step, how = self.step.format(**values), self.how.format(**values)
        return Fix(
            step, how, change=self.change, kinds=self.kinds, culprits=self.culprits, **examples
        )

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.step, self.how

    def text(self, language: Language | None) -> str:
        if language in self.examples and language:
            return f"{self.how} In {LANGUAGES[language]}: {self.examples[language]}"
        # A RawKernel's source is CUDA C++, and PyTorch is what launches Triton's kernels.
        if language == "cupy" and "cuda" in self.examples:
            return f"{self.how} In CuPy: {self.examples['cuda']}"
        return self.text("pytorch") if language == "triton" else self.how


def fix_of(finding: Finding) -> Fix | None:
    """The fix that a rule gave. The headline of one in plain text refers to the finding."""
    if isinstance(finding.fix, Fix):
        return finding.fix
    if not finding.fix:
        return None
    return Fix(f"see {finding.title}", finding.fix, change=finding.change or "other")


def fix_text(finding: Finding, language: Language | None) -> str | None:
    """The fix that a rule gave, as the plain text that results hold."""
    return finding.fix.text(language) if isinstance(finding.fix, Fix) else finding.fix
