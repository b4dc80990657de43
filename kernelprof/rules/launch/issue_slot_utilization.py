"""Schedulers that issue an instruction on fewer than 60% of their cycles.

This is a symptom, with no gain of its own: the occupancy and stall rules name the cause. Its
speedup caps theirs.
"""

from collections.abc import Iterator

from kernelprof.hardware.limits import COMPUTE, MEMORY
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, Speedup, of_kernel, of_unit
from kernelprof.rules.registry import rule

LOW_ISSUE_RATE = 0.6

ISSUE_RATE = "smsp__issue_active.avg.per_cycle_active"
ACTIVE, ELIGIBLE = (f"smsp__warps_{state}.avg.per_cycle_active" for state in ("active", "eligible"))


def _speedup(launch: Launch) -> float | None:
    if launch.get(ISSUE_RATE, LOW_ISSUE_RATE) >= LOW_ISSUE_RATE:
        return None
    unused = 100 * (1 - launch[ISSUE_RATE])
    if launch.limits.complete:
        return min(unused, 100 - max(launch[COMPUTE], launch[MEMORY]))
    return unused


def capped(launch: Launch, percent: float) -> Speedup:
    """The speedup of a rule that names a cause of idle issue slots, capped at this rule's."""
    most = _speedup(launch)
    return of_unit(percent) if most is None else of_kernel(min(percent, most))


def gain_from_more_warps(launch: Launch, ratio: float) -> float | None:
    """More warps gain nothing where schedulers already issue at a good rate."""
    starved = launch.get(ISSUE_RATE, 0) < LOW_ISSUE_RATE
    return launch.gains.more_warps(ratio if starved else 1)


@rule(
    name="IssueSlotUtilization",
    order=170,
    metrics=[ISSUE_RATE],
    optional=[ACTIVE, ELIGIBLE],
    triage=[ISSUE_RATE],
)
def check(launch: Launch) -> Iterator[Finding]:
    if (speedup := _speedup(launch)) is not None:
        message = f"Each scheduler issues on only {launch[ISSUE_RATE]:.0%} of its cycles."
        if ACTIVE in launch and ELIGIBLE in launch:
            message += (
                f" Of the {launch[ACTIVE]:.1f} warps that it holds on average, "
                f"{launch[ELIGIBLE]:.2f} are ready to run."
            )
        yield Finding(
            title="Idle Issue Slots",
            message=message,
            focus_metrics=[ISSUE_RATE],
            minor=True,
            **of_unit(speedup),
        )
