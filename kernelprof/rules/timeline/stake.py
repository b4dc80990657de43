"""What a timeline rule answers."""

from typing import NamedTuple

from kernelprof.rules.rule import Fix


class Stake(NamedTuple):
    """What a rule found. It is reported if `ns` is at least `least_share` of the traced time."""

    title: str
    ns: float
    message: str
    fix: Fix
    kernel: str | None = None
    least_share: float = 0.05
