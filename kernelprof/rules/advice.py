"""A profile's findings, its kernels' diagnoses, and the steps that follow from them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, overload

from kernelprof.common.outline import Paragraph, as_text
from kernelprof.model.attribution import Costliest
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Diagnosis, Finding, Skipped
from kernelprof.model.statistics import RegionNode
from kernelprof.rules.outline import brief_outline, full_outline
from kernelprof.rules.steps import Step, rank_steps

#: Advice on more kernels than this is shown in brief.
_MOST_IN_FULL = 3


class Advice(Sequence[Finding]):
    """Findings, those that could save most time first.

    `diagnoses` has one entry per kernel, `skipped` lists the rules that lacked metrics, `checked`
    those that did not, and `notes` says what could not be checked, and why. `compiled` has the code
    of the kernels that were inspected. Findings with no gain are ranked by their kernel's time.
    """

    def __init__(
        self,
        findings: Iterable[Finding] = (),
        skipped: Iterable[Skipped] = (),
        diagnoses: Iterable[Diagnosis] = (),
        notes: Iterable[str] = (),
        checked: Iterable[str] = (),
        compiled: Mapping[str, CompiledKernel] | None = None,
        is_nsights: bool = False,
        steps: Iterable[Step] = (),
        costliest: Iterable[Costliest] = (),
    ) -> None:
        """`steps` are those that follow from no finding."""
        self.own_steps = list(steps)
        #: The line, the operator and the region with most GPU time, where they are known.
        self.costliest = list(costliest)
        #: Whether Nsight Compute made the measurements, and so whether its estimates are quoted.
        self.is_nsights = is_nsights
        self.diagnoses = list(diagnoses)
        self._unranked = list(findings)
        self.compiled = dict(compiled or {})
        self.skipped = list(skipped)
        self.notes = list(notes)
        self.checked = list(checked)
        #: The region whose own host time dwarfs that of all kernels and copies, if any does.
        self.dominant_region: RegionNode | None = None
        #: Why there are no `steps`.
        self.no_step: str | None = None
        #: What `Profile.lines` gives, if `explain` measured lines.
        self.lines: Any = None

    @cached_property
    def _findings(self) -> list[Finding]:
        """They are ranked on first use, so that joining the advice of all scopes sorts once."""
        times = {diagnosis.kernel: diagnosis.total_ns or 0 for diagnosis in self.diagnoses}
        return sorted(
            self._unranked,
            key=lambda f: (
                -(f.saving_ns or 0),
                -(f.expected_gain_percent or 0),
                f.minor,
                -times.get(f.kernel, 0),
            ),
        )

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | list[Finding]:
        return self._findings[index]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._unranked)

    def __add__(self, other: "Advice") -> "Advice":
        return Advice(
            [*self._unranked, *other._unranked],
            [*self.skipped, *other.skipped],
            [*self.diagnoses, *other.diagnoses],
            [*self.notes, *other.notes],
            [*self.checked, *other.checked],
            self.compiled | other.compiled,
            self.is_nsights or other.is_nsights,
            [*self.own_steps, *other.own_steps],
            [*self.costliest, *other.costliest],
        )

    def to_dict(self) -> dict[str, Any]:
        """The advice as plain values, for JSON."""
        return {
            "steps": [vars(step).copy() for step in self.steps],
            "no_step": self.no_step,
            "dominant_region": self.dominant_region and asdict(self.dominant_region),
            "costliest": [
                {"by": by, "name": row.name, "gpu_ns": row.gpu_ns, "share": share}
                for by, row, share in self.costliest
            ],
            "diagnoses": [vars(diagnosis).copy() for diagnosis in self.diagnoses],
            "findings": [vars(finding).copy() for finding in self],
            "skipped": [vars(skipped).copy() for skipped in self.skipped],
            "notes": list(self.notes),
        }

    @cached_property
    def steps(self) -> list[Step]:
        """The things to do, those that save most time in the whole program first."""
        return rank_steps(self._findings, self.diagnoses, self.own_steps)

    def outline(self, everything: bool = False) -> Iterator[Paragraph]:
        """The text to print. Minor findings are only named, unless `everything` is asked for."""
        return full_outline(self, everything)

    def __repr__(self) -> str:
        if len(self.diagnoses) <= _MOST_IN_FULL:
            return as_text(self.outline()) or "No findings."
        more = Paragraph("advice(kernel=NAME) has a kernel's findings in full.", role="detail")
        return as_text([*brief_outline(self), more])
