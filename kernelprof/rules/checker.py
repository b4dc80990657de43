"""The one loop that runs rules, whatever their scope."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.answers import answers
from kernelprof.rules.registry import all_rules
from kernelprof.rules.rule import Rule, Scope


@dataclass
class Coverage:
    """Which rules ran on some subject, and what rules lacked on some subject."""

    checked: set[str] = field(default_factory=set)
    #: The names that were missing, by rule and by whether it did part of its work without them.
    missing: dict[tuple[str, bool], dict[str, None]] = field(default_factory=dict)

    def skip(self, rule: str, names: Collection[str], partial: bool = False) -> None:
        self.missing.setdefault((rule, partial), {}).update(dict.fromkeys(names))

    def update(self, other: "Coverage") -> None:
        self.checked |= other.checked
        for (rule, partial), names in other.missing.items():
            self.skip(rule, names, partial)


def run_rules(rules: Sequence[Rule], subject: Any, coverage: Coverage) -> list[Finding]:
    """Run each rule whose needs the subject meets, and record which those were in `coverage`.

    The findings have their `rule`, `title`, `scope`, `minor`, `change` and `step` set.
    """
    findings = []
    for rule in rules:
        if (rule.needs or rule.metrics) and (missing := _unmet_needs(rule, subject)):
            coverage.skip(rule.name, missing)
            continue
        has_run, scope = True, "timeline" if rule.scope == "job" else rule.scope
        for answer in answers(rule, subject):
            if isinstance(answer, Skipped):
                has_run = answer.partial
                coverage.skip(rule.name, answer.missing, answer.partial)
            else:
                findings.append(_completed(answer, rule.name, scope))
        if has_run:
            coverage.checked.add(rule.name)
    return findings


def _completed(found: Finding, rule: str, scope: str) -> Finding:
    fix, severity = found.fix, found.severity
    return found.replace(
        rule=rule,
        title=found.title or rule,
        scope=scope,
        minor=severity == "ok" or (severity == "optimization" and found.minor),
        change=(found.change or getattr(fix, "change", "other")) if fix else None,
        step=getattr(fix, "step", None),
    )


def _unmet_needs(rule: Rule, subject: Any) -> Sequence[str]:
    for need in rule.needs:
        if not need.is_met(subject):
            return need.names
    return [name for name in rule.metrics if name not in subject]


class Checker:
    """The rules of one scope, as one request for advice uses them."""

    def __init__(self, scope: Scope, named: Collection[str] = ()) -> None:
        """If any rules are `named`, only those are shown."""
        self.rules = all_rules(scope)
        self.shown = [rule for rule in self.rules if rule.name in named or not named]
        self.shown_names = {rule.name for rule in self.shown}
        #: The user must hear if one of these cannot run: those named, or else the user's own.
        self.expected = [rule.name for rule in self.shown if named or not rule.is_built_in]
        self.coverage = Coverage()

    @property
    def checked(self) -> list[str]:
        return [rule.name for rule in self.shown if rule.name in self.coverage.checked]

    @property
    def skipped(self) -> list[Skipped]:
        return [
            Skipped(rule, list(names), partial)
            for (rule, partial), names in self.coverage.missing.items()
            if rule in self.shown_names and names
        ]

    def without_subject(self, subject: str) -> list[Skipped]:
        """What to report where a profile has no subject of this scope."""
        return [Skipped(rule, [subject]) for rule in self.expected]
