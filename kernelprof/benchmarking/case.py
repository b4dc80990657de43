"""One call to be measured, and what has been measured of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from kernelprof.common.columns import Array
from kernelprof.model.notice import Notice


@dataclass(eq=False)
class Case:
    name: str
    call: Callable[[], Any]
    setup: Callable[[], Any] | None = None
    bytes: float | None = None
    flops: float | None = None
    #: For each sample: the round that it was taken in, and how long the call took to return.
    rounds: list[int] = field(default_factory=list)
    host_ns: list[float] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def prepare(self) -> None:
        if self.setup:
            self.setup()

    def run(self) -> Any:
        self.prepare()
        return self.call()


class Reading(NamedTuple):
    """A time for each sample, NaN if it has none, and the work that made up those times."""

    samples_ns: Array
    launches: pa.Table | None = None
    copies: pa.Table | None = None


class Timer(Protocol):
    name: str

    def sample(self, case: Case) -> float:
        """Makes one measured call; returns its host time."""

    def read(self, cases: list[Case]) -> list[Reading]:
        """Returns the last `len(case.rounds)` samples of each case."""
