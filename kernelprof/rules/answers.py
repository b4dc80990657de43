"""Calls a rule, and turns whatever it answers into findings."""

import math
import traceback
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from types import GeneratorType
from typing import Any

from kernelprof.model.finding import CHANGES, SEVERITIES, Finding, Skipped
from kernelprof.rules.rule import Fix, Rule


def answers(rule: Rule, subject: Any) -> Iterable[Finding | Skipped]:
    """An error in a built-in rule is ours, so it is raised. One in a user's becomes a finding."""
    return _items(rule.check(subject)) if rule.is_built_in else _guarded(rule, subject)


def _items(answer: Any) -> Iterator[Any]:
    """A rule returns None, a message or a finding, or else several of them."""
    many = isinstance(answer, GeneratorType) or (  # the first test is only the quicker
        isinstance(answer, Iterable) and not isinstance(answer, str | Mapping)
    )
    for item in answer if many else [answer] if answer else []:
        yield Finding(message=item) if isinstance(item, str) else item


def _guarded(rule: Rule, subject: Any) -> Iterator[Finding]:
    """Nothing that a user's rule raises, returns or does to its metrics affects the other rules."""
    try:
        if rule.scope == "launch":
            subject = subject.narrowed(rule.usable_metrics(subject.cc))
        for item in _items(rule.check(subject)):
            yield _validated(rule, item)
    except (Exception, SystemExit) as error:
        message = f"The rule raised {describe_error(error)}"
        yield Finding(
            title="Rule Failed", severity="error", message=message, focus_metrics=[*rule.metrics]
        )


def _validated(rule: Rule, finding: object) -> Finding:
    """A copy that holds only plain values, so that it can be ranked, pickled and printed."""
    if not isinstance(finding, Finding):
        raise TypeError(f"a rule must give a message or a Finding, not {finding!r}")
    if finding.severity not in SEVERITIES:
        raise ValueError(f"severity must be one of {SEVERITIES}, not {finding.severity!r}")
    if finding.change not in (None, *CHANGES):
        raise ValueError(f"change must be one of {CHANGES}, not {finding.change!r}")
    low, high = map(_finite, finding.gain_range_percent or (None, None))
    speedup = _finite(finding.speedup_percent)
    evidence = finding.evidence if isinstance(finding.evidence, Mapping) else {}
    return Finding(
        title=str(finding.title or ""),
        severity=finding.severity,
        message=str(finding.message),
        speedup_type=None
        if speedup is None
        else ("local" if finding.speedup_type == "local" else "global"),
        speedup_percent=speedup,
        expected_gain_percent=_finite(finding.expected_gain_percent),
        focus_metrics=[str(metric) for metric in finding.focus_metrics or rule.metrics],
        kernel=_text(finding.kernel),
        fix=finding.fix if isinstance(finding.fix, Fix) else _text(finding.fix),
        evidence={str(name): float(it) for name, it in evidence.items() if isinstance(it, Real)},
        saving_ns=_finite(finding.saving_ns),
        minor=bool(finding.minor),
        file=_text(finding.file),
        line=int(finding.line) if finding.line else None,
        source=_text(finding.source),
        change=finding.change,
        gain_range_percent=None if low is None or high is None else (low, high),
    )


def _text(value: object) -> str | None:
    return str(value) if value else None


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def describe_error(error: BaseException) -> str:
    """The error and the line that raised it, unless the fault is in what a rule returned."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    file = frame.f_code.co_filename
    place = "" if file == __file__ or isinstance(error, SyntaxError) else f" ({file}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
