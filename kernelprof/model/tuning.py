"""What a search over parameters found, as it is stored with a profile."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

Standing = Literal["best", "tie", "slower", "rejected", "untried"]
STANDINGS: tuple[Standing, ...] = get_args(Standing)


@dataclass(frozen=True)
class Candidate:
    """One set of parameters. `ratio` is its time over the best one's, in the rounds of both."""

    params: dict[str, Any]
    standing: Standing
    reason: str | None = None
    timer: str | None = None
    median_ns: float | None = None
    #: The 99% intervals, where there are samples enough.
    ci_ns: tuple[float, float] | None = None
    ratio: float | None = None
    ratio_ci: tuple[float, float] | None = None
    samples: int = 0
