"""How close a launch runs to the limit of each unit of the GPU."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kernelprof.hardware.metric_names import (
    CYCLES,
    DURATION,
    OF_ACTIVE,
    OF_ELAPSED,
    SM_CYCLES,
    of_elapsed,
)

WAVES = "launch__waves_per_multiprocessor"
COMPUTE = f"sm__throughput{OF_ELAPSED}"
MEMORY = f"gpu__compute_memory_throughput{OF_ELAPSED}"

#: What well-tuned kernels reach of a unit's peak.
ATTAINABLE_PERCENT = 90
#: From this load on, a unit is what bounds a kernel.
BOUND_PERCENT = 60
#: A smaller gain is not worth a headline, nor a second replay.
WORTHWHILE_PERCENT = 5


#: Finite values in base units, by metric name.
Metrics = Mapping[str, float]


class Condition(NamedTuple):
    """The largest of some triage metrics is at least `low` and under `high`."""

    metrics: Sequence[str]
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True, eq=False)  # hashing by identity is several times faster
class Unit:
    name: str
    side: Literal["compute", "memory"]
    #: Its load is the largest of these parts of Nsight Compute's throughput breakdowns.
    parts: tuple[str, ...] = ()
    #: Used if no part was measured.
    whole: str | None = None


def _pipes(*names: str) -> tuple[str, ...]:
    return of_elapsed(*(f"sm__pipe_{name}_cycles_active" for name in names))


DRAM = Unit("DRAM", "memory", of_elapsed("gpu__dram_throughput"))
L2 = Unit(
    "L2",
    "memory",
    of_elapsed(
        "lts__t_sectors",
        "lts__xbar2lts_cycles_active",
        "lts__lts2xbar_cycles_active",
        "lts__t_tag_requests",
        "lts__d_sectors",
    ),
    f"lts__throughput{OF_ELAPSED}",
)
L1 = Unit(
    "L1",
    "memory",
    of_elapsed("l1tex__data_pipe_lsu_wavefronts", "l1tex__m_l1tex2xbar_req_cycles_active"),
    f"l1tex__throughput{OF_ELAPSED}",
)
LOAD_STORE = Unit(
    "the load/store pipe",
    "memory",
    of_elapsed("sm__inst_executed_pipe_lsu", "l1tex__lsuin_requests"),
)
ISSUE = Unit("instruction issue", "compute", of_elapsed("sm__issue_active", "sm__inst_executed"))
FMA = Unit("the FMA pipe", "compute", _pipes("fma", "fmaheavy"))
ALU = Unit("the integer pipe", "compute", _pipes("alu"))
FP64 = Unit("the FP64 pipe", "compute", _pipes("fp64"))
TENSOR = Unit(
    "the tensor pipe", "compute", of_elapsed("sm__pipe_tensor_cycles_active_v2") + _pipes("tensor")
)
SPECIAL = Unit("the special-function pipe", "compute", of_elapsed("sm__inst_executed_pipe_xu"))

#: The units whose work is counted in warp instructions.
PER_INSTRUCTION = (LOAD_STORE, ISSUE, FMA, ALU, FP64, TENSOR, SPECIAL)
UNITS = (DRAM, L2, L1, *PER_INSTRUCTION)
PARTS = tuple(part for unit in UNITS for part in unit.parts)

# What a throughput has beyond the units above.
OTHER_COMPUTE = Unit("compute", "compute", whole=COMPUTE)
OTHER_MEMORY = Unit("memory", "memory", whole=MEMORY)
#: All that fewer warp instructions relieve.
EXECUTION = (*PER_INSTRUCTION, OTHER_COMPUTE)

SHARED_LOAD = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed"

_MEAN_ACTIVE = "sm__cycles_active.avg"
# Some sections give a load only over the cycles in which the multiprocessors were active.
_WHILE_ACTIVE = {
    unit: tuple(name.replace(OF_ELAPSED, OF_ACTIVE) for name in (*unit.parts, unit.whole) if name)
    for unit in (L1, *PER_INSTRUCTION)
}
_WHILE_ACTIVE[ISSUE] += (f"smsp__issue_active{OF_ACTIVE}",)

METRICS = (DURATION, COMPUTE, MEMORY, *PARTS, *(u.whole for u in UNITS if u.whole), SHARED_LOAD)
#: What a file may have instead. None of them is worth collecting for a load.
SUBSTITUTES = (CYCLES, _MEAN_ACTIVE, *(name for names in _WHILE_ACTIVE.values() for name in names))

_FULL_PERCENT = ATTAINABLE_PERCENT * (1 - WORTHWHILE_PERCENT / 100)
HAS_HEADROOM = Condition(PARTS, high=_FULL_PERCENT)
#: Enough of the time goes on shared memory for a fix there to pay, and DRAM leaves room for it.
SHARED_MATTERS = (
    Condition([SHARED_LOAD], low=WORTHWHILE_PERCENT),
    Condition(DRAM.parts, high=_FULL_PERCENT),
)


def in_use(*units: Unit, percent: float = WORTHWHILE_PERCENT) -> Condition:
    return Condition([part for unit in units for part in unit.parts], low=percent)


def _active_share(metrics: Metrics) -> float | None:
    for active, elapsed in (SM_CYCLES, (_MEAN_ACTIVE, CYCLES)):
        if metrics.get(active) and metrics.get(elapsed):
            return min(1.0, metrics[active] / metrics[elapsed])
    return None


def _loads(metrics: Metrics, active_share: float | None) -> dict[Unit, float]:
    loads = {}
    for unit in UNITS:
        load = -1.0
        for part in unit.parts:
            if part in metrics and metrics[part] > load:
                load = metrics[part]
        if load >= 0:
            loads[unit] = load
        elif unit.whole and unit.whole in metrics:
            loads[unit] = metrics[unit.whole]
        elif active_share and (names := [n for n in _WHILE_ACTIVE.get(unit, ()) if n in metrics]):
            loads[unit] = active_share * max(metrics[name] for name in names)
    for other, whole, units in (
        (OTHER_COMPUTE, COMPUTE, PER_INSTRUCTION),
        (OTHER_MEMORY, MEMORY, (DRAM, L2, L1, LOAD_STORE)),
    ):
        # A point of slack, as the parts and the whole may come from different replay passes.
        if metrics.get(whole, -1) > max([loads[u] + 1 for u in units if u in loads], default=-1):
            loads[other] = metrics[whole]
    return loads


class Limits:
    def __init__(self, metrics: Metrics) -> None:
        active_share = _active_share(metrics)
        #: The share of the launch for which the average multiprocessor had work.
        self.active_share = active_share or 1.0
        #: Percent of each measured unit's peak.
        self.loads = _loads(metrics, active_share)
        #: Whether no unit can be busier than those.
        self.complete = COMPUTE in metrics and MEMORY in metrics
        self.busiest = max(self.loads, key=self.loads.__getitem__, default=None)
        self.peak = self.loads[self.busiest] if self.busiest else 0.0
