"""Checks each timeline, and the whole job. A finding is reported where most time is at stake."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.framework import framework
from kernelprof.analysis.timeline import Timeline
from kernelprof.analysis.usage import Breakdown, Usage
from kernelprof.model.finding import COPIES, Finding
from kernelprof.model.language import Language
from kernelprof.rules.advice import Advice
from kernelprof.rules.checker import Checker, Coverage, run_rules
from kernelprof.rules.rule import Rule, fix_text
from kernelprof.rules.steps import Step
from kernelprof.rules.timeline import Job, with_time_at_stake

#: A profile with less work is of a few kernels, and nobody misses its timeline.
NOTABLE_ITEMS = 50
#: At most this share of the time may be idleness that could be work with no record.
MOST_DOUBTFUL_SHARE = 0.02
#: Other toolkits record too little of a program, so they are checked only if a rule is named.
TRACING_TOOLKITS = ("cupti", "nsys", "pytorch")

_COPY_LESS = (
    "Keep data on the GPU between kernels, make it there where you can, and send narrower types."
)
_COPY_RULES = ("PageableCopies", "SmallCopies", "ImplicitCopies")
_LEAST_COPYING = 0.1

#: What the rules found in one stretch of a timeline.
Stretch = tuple[list[Finding], Coverage]


def advise_on_timelines(
    analysis: Analysis, named: Collection[str], language: Language | None
) -> Advice:
    each, whole = Checker("timeline", named), Checker("job", named)
    found = []
    if (each.shown or whole.shown) and (named or analysis.facts.toolkit in TRACING_TOOLKITS):
        found = analysis.timelines.map(functools.partial(_check_stretch, each.shown))
    usages = [usage for usage, _ in found]
    obstacle = next(_obstacles(analysis, usages), None) if found else None
    if obstacle or not found:
        skipped = [
            it for rules in (each, whole) for it in rules.without_subject("a whole timeline")
        ]
        is_missed = obstacle and (skipped or sum(it.items for it in usages) >= NOTABLE_ITEMS)
        notes = [f"The timeline was not checked: {obstacle}."] if is_missed else []
        return Advice(skipped=skipped, notes=notes)
    for _, stretches in found:
        for _, coverage in stretches:
            each.coverage.update(coverage)
    position = {rule.name: index for index, rule in enumerate(each.shown)}
    findings = sorted(_at_worst_timelines(found), key=lambda finding: position[finding.rule])
    findings += run_rules(whole.shown, Job(usages), whole.coverage)
    language = language or framework(analysis)
    skipped = [it for it in each.skipped if it.rule not in each.coverage.checked]
    skipped += [it for it in whole.skipped if it.rule in whole.expected]
    return Advice(
        (finding.replace(fix=fix_text(finding, language)) for finding in findings),
        skipped,
        checked=[*each.checked, *whole.checked],
        steps=() if named else _copying(findings, analysis.timelines.breakdown()),
    )


def _copying(findings: Sequence[Finding], spent: Breakdown) -> Iterator[Step]:
    """Copies can take most of the time with no fault that a rule would find."""
    is_explained = any(finding.rule in _COPY_RULES for finding in findings)
    if not is_explained and spent.copies_ns > max(
        spent.kernels_ns, _LEAST_COPYING * spent.total_ns
    ):
        why = f"For {spent.copies_ns / spent.total_ns:.0%} of the time, only copies run."
        yield Step(
            "Copy less",
            why,
            _COPY_LESS,
            "other",
            scope="timeline",
            at_stake_ns=spent.copies_ns,
            claims=(COPIES,),
        )


def _check_stretch(rules: Sequence[Rule], timeline: Timeline) -> Stretch:
    """This may run on another machine."""
    coverage = Coverage()
    return run_rules(rules, timeline, coverage), coverage


def _obstacles(analysis: Analysis, usages: list[Usage]) -> Iterator[str]:
    """The reasons to think that work is missing, which would be taken for idle time."""
    if analysis.kernels.replayed:
        yield "replaying launches for counters distorts it. Profile once without metrics"
    elif analysis.scans.rows("instructions"):
        yield "sampling launches for their lines distorts it. Profile once without lines"
    if analysis.facts.dropped_records:
        yield "records were dropped"
    if any(usage.lacks_graphs for usage in usages):
        yield "it lacks the work of graph launches"
    # A recording that ends with work still queued has no false gap.
    if any(usage.doubtful_ns > MOST_DOUBTFUL_SHARE * usage.span_ns for usage in usages):
        yield "it lacks the work of some launches"


def _repeats(groups: Iterable[Iterable[Finding]]) -> Iterable[list[tuple[int, Finding]]]:
    """Gather the findings that recur in several groups, each with the index of its group.

    Findings recur if they have the same rule and title. Those of one group are never merged.
    """
    repeats = defaultdict(list)
    for index, findings in enumerate(groups):
        seen: Counter[tuple[str, str]] = Counter()
        for finding in findings:
            seen[key := (finding.rule, finding.title)] += 1
            repeats[key, seen[key]].append((index, finding))
    return repeats.values()


def _worst(repeats: list[tuple[int, Finding]]) -> tuple[int, Finding]:
    return max(repeats, key=lambda repeat: repeat[1].saving_ns or 0)


def _summed(stretches: list[Stretch]) -> Iterator[Finding]:
    """One timeline's findings, with the time at stake added up over its stretches."""
    for repeats in _repeats(findings for findings, _ in stretches):
        _, worst = _worst(repeats)
        if worst.saving_ns and len(stretches) > 1:
            note = f"Those figures are of the worst of {len(stretches):,} stretches of time."
            total = sum(finding.saving_ns or 0 for _, finding in repeats)
            worst = worst.replace(message=f"{worst.message} {note}", saving_ns=total)
        yield worst


def _at_worst_timelines(found: list[tuple[Usage, list[Stretch]]]) -> Iterator[Finding]:
    for repeats in _repeats(_summed(stretches) for _, stretches in found):
        index, worst = _worst(repeats)
        usage = found[index][0]
        if len(found) > 1:
            window = "" if usage.place.window is None else f", window {usage.place.window}"
            worst = worst.replace(
                message=f"{worst.message} That is on GPU {usage.device} of {usage.place}{window}; "
                f"{len(repeats):,} of the {len(found):,} timelines have this finding."
            )
        yield with_time_at_stake(worst, usage.span_ns)
