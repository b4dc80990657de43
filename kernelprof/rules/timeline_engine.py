"""Runs the timeline rules. Each reports once, on the process and device where most is at stake."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from kernelprof.analysis import timeline as needs
from kernelprof.analysis.identity import with_shown_names
from kernelprof.analysis.timeline import Stake, Timeline, timelines
from kernelprof.analysis.unrecorded import unrecorded
from kernelprof.common import columns
from kernelprof.common.units import duration
from kernelprof.model.finding import Finding, Skipped
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.recording import Recording
from kernelprof.rules.timeline import MODULES, PER_DEVICE, straggling_rank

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


def check_timelines(
    recording: Recording, shown: Collection[str], by_name: bool, language: Language | None
) -> Outcome:
    """`by_name` says that the user named the rules, and so must hear if they cannot run."""
    outcome = Outcome()
    rules = [rule for rule in MODULES if rule.NAME in shown]
    found = list(timelines(with_shown_names(recording))) if rules else []
    if found and (obstacle := next(_obstacles(recording, found), None)):
        if by_name or sum(len(t.rows) for t in found) >= NOTABLE_ITEMS:
            outcome.notes.append(f"The timeline was not checked: {obstacle}.")
        found = []
    if not found:
        outcome.skipped = [Skipped(rule.NAME, ["a whole timeline"]) for rule in rules if by_name]
        return outcome
    language = language or _commonest_language(recording)
    for rule in rules:
        able = [t for t in found if all(_has(t, need) for need in rule.NEEDS)]
        if rule is straggling_rank and len(straggling_rank.peers(able)) < 2:
            outcome.skipped += [Skipped(rule.NAME, ["two or more ranks"])] * by_name
            continue
        if not able:
            outcome.skipped.append(Skipped(rule.NAME, list(rule.NEEDS)))
            continue
        outcome.checked.append(rule.NAME)
        if rule not in PER_DEVICE:
            if result := straggling_rank.check(able):
                outcome.findings.append(_finding(rule.NAME, *result, "", language))
            continue
        stakes = [
            (stake, t)
            for t in able
            if (stake := rule.check(t))
            and stake.ns >= max(LEAST_STAKE_NS, stake.least_share * t.working_ns)
        ]
        if stakes:
            stake, t = max(stakes, key=lambda pair: pair[0].ns)
            where = _where(t, len(stakes), len(found))
            outcome.findings.append(_finding(rule.NAME, stake, t.span_ns, where, language))
    return outcome


def _obstacles(recording: Recording, found: list[Timeline]) -> Iterator[str]:
    """Unseen work would be taken for idle time."""
    if columns.read_integers(recording.launches["replayed"]).max(initial=0):
        yield "replaying launches for counters distorts it. Profile once without metrics"
    if recording.dropped_records:
        yield "records were dropped"
    lacking = {place: unrecorded(part) for place, part in {t.place: t.part for t in found}.items()}
    if any(it.graphs for it in lacking.values()):
        yield "it lacks the work of graph launches"
    for t in found:
        # A recording that ends with work still queued has no false gap.
        if (first := lacking[t.place].first_ns) is not None:
            idle = t.idle_within(np.array([first]), t.end.max(keepdims=True))[0]
            if idle > MOST_DOUBTFUL_SHARE * t.span_ns:
                yield "it lacks the work of some launches"


def _has(t: Timeline, need: str) -> bool:
    if need == needs.API_CALLS:
        return len(t.part.api) > 0
    if need == needs.MEMORY_KINDS:
        copies = t.part.copies
        return bool(not len(copies) or copies["target_memory"].null_count < len(copies))
    grids = t.part.launches["grid"]
    return bool(t.device and t.device.multiprocessors and grids.null_count < max(1, len(grids)))


def _commonest_language(recording: Recording) -> Language:
    launches = recording.launches
    codes, keys = columns.read_keys(launches["name"], launches["symbol"])
    votes: Counter[Language] = Counter()
    for (name, symbol), rows in zip(keys, columns.runs(codes), strict=True):
        votes[recording.languages.get(name) or language_of_symbol(symbol) or "cuda"] += len(rows)
    del votes["cuda"]  # every framework launches some libraries' kernels
    return max(votes, key=votes.__getitem__, default="cuda")


def _where(t: Timeline, affected: int, total: int) -> str:
    if total == 1:
        return ""
    window = "" if t.place.window is None else f", window {t.place.window}"
    return (
        f" That is on GPU {t.index} of {t.place}{window}; {affected:,} of the {total:,} timelines "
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
