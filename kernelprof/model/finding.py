"""What the rules say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, overload

from kernelprof.model.text import printable

Severity = Literal["ok", "optimization", "warning", "error"]
_URGENCY: dict[Severity, int] = {"ok": 0, "optimization": 1, "warning": 2, "error": 3}


@dataclass(frozen=True)
class Finding:
    """One verdict of one rule on one launch.

    `speedup_percent` is Nsight Compute's estimate: of one unit's time if `speedup_type` is
    "local", of the kernel's if "global". `expected_gain_percent` is ours, of the kernel's time.
    `launch` indexes the profile's records.
    """

    rule: str
    title: str
    severity: Severity
    message: str
    speedup_type: Literal["local", "global"] | None = None
    speedup_percent: float | None = None
    expected_gain_percent: float | None = None
    focus_metrics: list[str] = field(default_factory=list, hash=False)
    kernel: str | None = None
    launch: int | None = None


@dataclass(frozen=True)
class Skipped:
    """A rule that lacked metrics. If `partial`, it gave its verdict but could not estimate."""

    rule: str
    missing: list[str] = field(hash=False)
    partial: bool = False


class Advice(Sequence[Finding]):
    """Findings, largest gain first. `skipped` lists the rules that lacked metrics."""

    def __init__(self, findings: Iterable[Finding] = (), skipped: Iterable[Skipped] = ()) -> None:
        self._findings = sorted(
            findings,
            key=lambda f: (
                f.expected_gain_percent or 0,
                _URGENCY[f.severity],
                f.speedup_percent or 0,
            ),
            reverse=True,
        )
        self.skipped = list(skipped)

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | list[Finding]:
        return self._findings[index]

    def __len__(self) -> int:
        return len(self._findings)

    def __repr__(self) -> str:
        lines = [
            f"{f.kernel + ': ' if f.kernel else ''}{f.title} ({f.severity}). {f.message}"
            for f in self
        ]
        lines += [f"{s.rule} lacks {', '.join(s.missing)}" for s in self.skipped]
        return "\n".join(map(printable, dict.fromkeys(lines))) or "No findings."
