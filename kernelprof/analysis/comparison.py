"""How two measurements differ, and whether that passes a gate."""

import math
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.units import TOO_WIDE, duration, factor, ratio_interval

Verdict = Literal["faster", "slower", "same", "unsure"]

TOTAL = "total"
#: What keeps a gate from judging, unless it is allowed.
OBSTACLES = ("no-match", "no-interval", "different-devices", "different-timers")


@dataclass(frozen=True)
class Change:
    """How the median time of one kernel's launches changed.

    `ratio` is after over before, with its 99% interval if both sides have several samples.
    """

    name: str
    before_name: str
    ratio: float
    ci_low: float | None
    ci_high: float | None
    verdict: Verdict
    causes: list[str]
    #: Medians; for the total, sums.
    before_ns: float
    after_ns: float
    before_count: int
    after_count: int
    full_name: str | None = None

    def __str__(self) -> str:
        name = self.name if self.name == self.before_name else f"{self.before_name} → {self.name}"
        times = f"{duration(self.before_ns)} → {duration(self.after_ns)}"
        return f"{name}: {self.verdict}, {factor(self.ratio)} ({interval_text(self)}); {times}"


@dataclass(frozen=True)
class Difference:
    """How the time in all of one kernel, kind of copy or region changed; for a benchmark, a call's.

    A side that lacks it has a count of 0, and there is then no `ratio`. `on_host` is host time.
    """

    name: str
    before_name: str
    before_ns: float
    after_ns: float
    difference_ns: float
    before_count: int
    after_count: int
    ratio: float | None
    ci_low: float | None
    ci_high: float | None
    verdict: Verdict | Literal["new", "vanished"]
    causes: list[str]
    on_host: bool


def interval_text(change: Change | Difference) -> str:
    if change.ci_low is None or change.ci_high is None:
        return "no interval"
    bounds = ratio_interval((change.ci_low, change.ci_high))
    return f"the interval is {bounds}" if bounds == TOO_WIDE else f"ratio {bounds}"


class Judgement(NamedTuple):
    """A gate's result. `status` is 0 if it passed, 1 if it failed, and 2 if it cannot judge."""

    status: int
    reasons: list[str]

    def __bool__(self) -> bool:
        return self.status == 0


@dataclass(frozen=True, repr=False)
class Comparison:
    """`kernels` compares launch with launch, largest kernel first, and is what a gate judges.

    `differences`, `copies` and `regions` compare totals, largest change first, and `overall` adds
    up the first. `skipped` are on both sides, but untimed on one.
    """

    kernels: list[Change]
    total: Change | None
    new: list[str]
    vanished: list[str]
    skipped: list[str]
    #: The warning for each of "different-devices" and "different-timers" that holds.
    mismatches: dict[str, str]
    warnings: list[str]
    overall: Difference | None
    differences: list[Difference]
    copies: list[Difference]
    regions: list[Difference]
    #: Whether it compares the calls of benchmarks, so that counts are of samples.
    by_call: bool

    def __getitem__(self, name: str) -> Change:
        """Finds a change by the kernel's name after, its name before, or its full name."""
        known = {c.before_name: c for c in self.kernels} | {c.name: c for c in self.kernels}
        found = known.get(name) or next((c for c in self.kernels if c.full_name == name), None)
        if not found:
            raise unknown_name("kernel", str(name), known)
        return found

    def __iter__(self) -> Iterator[Change]:
        return iter(self.kernels)

    def one_sided(self, verdict: Literal["new", "vanished"]) -> tuple[int, float]:
        """Counts the kernels that only one side has, and adds up their time."""
        found = [abs(it.difference_ns) for it in self.differences if it.verdict == verdict]
        return len(found), sum(found)

    def to_dict(self) -> dict[str, Any]:
        """Returns plain values, for JSON."""
        return asdict(self)

    def gate(
        self, fail_above: float | str, strict: bool = False, allow: Collection[str] = ()
    ) -> Judgement:
        """Fails on what is "slower" by more than `fail_above`, and if `strict` on "unsure".

        `fail_above` is a fraction, or a text such as "5%". Where "no-interval" is allowed, a ratio
        with none decides alone. The result is true if the gate passed.
        """
        if isinstance(fail_above, str):
            fail_above = percentage(fail_above)
        allowed = check_allowances(allow)
        blocked = [(name, why) for name, why in self.mismatches.items() if name not in allowed]
        if not self.kernels and "no-match" not in allowed:
            blocked.append(("no-match", "No kernel is timed on both sides."))
        changes, limit = [*self.kernels, *filter(None, [self.total])], 1 + fail_above
        failures = []
        for change in [] if blocked else changes:
            by_ratio = change.ci_low is None and "no-interval" in allowed
            if change.ratio > limit and (change.verdict == "slower" or by_ratio):
                failures.append(f"{change}, which is over {100 * fail_above:g}% slower.")
            elif strict and change.verdict == "unsure" and (change.ci_low or by_ratio):
                failures.append(f"{change}, which a strict gate does not pass.")
        if failures:
            return Judgement(1, failures)
        # A one-off kernel that looks no slower does not stand in the way of the others.
        lacking = [c for c in changes if c.ci_low is None]
        doubtful = (
            lacking
            if strict or all(c.ci_low is None for c in self.kernels)
            else [c for c in lacking if c.ratio > limit]
        )
        if doubtful and "no-interval" not in allowed:
            blocked.append(("no-interval", f"{doubtful[0].name} has no interval."))
        reasons = [f"{why} The gate cannot judge; to go on, allow {name}." for name, why in blocked]
        return Judgement(2 if blocked else 0, reasons)


def check_allowances(allow: Collection[str]) -> set[str]:
    names = {
        name.strip()
        for item in ([allow] if isinstance(allow, str) else allow)
        for name in item.split(",")
    }
    for name in names - {"all", *OBSTACLES}:
        raise unknown_name("allowance", name, ("all", *OBSTACLES))
    return set(OBSTACLES) if "all" in names else names


def percentage(text: str) -> float:
    """Turns "5%" into 0.05. The sign is required, as a bare 0.05 could mean either."""
    try:
        value = float(text.removesuffix("%")) if text.endswith("%") or text == "0" else math.nan
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise UsageError(f"a threshold is a percentage, such as 5%, not {text!r}")
    return value / 100
