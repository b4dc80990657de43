"""Schedulers that issue an instruction on fewer than 60% of their cycles.

This is a symptom, with no gain of its own: the occupancy and stall rules name the cause. Its
speedup caps theirs.
"""

from kernelprof.hardware.limits import COMPUTE, MEMORY
from kernelprof.model.finding import Skipped
from kernelprof.rules.rule import Launch, Results, Rule, Speedup, Verdict

NAME = "IssueSlotUtilization"

LOW_ISSUE_RATE = 0.6

ISSUE_RATE = "smsp__issue_active.avg.per_cycle_active"
ACTIVE, ELIGIBLE = (f"smsp__warps_{state}.avg.per_cycle_active" for state in ("active", "eligible"))


def _speedup(launch: Launch) -> float | None:
    metrics = launch.metrics
    if metrics.get(ISSUE_RATE, LOW_ISSUE_RATE) >= LOW_ISSUE_RATE:
        return None
    unused = 100 * (1 - metrics[ISSUE_RATE])
    if launch.limits.complete:
        return min(unused, 100 - max(metrics[COMPUTE], metrics[MEMORY]))
    return unused


def capped(launch: Launch, percent: float) -> Speedup:
    """The speedup of a child rule."""
    most = _speedup(launch)
    return ("local", percent) if most is None else ("global", min(percent, most))


def gain_from_more_warps(launch: Launch, fraction: float) -> float | None:
    """Schedulers that already issue at a good rate have no use for them."""
    starved = launch.metrics.get(ISSUE_RATE, 0) < LOW_ISSUE_RATE
    return launch.limits.less_waiting(fraction if starved else 0)


def _check(launch: Launch) -> Results:
    metrics = launch.metrics
    if ISSUE_RATE not in metrics:
        yield Skipped(NAME, [ISSUE_RATE])
    elif (speedup := _speedup(launch)) is not None:
        message = f"Each scheduler issues on only {metrics[ISSUE_RATE]:.0%} of its cycles."
        if ACTIVE in metrics and ELIGIBLE in metrics:
            message += (
                f" Of the {metrics[ACTIVE]:.1f} warps that it holds on average, "
                f"{metrics[ELIGIBLE]:.2f} are ready to run."
            )
        yield Verdict(
            "Idle Issue Slots", message, None, None, ("local", speedup), (ISSUE_RATE,), symptom=True
        )


RULE = Rule(
    NAME,
    lambda cc: (ISSUE_RATE, ACTIVE, ELIGIBLE),
    _check,
    triage=lambda cc: (ISSUE_RATE,),
)
