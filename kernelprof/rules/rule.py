"""What a rule is, and what it is given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from kernelprof.model.finding import Finding, Skipped

OF_ACTIVE = ".avg.pct_of_peak_sustained_active"
OF_ELAPSED = ".avg.pct_of_peak_sustained_elapsed"

#: Finite values in base units, by metric name.
Metrics = Mapping[str, float]


@dataclass(frozen=True)
class Rule:
    """Both functions take `cc`, the compute capability as 10 * major + minor."""

    name: str
    #: Every metric that the rule can use; a chip need not have them all.
    metrics: Callable[[int], list[str]]
    check: Callable[[Metrics, int], Iterator[Finding | Skipped]]


def absent(names: list[str], metrics: Metrics) -> list[str]:
    return [name for name in names if name not in metrics]
