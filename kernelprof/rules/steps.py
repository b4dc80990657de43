"""The few things most worth doing in the whole program, out of all the advice."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernelprof.common.units import counted
from kernelprof.hardware.limits import WORTHWHILE_PERCENT
from kernelprof.model.finding import OF_THE_PROGRAM, Change, Diagnosis, Finding
from kernelprof.model.lines import base_name
from kernelprof.rules.timeline import AT_STAKE

#: A step that touches less of the kernels' time than this, or of another's, is left out.
LEAST_SHARE = 0.02
#: For ranking alone, a fix with no estimate is taken to save this share of the time at stake.
UNKNOWN_SHARE = 1 / 3
#: These say what is busy, not what is wrong.
_SYMPTOMS = ("SOLBottleneck", "HighPipeUtilization")


@dataclass(frozen=True)
class Step:
    """One thing to do. `at_stake_ns` is all the time that it is about, so the most it could save.

    `saving_ns` and its range are estimates, and None where there is no model for one.
    """

    title: str
    evidence: str
    fix: str
    change: Change | None = None
    rule: str | None = None
    #: Those that it is about, largest first.
    kernels: list[str] = field(default_factory=list, hash=False)
    scope: str = "launch"
    at_stake_ns: float | None = None
    saving_ns: float | None = None
    saving_range_ns: tuple[float, float] | None = None
    #: The time that it is about, as in `Finding.claims`; with none, that of its `kernels`.
    claims: tuple[str, ...] = ()
    #: The numbers, from 1, of the earlier steps that claim some of the same time.
    overlaps: tuple[int, ...] = ()


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _evidence(finding: Finding) -> str:
    if finding.scope in OF_THE_PROGRAM:  # the step has that figure itself
        return finding.message.rpartition(AT_STAKE)[0] or finding.message
    if finding.scope != "code" or not finding.file:
        return finding.message
    return f"{base_name(finding.file)}:{finding.line}: {finding.message}"


def _next_step(diagnosis: Diagnosis, finding: Finding | None) -> Step:
    total, gain = diagnosis.total_ns, diagnosis.expected_gain_percent or 0
    state = _capitalised(diagnosis.headline.partition(" Next: ")[0])
    says_more = finding and (gain >= WORTHWHILE_PERCENT or diagnosis.rule not in _SYMPTOMS)
    step = Step(
        _capitalised(diagnosis.next_step or ""),
        _evidence(finding) if finding and says_more else state,
        diagnosis.fix or "",
        diagnosis.change,
        diagnosis.rule,
        [diagnosis.kernel] if diagnosis.kernel else [],
        at_stake_ns=total,
    )
    if not total or gain < WORTHWHILE_PERCENT:
        return step
    low, high = diagnosis.gain_range_percent or (None, None)
    span = None if low is None or high is None else (total * low / 100, total * high / 100)
    return replace(step, saving_ns=total * gain / 100, saving_range_ns=span)


def _of_finding(finding: Finding, total: float | None) -> Step:
    is_timeline, saving, span = finding.scope in OF_THE_PROGRAM, finding.saving_ns, None
    if saving and finding.expected_gain_percent and finding.gain_range_percent and not is_timeline:
        low, high = (
            saving * it / finding.expected_gain_percent for it in finding.gain_range_percent
        )
        span = low, min(high, total or high)
    return Step(
        _capitalised(finding.step or finding.title),
        _evidence(finding),
        finding.fix or "",
        finding.change,
        finding.rule,
        [finding.kernel] if finding.kernel else [],
        finding.scope,
        # Host time is never set against the GPU's.
        saving if is_timeline else None if finding.scope == "cpu" else total,
        None if is_timeline else saving,
        span,
        finding.claims,
    )


def _merged(same: list[Step]) -> Step:
    """One change in the caller serves all of a library's kernels that ask for it."""
    first, *others = same = sorted(same, key=lambda step: -(step.at_stake_ns or 0))
    if not others:
        return first
    are_estimated = all(step.saving_range_ns for step in same)
    lows, highs = zip(*(step.saving_range_ns or (0, 0) for step in same), strict=True)
    more = counted(len(others), "more kernel", "more kernels")
    return replace(
        first,
        evidence=f"{first.evidence} The same fix serves {more}.",
        kernels=[name for step in same for name in step.kernels],
        at_stake_ns=sum(step.at_stake_ns or 0 for step in same),
        saving_ns=sum(step.saving_ns or 0 for step in same) if are_estimated else None,
        saving_range_ns=(sum(lows), sum(highs)) if are_estimated else None,
    )


def _next_steps(findings: Sequence[Finding], diagnoses: Sequence[Diagnosis]) -> Iterator[Step]:
    """Each kernel's next step. A kernel that is done has none that is worth listing first."""
    behind = {(it.kernel, it.rule, it.title): it for it in reversed(findings)}
    on_its_launch = {(it.kernel, it.rule, it.title, it.launch): it for it in reversed(findings)}
    by_fix: dict[object, list[Step]] = {}
    for index, it in enumerate(diagnoses):
        if it.fix and not (it.done and not it.library):
            key = it.kernel, it.rule or "", it.title or ""
            step = _next_step(it, on_its_launch.get((*key, it.launch)) or behind.get(key))
            # Launches that are too short are a fault of the program, not of one kernel.
            is_shared = it.library or (it.rule is None and it.bound == "launch")
            by_fix.setdefault(it.fix if is_shared else index, []).append(step)
    return map(_merged, by_fix.values())


def _worth(step: Step) -> float:
    return step.saving_ns or UNKNOWN_SHARE * (step.at_stake_ns or 0)


def _kind(change: Change | None, fix: str | None) -> str | None:
    return fix if change == "other" else change


def _further_steps(
    findings: Sequence[Finding], totals: Mapping[str | None, float | None], first: Sequence[Step]
) -> Iterator[Step]:
    """For each kernel, the best fix of each kind other than that of its next step."""
    taken: set[tuple[str | None, str | None]] = {
        (name, _kind(step.change, step.fix)) for step in first for name in step.kernels
    }
    for it in findings:
        total, key = totals.get(it.kernel), (it.kernel, _kind(it.change, it.fix))
        is_worthwhile = (it.saving_ns or 0) >= WORTHWHILE_PERCENT / 100 * (total or 1)
        is_unknown = it.expected_gain_percent is None and it.rule not in _SYMPTOMS
        if it.scope in ("launch", "code") and key not in taken and (is_worthwhile or is_unknown):
            taken.add(key)
            yield _of_finding(it, total)


def _located(first: list[Step], diagnoses: Sequence[Diagnosis]) -> list[Step]:
    """A step at the program's own line stands for the same one by its library kernels' names."""
    of_libraries = {it.kernel for it in diagnoses if it.library}
    by_name = {
        _aim(step): step
        for step in first
        if step.scope == "launch" and not step.saving_ns and of_libraries.issuperset(step.kernels)
    }
    merged = {
        step: by_name[_aim(step)]
        for step in first
        if step.scope == "callers" and _aim(step) in by_name
    }
    return [
        replace(step, kernels=merged[step].kernels) if step in merged else step
        for step in first
        if step not in merged.values()
    ]


def _aim(step: Step) -> str:
    return "precision" if step.change == "tensor_cores" else step.title


def rank_steps(
    findings: Sequence[Finding], diagnoses: Sequence[Diagnosis], given: Sequence[Step] = ()
) -> list[Step]:
    """The timeline's faults and each kernel's next step by the time saved, then further fixes."""
    totals = {it.kernel: it.total_ns for it in diagnoses}
    fixable = [it for it in findings if it.fix and not it.minor]
    first = [*_next_steps(findings, diagnoses), *given]
    first += (_of_finding(it, None) for it in fixable if it.scope in (*OF_THE_PROGRAM, "cpu"))
    groups = _located(first, diagnoses), _further_steps(fixable, totals, first)
    steps = [step for group in groups for step in sorted(group, key=_worth, reverse=True)]
    kernels_ns = sum(total or 0 for total in totals.values())
    least = LEAST_SHARE * max([kernels_ns, *(it.at_stake_ns or 0 for it in steps)])
    kept = [it for it in steps if it.at_stake_ns is None or it.at_stake_ns >= least]
    return list(_with_overlaps(kept))


def _with_overlaps(steps: Sequence[Step]) -> Iterator[Step]:
    claimed: defaultdict[str, list[int]] = defaultdict(list)
    for number, step in enumerate(steps, 1):
        own = {*(step.claims or step.kernels)} if step.at_stake_ns else set()
        yield replace(step, overlaps=tuple(sorted({it for name in own for it in claimed[name]})))
        for name in own:
            claimed[name].append(number)
