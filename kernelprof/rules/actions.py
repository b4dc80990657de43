"""The few things most worth doing, out of all the advice."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from kernelprof.analysis.usage import Breakdown
from kernelprof.hardware.limits import WORTHWHILE_PERCENT
from kernelprof.model.finding import Finding
from kernelprof.rules.advice import Advice

_GET_COUNTERS = (
    'Its time alone does not say what bounds it. Profile with `metrics="auto"`, '
    "`kernelprof run --metrics auto` or Nsight Compute's `--set full`."
)
_COPY_LESS = (
    "Keep data on the GPU between kernels, make it there where you can, and send narrower types."
)
_COPY_RULES = ("PageableCopies", "SmallCopies", "ImplicitCopies")
_LEAST_COPYING = 0.1
#: Replaying these for counters would hang the other ranks.
_COLLECTIVE = re.compile("nccl|rccl", re.IGNORECASE)
#: A kernel with less of the time than this is not worth a step whose gain is unknown.
_LEAST_SHARE = 0.02


class Action(NamedTuple):
    """One thing to do. `time_ns` is the saving if `estimated`, and else all the kernel's time."""

    title: str
    kernel: str | None
    why: str
    fix: str
    time_ns: float
    estimated: bool
    of_timeline: bool = False


def _message(finding: Finding) -> str:
    if finding.scope != "code" or not finding.file:
        return finding.message
    return f"{PurePath(finding.file).name}:{finding.line}: {finding.message}"


def _candidates(advice: Advice) -> Iterator[Action]:
    messages = {(f.kernel, f.rule, f.title): _message(f) for f in reversed(advice)}
    of_code = {(f.kernel, f.rule) for f in advice if f.scope == "code"}
    whole = sum(diagnosis.total_ns or 0 for diagnosis in advice.diagnoses)
    for d in advice.diagnoses:
        total, gain = d.total_ns or 0, d.expected_gain_percent or 0
        estimated = gain >= WORTHWHILE_PERCENT and total > 0
        if not estimated and total < _LEAST_SHARE * whole:
            continue
        state = d.headline.partition(" Next: ")[0]
        why = f"{state[0].upper()}{state[1:]}"
        if d.next_step and d.fix:
            if estimated or d.bound is None or (d.kernel, d.rule) in of_code:
                why = messages.get((d.kernel, d.rule or "", d.title or ""), why)
            title = d.next_step[0].upper() + d.next_step[1:]
            time_ns = total * gain / 100 if estimated else total
            yield Action(title, d.kernel, why, d.fix, time_ns, estimated)
        elif d.bound is None and not _COLLECTIVE.match(d.kernel or ""):
            yield Action("Read its counters", d.kernel, "", _GET_COUNTERS, total, False)
    totals = {diagnosis.kernel: diagnosis.total_ns or 0 for diagnosis in advice.diagnoses}
    for f in advice:
        if not f.fix or f.minor:
            continue
        if f.saving_ns:
            of_timeline = f.scope == "timeline"
            yield Action(f.title, f.kernel, _message(f), f.fix, f.saving_ns, True, of_timeline)
        elif f.scope == "cpu":  # host time is never set against the GPU's
            yield Action(f.title, f.kernel, f.message, f.fix, 0, False)
        elif f.expected_gain_percent is None and totals.get(f.kernel, 0) >= _LEAST_SHARE * whole:
            yield Action(f.title, f.kernel, _message(f), f.fix, totals.get(f.kernel, 0), False)


def _copying(advice: Advice, spent: Breakdown | None) -> Iterator[Action]:
    """Copies can take most of the time with no fault that a rule would find."""
    if not spent or any(finding.rule in _COPY_RULES for finding in advice):
        return
    if spent.copies_ns > max(spent.kernels_ns, _LEAST_COPYING * spent.total_ns):
        why = f"For {spent.copies_ns / spent.total_ns:.0%} of the time, only copies run."
        yield Action("Copy less", None, why, _COPY_LESS, spent.copies_ns, True, True)


def best_actions(advice: Advice, spent: Breakdown | None = None, count: int = 3) -> list[Action]:
    """The largest estimated savings, then the next step of each large kernel, then its others."""
    distinct: dict[tuple[str | None, str], Action] = {}
    for action in (*_candidates(advice), *_copying(advice, spent)):
        # Counters are read for all kernels at once.
        key = None if action.fix == _GET_COUNTERS else action.kernel, action.fix
        distinct.setdefault(key, action)
    whole = sum(diagnosis.total_ns or 0 for diagnosis in advice.diagnoses)

    firsts = {action.kernel: action for action in reversed(distinct.values())}

    def rank(action: Action) -> tuple[bool, bool, float]:
        # A trifle that can be estimated does not come before the kernel that takes the time.
        trusted = action.estimated and action.time_ns >= _LEAST_SHARE * whole
        return not trusted, not (trusted or action is firsts[action.kernel]), -action.time_ns

    return sorted(distinct.values(), key=rank)[:count]
