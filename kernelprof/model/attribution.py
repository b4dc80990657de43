"""GPU time by the line, the operator or the region that asked for it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from kernelprof.model.lines import base_name

Grouping = Literal["line", "operator", "region"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)

#: The names of the rows for work with no line, operator or region.
UNATTRIBUTED, REPLAYED = "(unattributed)", "(graph replay)"


@dataclass(frozen=True, kw_only=True)
class Row:
    """`count` is of kernels, copies and memsets, and `bytes` are those that were copied.

    Of `gpu_ns`, `backward_ns` is in backward passes whose forward operator is known, and
    `replay_ns` in graphs that count for the call that replayed them.
    """

    name: str
    count: int
    gpu_ns: int
    bytes: int | None
    backward_ns: int
    replay_ns: int

    @property
    def is_attributed(self) -> bool:
        return self.name not in (UNATTRIBUTED, REPLAYED)


@dataclass(frozen=True, kw_only=True)
class LineRow(Row):
    """`wait_ns` is the host's time in calls from this line that waited for the GPU."""

    file: str | None
    line: int | None
    function: str | None
    text: str | None
    wait_ns: int


@dataclass(frozen=True, kw_only=True)
class OperatorRow(Row):
    """`variants` splits it by arguments, and `shapes` to `forward` are those of the largest.

    `flops` and `bytes` are what all its calls needed, if that is known of every one. `peak_share`
    is its rate over the GPU's peak: that for its `precision`, or with no `flops` that of the DRAM.
    """

    shapes: list[Any] | None = field(hash=False)
    types: list[Any] | None = field(hash=False)
    parent: str | None
    forward: str | None
    flops: int | None
    flops_per_second: float | None
    bytes_per_second: float | None
    precision: str | None
    peak_share: float | None
    variants: list["OperatorRow"] = field(default_factory=list, hash=False, repr=False)


class Costliest(NamedTuple):
    """The largest row of one grouping, and its share of all GPU time."""

    grouping: Grouping
    row: Row
    share: float


class Level(NamedTuple):
    """One level of a flame graph."""

    kind: Literal["program", "library", "region", "operator", "gpu"]
    name: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.name} ({base_name(self.file)}:{self.line})" if self.file else self.name


@dataclass(frozen=True)
class FunctionRow:
    """The GPU time that a function's own lines asked for, and that with all that it called."""

    name: str
    file: str
    own_ns: int
    inclusive_ns: int


@dataclass(frozen=True)
class Communication:
    """One process's collectives on one GPU: the time in which any ran, and no other kernel did.

    With several ranks, `waiting_ns` passed before the last of them arrived, which was mostly
    `late_rank`, and `transfer_ns` after. Both are of the collectives that another rank has too.
    """

    host: str | None
    pid: int | None
    rank: int | None
    device: int
    count: int
    total_ns: int
    exposed_ns: int
    waiting_ns: int | None = None
    transfer_ns: int | None = None
    late_rank: str | None = None

    @property
    def process(self) -> str:
        return f"process {self.pid}" if self.rank is None else f"rank {self.rank}"
