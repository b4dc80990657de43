"""Runs the timeline rules. Each reports once, on the process and device where most is at stake."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from kernelprof.analysis import timeline as needs
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.timeline import Timeline
from kernelprof.analysis.usage import Usage
from kernelprof.common.units import duration
from kernelprof.model.finding import Finding, Skipped
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.rules.timeline import MODULES, PER_DEVICE, straggling_rank
from kernelprof.rules.timeline.stake import Stake

#: Less than this is not worth a finding, however short the trace.
LEAST_STAKE_NS = 100_000
#: A profile with less work is of a few kernels, and nobody misses its timeline.
NOTABLE_ITEMS = 50
#: Of the time: idleness that may be work with no record. No rule speaks of less.
MOST_DOUBTFUL_SHARE = 0.02


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _check(names: Collection[str], t: Timeline) -> dict[str, Stake | None]:
    """For each rule that can run on it, what is worth reporting."""
    found = {}
    for rule in PER_DEVICE:
        if rule.NAME in names and all(_has(t, need) for need in rule.NEEDS):
            stake = rule.check(t)
            enough = stake and stake.ns >= max(LEAST_STAKE_NS, stake.least_share * t.working_ns)
            found[rule.NAME] = stake if enough else None
    return found


def check_timelines(
    analysis: Analysis, shown: Collection[str], by_name: bool, language: Language | None
) -> Outcome:
    """`by_name` says that the user named the rules, and so must hear if they cannot run."""
    outcome = Outcome()
    rules = [rule for rule in MODULES if rule.NAME in shown]
    found = analysis.timelines.map(functools.partial(_check, shown)) if rules else []
    usages = [usage for usage, _ in found]
    if found and (obstacle := next(_obstacles(analysis, usages), None)):
        if by_name or sum(usage.items for usage in usages) >= NOTABLE_ITEMS:
            outcome.notes.append(f"The timeline was not checked: {obstacle}.")
        found = []
    if not found:
        outcome.skipped = [Skipped(rule.NAME, ["a whole timeline"]) for rule in rules if by_name]
        return outcome
    language = language or _commonest_language(analysis)
    for rule in rules:
        if rule is straggling_rank:
            if len(straggling_rank.peers(usages)) < 2:
                outcome.skipped += [Skipped(rule.NAME, ["two or more ranks"])] * by_name
                continue
            outcome.checked.append(rule.NAME)
            if result := straggling_rank.check(usages):
                outcome.findings.append(_finding(rule.NAME, *result, "", language))
            continue
        if not any(rule.NAME in stretch for _, stretches in found for stretch in stretches):
            outcome.skipped.append(Skipped(rule.NAME, list(rule.NEEDS)))
            continue
        outcome.checked.append(rule.NAME)
        stakes = [
            (
                max(own, key=lambda s: s.ns)._replace(ns=sum(s.ns for s in own)),
                usage,
                len(stretches),
            )
            for usage, stretches in found
            if (own := [stake for stretch in stretches if (stake := stretch.get(rule.NAME))])
        ]
        if stakes:
            stake, usage, stretches = max(stakes, key=lambda it: it[0].ns)
            where = f" Those figures are of the worst of {stretches:,} stretches of time." * (
                stretches > 1
            )
            where += _where(usage, len(stakes), len(found))
            outcome.findings.append(_finding(rule.NAME, stake, usage.span_ns, where, language))
    return outcome


def _obstacles(analysis: Analysis, usages: list[Usage]) -> Iterator[str]:
    """Unseen work would be taken for idle time."""
    if analysis.kernels.replayed:
        yield "replaying launches for counters distorts it. Profile once without metrics"
    if analysis.facts.dropped_records:
        yield "records were dropped"
    if any(usage.lacks_graphs for usage in usages):
        yield "it lacks the work of graph launches"
    # A recording that ends with work still queued has no false gap.
    if any(usage.doubtful_ns > MOST_DOUBTFUL_SHARE * usage.span_ns for usage in usages):
        yield "it lacks the work of some launches"


def _has(t: Timeline, need: str) -> bool:
    if need == needs.API_CALLS:
        return len(t.part.api) > 0
    if need == needs.MEMORY_KINDS:
        copies = t.part.copies
        return bool(not len(copies) or copies["target_memory"].null_count < len(copies))
    grids = t.part.launches["grid"]
    return bool(t.device and t.device.multiprocessors and grids.null_count < max(1, len(grids)))


def _commonest_language(analysis: Analysis) -> Language:
    votes: Counter[Language] = Counter()
    for (name, _, symbol, *_), count in analysis.kernels.series.counts.items():
        votes[analysis.facts.languages.get(name) or language_of_symbol(symbol or "") or "cuda"] += (
            count
        )
    del votes["cuda"]  # every framework launches some libraries' kernels
    return max(votes, key=votes.__getitem__, default="cuda")


def _where(t: Usage, affected: int, total: int) -> str:
    if total == 1:
        return ""
    window = "" if t.place.window is None else f", window {t.place.window}"
    return (
        f" That is on GPU {t.device} of {t.place}{window}; {affected:,} of the {total:,} timelines "
        "have this finding."
    )


def _finding(rule: str, stake: Stake, span_ns: int, where: str, language: Language) -> Finding:
    share = min(1.0, float(stake.ns) / span_ns)
    at_stake = f"At stake: {duration(stake.ns)}, {share:.0%} of the {duration(span_ns)} traced."
    return Finding(
        rule,
        stake.title,
        message=f"{stake.message}{where} {at_stake}",
        expected_gain_percent=100 * share,
        kernel=stake.kernel,
        fix=stake.fix.text(language),
        saving_ns=float(stake.ns),
        scope="timeline",
    )
