"""What the rules say."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from kernelprof.model.language import Language

Severity = Literal["ok", "optimization", "warning", "error"]
#: Mildest first.
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

SpeedupType = Literal["local", "global"]
Bound = Literal["compute", "memory", "latency", "launch"]

#: The scopes of the findings that are about the program, not about one kernel.
OF_THE_PROGRAM = ("timeline", "callers")

#: Kinds of time that a finding can claim, beside that of the kernels that it names.
LONG_GAPS, SHORT_GAPS, COPIES, COLLECTIVES = (
    "(long gaps)",
    "(short gaps)",
    "(copies)",
    "(collectives)",
)
#: The GPU's idle gaps are long from here on.
LONG_GAP_NS = 500_000

#: The kinds of fix.
Change = Literal[
    "coalesce",
    "bank_conflicts",
    "divergence",
    "atomics",
    "float64",
    "division",
    "occupancy",
    "block_size",
    "grid_size",
    "data_reuse",
    "more_work_per_thread",
    "barriers",
    "spills",
    "tensor_cores",
    "pipelining",
    "debug",
    "fusion",
    "graph",
    "other",
]
CHANGES: tuple[Change, ...] = get_args(Change)


@dataclass(frozen=True)
class Finding:
    """What one rule found in one subject, such as a launch.

    `speedup_percent` is Nsight Compute's estimate: of one unit's time if `speedup_type` is
    "local", of the kernel's if "global". `expected_gain_percent` is ours, of the kernel's time,
    and `saving_ns` is what that comes to over all the kernel's launches. `launch` indexes the
    profile's records. A `minor` finding is ok, a symptom of others, or worth under 2%. `change` is
    the kind of its fix, and the real gain lies in `gain_range_percent` about four times in five.

    A finding whose `scope` is "timeline" is about a stretch of the program instead: `saving_ns` is
    the most that a fix could save, and `expected_gain_percent` its share of the traced time.
    With "callers", it is likewise about a library's calls, and the share is of all GPU work. With
    "code", it is about the compiled code, and with "cpu" about a CPU kernel; neither has a gain.
    `file` and `line` point into the user's source where that is known, and `source` is the text.

    A rule gives only what it knows, and may give a `kernelprof.rules.Fix` as the `fix`. The names
    of the rule and the kernel, the scope and the launch are filled in for it.
    """

    rule: str = ""
    title: str = ""
    severity: Severity = "optimization"
    message: str = ""
    speedup_type: SpeedupType | None = None
    speedup_percent: float | None = None
    expected_gain_percent: float | None = None
    focus_metrics: list[str] = field(default_factory=list, hash=False)
    kernel: str | None = None
    launch: int | None = None
    fix: str | None = None
    evidence: dict[str, float] = field(default_factory=dict, hash=False)
    saving_ns: float | None = None
    minor: bool = False
    scope: Literal["launch", "timeline", "callers", "code", "cpu"] = "launch"
    file: str | None = None
    line: int | None = None
    source: str | None = None
    change: Change | None = None
    gain_range_percent: tuple[float, float] | None = None
    #: The fix in a few words.
    step: str | None = None
    #: Of a finding about the program: the kernels, and the other kinds of time, that are at stake.
    claims: tuple[str, ...] = ()

    def replace(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, which is too slow for the findings on 10,000 launches."""
        twin, fields = object.__new__(type(self)), self.__dict__ | changes
        if len(fields) > len(self.__dict__):
            raise TypeError(f"a Finding has no field {min(changes.keys() - self.__dict__)!r}")
        object.__setattr__(twin, "__dict__", fields)
        return twin


@dataclass(frozen=True)
class Skipped:
    """A rule that lacked what it needs. If `partial`, it did part of its work all the same."""

    rule: str
    missing: list[str] = field(hash=False)
    partial: bool = False


@dataclass(frozen=True)
class Diagnosis:
    """What bounds a kernel, how close it runs to that limit, and what to do next.

    It describes `launch`, which is typical of the kernel's time. `limit` names the busiest unit.
    `rule` and `title` name the finding that the next step comes from, if it comes from one.
    `library` is None for the user's own kernel. One that is `done` runs near a limit that only
    less work can lift.

    `flops_per_second` counts the work in the `precision` of the unit that did most. `peak_share` is
    that over the unit's peak, and `roof_share` over its roof, which DRAM may hold lower.
    """

    kernel: str | None
    headline: str
    bound: Bound | None
    limit: str | None
    limit_percent: float | None
    next_step: str | None
    fix: str | None
    expected_gain_percent: float | None
    rule: str | None
    title: str | None
    language: Language
    launch: int | None
    launches: int
    total_ns: float | None
    full_name: str | None = None
    change: Change | None = None
    gain_range_percent: tuple[float, float] | None = None
    library: str | None = None
    done: bool = False
    flops_per_second: float | None = None
    precision: str | None = None
    peak_share: float | None = None
    roof_share: float | None = None
