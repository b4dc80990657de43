"""What a fix can gain, given how busy each unit is. docs/advice.md has the model.

A launch takes a little longer than its busiest unit, or than its warps' chains of waits if those
are longer: its time is their smooth maximum. A fix shortens some of them, and leaves the others.
"""

from collections.abc import Mapping
from functools import cached_property

from kernelprof.hardware import limits, stalls
from kernelprof.hardware.limits import Limits, Metrics, Unit
from kernelprof.hardware.metric_names import DURATION

#: The exponent of the smooth maximum. The higher it is, the better the units overlap.
OVERLAP = 4
#: One round of tuning doubles what a thread has in flight, or halves how often it waits.
ONE_STEP = 0.5
#: About what an empty kernel takes.
LAUNCH_FLOOR_NS = 2_000

#: A range runs between these powers of the expected speedup, and by the noise of a timing beyond.
RANGE_POWERS, NOISE_POINTS = (0.6, 1.5), 3

#: For some units, the fraction of their work that a fix takes away.
Relief = Mapping[Unit, float]

_SHARED_BY_ALL = (limits.DRAM, limits.L2, limits.OTHER_MEMORY)
# The units whose work each kind of waiting is for.
_WAITED_FOR = (
    (*_SHARED_BY_ALL, limits.L1),
    (limits.L1, limits.LOAD_STORE, limits.SPECIAL),
    (*(it for it in limits.PER_INSTRUCTION if it.side == "compute"), limits.OTHER_COMPUTE),
)


def gain_range(percent: float) -> tuple[float, float]:
    """Where the real gain of an expected one lies, about four times in five."""
    low, high = (100 * (1 - (1 - percent / 100) ** power) for power in RANGE_POWERS)
    return max(0.0, low - NOISE_POINTS), min(100.0, high + NOISE_POINTS)


class Gains:
    """Gains are in percent of the launch's time.

    Unless every limit was measured they are None, or 0 if those that were leave no room.
    """

    def __init__(self, metrics: Metrics, measured: Limits) -> None:
        self._metrics, self._limits = metrics, measured
        self._ceiling = max(limits.ATTAINABLE_PERCENT, measured.peak) / 100
        duration = metrics.get(DURATION)
        self._floor = min(1.0, LAUNCH_FLOOR_NS / duration) if duration else 0.0

    @cached_property
    def _busy(self) -> dict[Unit, float]:
        """A multiprocessor's units count over its own active time, as idle ones cannot help it."""
        active = 100 * self._limits.active_share
        return {
            unit: min(self._ceiling, load / (100 if unit in _SHARED_BY_ALL else active))
            for unit, load in self._limits.loads.items()
        }

    @cached_property
    def _waits(self) -> dict[Unit, float]:
        """The share of the waiting that is for each unit. The busier one has far more of it."""
        measured, busy = stalls.waits(self._metrics), self._busy
        parts = dict.fromkeys(busy, 0.0)
        for share, units in zip(measured, _WAITED_FOR, strict=True) if measured else [(1, busy)]:
            weights = [(unit, busy[unit] ** 2) for unit in units if busy.get(unit)]
            total = sum(weight for _, weight in weights)
            for unit, weight in weights:
                parts[unit] += share * weight / total
        return parts

    def _stated(self, left: float, busiest: float) -> float | None:
        """The gain if a fraction of the time is `left`, and the `busiest` unit has that load."""
        most = 100 * (1 - max(busiest / self._ceiling, self._floor))
        if self._limits.complete:
            return max(0.0, min(most, 100 * (1 - left)))
        return 0.0 if most < limits.WORTHWHILE_PERCENT else None

    def _after(self, relief: Relief, waiting: float) -> tuple[float, float]:
        before = after = busiest = shortened = 0.0
        for unit, busy in self._busy.items():
            before += busy**OVERLAP
            if spared := relief.get(unit):
                busy *= 1 - spared
                shortened += self._waits[unit] * spared
            after += busy**OVERLAP
            if busy > busiest:
                busiest = busy
        chains = (1 - waiting) * (1 - shortened)
        unexplained = max(0.0, 1 - before)
        left = (after + unexplained * max(0, chains) ** OVERLAP) / (before + unexplained)
        return left ** (1 / OVERLAP), busiest

    def less_work(self, relief: Relief, waiting: float = 0) -> float | None:
        """Of taking work off units, which shortens the waits for them, and more `waiting` away."""
        return self._stated(*self._after(relief, waiting))

    def less_waiting(self, share: float) -> float | None:
        """Of one round of tuning against something that takes a share of the warps' time."""
        return self.less_work({}, ONE_STEP * share)

    def more_warps(self, ratio: float) -> float | None:
        """Of running so many times the warps at once, whose waits then overlap."""
        return self.less_work({}, 1 - 1 / ratio) if ratio > 1 else 0.0

    def less_time(self, fraction: float, relief: Relief | None = None) -> float | None:
        """Of ending a fraction of the time in which hardware idles, or queues for one resource."""
        spared = relief or {}
        loads = (load * (1 - spared.get(unit, 0)) for unit, load in self._limits.loads.items())
        return self._stated(1 - fraction, max(loads, default=0) / 100)

    def fewer_instructions(self, fraction: float) -> float:
        """Of a change to all the code, whose gain can be told from the time alone."""
        relief = dict.fromkeys(
            (limits.ISSUE, limits.ALU, limits.FMA, limits.OTHER_COMPUTE), fraction
        )
        _, busiest = self._after(relief, 0)
        return 100 * (1 - max(1 - fraction, busiest / self._ceiling, self._floor))
