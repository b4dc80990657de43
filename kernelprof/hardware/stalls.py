"""How a launch's warps spend the time between their instructions."""

from collections.abc import Mapping
from typing import NamedTuple

#: The mean cycles between a warp's instructions.
LATENCY = "smsp__average_warp_latency_per_inst_issued.ratio"


#: What a sampled warp was doing, by NVIDIA's name for it.
_IN_WORDS = {
    "selected": "issuing",
    "not_selected": "waiting its turn to issue",
    "long_scoreboard": "waiting for global or local memory",
    "short_scoreboard": "waiting for shared memory or a slow unit",
    "wait": "waiting for the instruction before",
    "barrier": "waiting at a barrier",
    "membar": "waiting at a memory fence",
    "drain": "waiting for stores to finish",
    "lg_throttle": "queueing for global or local memory",
    "mio_throttle": "queueing for shared memory or the load/store unit",
    "tex_throttle": "queueing for the texture or float64 unit",
    "math_pipe_throttle": "queueing for a busy arithmetic pipe",
    "branch_resolving": "waiting for a branch",
    "no_instructions": "waiting for instructions to be fetched",
    "no_instruction": "waiting for instructions to be fetched",
    "imc_miss": "waiting for constants",
    "dispatch_stall": "held by the dispatcher",
    "sleeping": "sleeping",
    "gmma": "waiting for the tensor cores",
    "warpgroup_arrive": "waiting for the tensor cores",
    "misc": "stalled for other reasons",
}


def in_words(reason: str) -> str:
    return _IN_WORDS.get(reason, f"stalled on {reason}")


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
