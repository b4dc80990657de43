"""Statistics per kernel, region, kind of copy and API function."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Statistics:
    """Statistics of `count` durations, or None with none. `std_ns` is the sample deviation."""

    count: int = 0
    total_ns: int | None = None
    min_ns: int | None = None
    median_ns: float | None = None
    mean_ns: float | None = None
    max_ns: int | None = None
    std_ns: float | None = None


@dataclass(frozen=True, kw_only=True)
class KernelStatistics(Statistics):
    """`count` is of the launches in the statistics, and `launches` of all.

    They differ when some were replayed for counters or could not be timed. `replayed` says that
    the times are of replayed launches, for want of others. `metrics`, `bytes` and `flops` are
    medians per launch. `name` is the shortest that tells it from the profile's other kernels, and
    `own_ns` the total without the CPU kernels that it calls.
    """

    name: str
    #: None for several kernels together.
    full_name: str | None
    own_ns: int | None
    timer: str
    launches: int
    replayed: bool
    metrics: dict[str, float]
    symbols: tuple[str, ...]
    source: tuple[str, int] | None
    bytes: float | None
    flops: float | None


@dataclass(frozen=True)
class RegionStatistics:
    """Inclusive times. `gpu` is over the entries with timed GPU work, and None without any."""

    name: str
    host: Statistics
    gpu: Statistics | None


@dataclass(frozen=True)
class RegionNode(RegionStatistics):
    """A region in the tree, where the numbered rounds of a loop are one.

    `label` ends its path. `own_ns` is its host time outside the regions that it holds. The shares
    are of the host time in all regions, on all threads.
    """

    label: str
    depth: int
    own_ns: int
    share: float
    own_share: float


@dataclass(frozen=True, kw_only=True)
class CopyStatistics(Statistics):
    kind: str
    bytes: int | None


@dataclass(frozen=True, kw_only=True)
class ApiStatistics(Statistics):
    """Host time in one function of the CUDA runtime or driver."""

    name: str
