"""Rules on one launch's metrics, and the subject that they are given.

Each rule is one file. Its docstring and its fixes make up its section of docs/rules.md.
"""

from collections.abc import Iterable
from typing import Self, TypedDict

from kernelprof.hardware.gains import Gains
from kernelprof.hardware.launch_metrics import CAPABILITY
from kernelprof.hardware.limits import COMPUTE, MEMORY, Limits, Metrics
from kernelprof.hardware.work import Work
from kernelprof.model.finding import SpeedupType
from kernelprof.model.setting import UNKNOWN, Setting
from kernelprof.rules.rule import Need

#: Stands in for an unknown chip, in the rules that do not depend on it.
ANY_CHIP = (8, 0)

NEEDS = {
    "compute_capability": Need(CAPABILITY, lambda launch: bool(launch.compute_capability)),
    "throughputs": Need((COMPUTE, MEMORY), lambda launch: launch.limits.complete),
}


def cc_of(capability: tuple[int, int] | None) -> int:
    """The compute capability as one number, such as 89 for 8.9."""
    major, minor = capability or ANY_CHIP
    return 10 * major + minor


class Launch(dict[str, float]):
    """The values of one launch's metrics, by name."""

    def __init__(
        self,
        metrics: Metrics,
        compute_capability: tuple[int, int] | None,
        setting: Setting = UNKNOWN,
    ) -> None:
        super().__init__(metrics)
        self.compute_capability = compute_capability
        self.cc = cc_of(compute_capability)
        self.setting = setting
        #: The load of each unit, what a fix can gain under those loads, and what the warps do.
        self.limits = Limits(metrics)
        self.gains, self.work = Gains(metrics, self.limits), Work(metrics, self.limits)

    def missing(self, names: Iterable[str]) -> list[str]:
        """Those of the metrics that were not measured."""
        return [name for name in names if name not in self]

    def pick(self, names: Iterable[str]) -> dict[str, float]:
        """The values of those of the metrics that were measured."""
        return {name: self[name] for name in names if name in self}

    def narrowed(self, names: Iterable[str]) -> Self:
        """A copy that holds no other metrics."""
        twin = type(self).__new__(type(self))
        twin.update(self.pick(names))
        vars(twin).update(vars(self))
        return twin


class Speedup(TypedDict, total=False):
    """Nsight Compute's estimate, as keywords of `Finding`. One that is not positive is dropped."""

    speedup_type: SpeedupType
    speedup_percent: float


def of_kernel(percent: float) -> Speedup:
    """A speedup in percent of the whole kernel's time."""
    return {"speedup_type": "global", "speedup_percent": percent}


def of_unit(percent: float) -> Speedup:
    """A speedup in percent of one unit's time."""
    return {"speedup_type": "local", "speedup_percent": percent}


def weighted(fraction: float, load: float | None) -> Speedup:
    """A fraction of a unit's time, as a share of the kernel's if the unit's load is known."""
    return of_unit(100 * fraction) if load is None else of_kernel(fraction * load)
