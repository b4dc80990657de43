"""How close a launch runs to each hardware limit, and so what a fix can gain.

A unit that is busy for u% of a launch would take that long even if all else were free. A fix
therefore gains no more than the units that it does not relieve allow. docs/advice.md has the model.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kernelprof.hardware.metric_names import DURATION, OF_ELAPSED, of_elapsed

WAVES = "launch__waves_per_multiprocessor"
COMPUTE = f"sm__throughput{OF_ELAPSED}"
MEMORY = f"gpu__compute_memory_throughput{OF_ELAPSED}"

#: What well-tuned kernels reach of a unit's peak.
ATTAINABLE_PERCENT = 90
#: From this load on, a unit is what bounds a kernel.
BOUND_PERCENT = 60
#: About what an empty kernel takes.
LAUNCH_FLOOR_NS = 2_000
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

SHARED_LOAD = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed"

METRICS = (DURATION, COMPUTE, MEMORY, *PARTS, *(u.whole for u in UNITS if u.whole), SHARED_LOAD)

HAS_HEADROOM = Condition(PARTS, high=ATTAINABLE_PERCENT * (1 - WORTHWHILE_PERCENT / 100))


def in_use(*units: Unit, percent: float = WORTHWHILE_PERCENT) -> Condition:
    return Condition([part for unit in units for part in unit.parts], low=percent)


def _loads(metrics: Metrics) -> dict[Unit, float]:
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
    for other, whole, units in (
        (OTHER_COMPUTE, COMPUTE, PER_INSTRUCTION),
        (OTHER_MEMORY, MEMORY, (DRAM, L2, L1, LOAD_STORE)),
    ):
        # A point of slack, as the parts and the whole may come from different replay passes.
        if metrics.get(whole, -1) > max([loads[u] + 1 for u in units if u in loads], default=-1):
            loads[other] = metrics[whole]
    return loads


class Limits:
    """Gains are in percent of the launch's time, and None unless every limit was measured."""

    def __init__(self, metrics: Metrics) -> None:
        #: Percent of each measured unit's peak.
        self.loads = _loads(metrics)
        self.complete = COMPUTE in metrics and MEMORY in metrics
        self.busiest = max(self.loads, key=self.loads.__getitem__, default=None)
        self.peak = self.loads[self.busiest] if self.busiest else 0.0
        self._ceiling = max(ATTAINABLE_PERCENT, self.peak)
        duration = metrics.get(DURATION)
        self._above_floor = max(0.0, 1 - LAUNCH_FLOOR_NS / duration) if duration else 1.0
        self._headroom = min(1 - self.peak / self._ceiling, self._above_floor)
        self._filled = min(1.0, metrics.get(WAVES, 1.0))

    def less_work(self, relief: Mapping[Unit, float]) -> float | None:
        """Estimates the gain of a fix that takes away a fraction of some units' work."""
        if not self.complete:
            return None
        saved = left = 0.0
        for unit, load in self.loads.items():
            if unit in relief and (spared := load * relief[unit]):
                # The less busy a unit is beside the busiest, the less its work holds anything up.
                saved = max(saved, spared * load / self.peak)
                load -= spared
            if load > left:
                left = load
        return min(saved, 100 * min(1 - left / self._ceiling, self._above_floor))

    def less_waiting(self, fraction: float) -> float | None:
        """Estimates the gain of a fix that removes or hides a fraction of the warps' waiting.

        The share of the GPU that a small grid leaves empty is not theirs to win back.
        """
        known = self.complete or not fraction
        return 100 * fraction * self._headroom * self._filled if known else None

    def less_idling(self, fraction: float) -> float | None:
        """Estimates the gain of using hardware that idles for a fraction of the time."""
        return 100 * min(fraction, self._headroom) if self.complete else None
