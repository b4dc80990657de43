"""When a long job is recorded."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from kernelprof.common.errors import UsageError


@dataclass(frozen=True)
class Schedule:
    steps: int
    every_steps: int | None
    every_seconds: float | None
    skip_steps: int

    def is_due(self, steps: int, seconds: float) -> bool:
        """Whether a window begins this long after the last one began."""
        by_steps = self.every_steps is not None and steps >= self.every_steps
        return by_steps or (self.every_seconds is not None and seconds >= self.every_seconds)


def schedule(
    steps: int = 1,
    every_steps: int | None = None,
    every_seconds: float | None = None,
    *,
    skip_steps: int = 0,
) -> Schedule:
    """Record windows of `steps` steps each, for `profile(schedule=)`; `p.step()` ends a step.

    The first begins after `skip_steps`. The next begins `every_steps` steps after the last one
    began, or with the first step `every_seconds` after that; given both, whichever comes first.
    Given neither, there is one window.
    """
    for name, value, least in (
        ("steps", steps, 1),
        ("skip_steps", skip_steps, 0),
        ("every_steps", steps if every_steps is None else every_steps, steps),
    ):
        if not isinstance(value, Integral) or value < least:
            raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if every_seconds is not None and not (
        isinstance(every_seconds, Real) and 0 < every_seconds < math.inf
    ):
        raise UsageError(f"every_seconds must be a number above 0, not {every_seconds!r}")
    return Schedule(steps, every_steps, every_seconds, skip_steps)
