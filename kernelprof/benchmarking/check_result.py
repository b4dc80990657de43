"""What `check` answers."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.comparing import compare_analyses
from kernelprof.benchmarking.correctness.problem import NEXT_STEPS, Problem
from kernelprof.common.outline import Paragraph, as_text
from kernelprof.common.units import duration, factor

_CLOCKS = {"gpu": "GPU time", "host": "host time", "elapsed": "time until the GPU had finished"}
_MOST_CAUSES = 4
#: These describe one side's own median, which changing inputs make wide.
_UNTOLD_NOTICES = ("imprecise",)


@dataclass(frozen=True, repr=False)
class Check:
    """A candidate against its reference. It is true if the candidate is `correct`.

    `ratio` is the candidate's time over the reference's, with its 99% interval. A wrong candidate
    has none. `clock` says what was timed: "gpu", "host", or "elapsed" for both together.
    """

    correct: bool
    verdict: Literal["faster", "slower", "same", "unsure", "wrong", "crashed", "timed-out"]
    problems: list[Problem]
    next_step: str
    ratio: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    candidate_ns: float | None = None
    reference_ns: float | None = None
    clock: str | None = None
    causes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.correct

    def to_dict(self) -> dict[str, Any]:
        """Returns plain values, for JSON, with as many digits as mean something."""
        return asdict(self, dict_factory=lambda items: {key: _short(it) for key, it in items})

    def outline(self) -> Iterator[Paragraph]:
        if self.ratio is None:
            yield Paragraph(self.verdict.capitalize().replace("-", " ") + ".", role="error")
        else:
            said = {
                "faster": factor(self.ratio),
                "slower": factor(self.ratio),
                "same": "as fast as the reference",
                "unsure": "not clearly faster or slower",
            }[self.verdict]
            yield Paragraph(f"Correct, and {said}.", role="ok" * (self.verdict == "faster"))
            bounds = (
                f" (99% interval {self.ci_low:.3g} to {self.ci_high:.3g})" if self.ci_low else ""
            )
            yield Paragraph(
                f"{duration(self.candidate_ns)} against {duration(self.reference_ns)} of "
                f"{_CLOCKS[str(self.clock)]}: a ratio of {self.ratio:.3g}{bounds}.",
                2,
            )
        yield from (Paragraph(f"- {item}", 2) for item in (*self.problems, *self.causes))
        yield from (Paragraph(f"Warning: {warning}", 2, "note") for warning in self.warnings)
        yield Paragraph(f"Next: {self.next_step}")

    def __repr__(self) -> str:
        return as_text(self.outline())


def _short(value: Any) -> Any:
    return float(f"{value:.5g}") if isinstance(value, float) else value


def wrong(problems: list[Problem]) -> Check:
    code = problems[0].code
    verdict: Any = {"crash": "crashed", "timeout": "timed-out"}.get(code, "wrong")
    return Check(False, verdict, problems, NEXT_STEPS[code])


def timed(reference: Benchmark, candidate: Benchmark, clock: str, warnings: list[str]) -> Check:
    change = compare_analyses(reference._analysis, candidate._analysis, {}).kernels[0]
    notices = (*reference.recording.notices, *candidate.recording.notices)
    told = dict.fromkeys(it.message for it in notices if it.code not in _UNTOLD_NOTICES)
    return Check(
        True,
        change.verdict,
        [],
        _next_step(change.verdict, candidate),
        *(change.ratio, change.ci_low, change.ci_high, change.after_ns, change.before_ns),
        clock=clock,
        causes=change.causes[:_MOST_CAUSES],
        warnings=[*warnings, *told],
    )


def _next_step(verdict: str, candidate: Benchmark) -> str:
    if verdict == "unsure":
        return "Measure again with more max_seconds, larger inputs or a quieter machine."
    if verdict == "faster":
        return "Keep it. Search its parameters with kp.tune, then guard it with kernel_bench."
    how = "kp.profile(cpu=True)"
    if candidate.timer == "cupti" and len(kernels := candidate.kernels):
        how = f'kp.profile(metrics="auto"), for advice on {kernels[0].name}'
    outcome = "Keep the reference" if verdict == "slower" else "Keep whichever is simpler"
    return f"{outcome}. To learn what bounds the candidate, run it under {how}."
