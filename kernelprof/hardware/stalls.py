"""How a launch's warps spend the time between their instructions."""

from collections.abc import Mapping
from typing import NamedTuple

#: The mean cycles between a warp's instructions.
LATENCY = "smsp__average_warp_latency_per_inst_issued.ratio"


def stall(reason: str) -> str:
    """The metric of those of the cycles that a warp is stalled for that reason."""
    return f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio"


LOADS, BARRIER = stall("long_scoreboard"), stall("barrier")
_OFF_CHIP = (LOADS, *map(stall, ("lg_throttle", "drain")))
_ON_CHIP = tuple(map(stall, ("short_scoreboard", "mio_throttle")))
METRICS = (LATENCY, BARRIER, *_OFF_CHIP, *_ON_CHIP)


class Waits(NamedTuple):
    """Shares of the warps' time outside barriers, where they wait for others to do the same."""

    #: For global and local memory.
    off_chip: float
    #: For shared memory and special functions.
    on_chip: float
    #: For arithmetic, branches and their turn.
    executing: float


def share(metrics: Mapping[str, float], name: str) -> float | None:
    """One stall metric's share of all the warps' time."""
    latency = metrics.get(LATENCY)
    return min(1.0, metrics[name] / latency) if latency and name in metrics else None


def waits(metrics: Mapping[str, float]) -> Waits | None:
    whole = metrics.get(LATENCY, 0) - metrics.get(BARRIER, 0)
    if whole <= 0 or LOADS not in metrics:
        return None
    off_chip, on_chip = (sum(metrics.get(it, 0) for it in names) for names in (_OFF_CHIP, _ON_CHIP))
    whole = max(whole, off_chip + on_chip)
    return Waits(off_chip / whole, on_chip / whole, 1 - (off_chip + on_chip) / whole)
