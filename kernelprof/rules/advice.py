"""A profile's findings, and the outline in which they are read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import PurePath
from typing import Any, overload

from kernelprof.common.outline import Paragraph, as_text
from kernelprof.common.units import counted, duration, number
from kernelprof.model.compiled import CompiledKernel, mix_text
from kernelprof.model.finding import Diagnosis, Finding, Skipped

#: Past this many, skipped rules are only named.
_MOST_SKIPPED = 8
#: Past this many, kernels of which nothing can be said are only counted.
_MOST_UNKNOWN = 3
#: Longer lines of source push their instructions to the right.
_SOURCE_WIDTH = 60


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
    ) -> None:
        self.diagnoses = list(diagnoses)
        self._unranked = list(findings)
        self.compiled = dict(compiled or {})
        self.skipped = list(skipped)
        self.notes = list(notes)
        self.checked = list(checked)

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
        )

    def to_dict(self) -> dict[str, Any]:
        """The advice as plain values, for JSON."""
        return {
            "diagnoses": [vars(diagnosis).copy() for diagnosis in self.diagnoses],
            "findings": [vars(finding).copy() for finding in self],
            "skipped": [vars(skipped).copy() for skipped in self.skipped],
            "notes": list(self.notes),
        }

    def outline(self, everything: bool = False) -> Iterator[Paragraph]:
        """The text to print, by kernel and with repeats merged.

        Minor findings are only named, unless `everything` is asked for.
        """
        for note in self.notes:
            yield Paragraph(note, role="note")
        repeats: dict[str | None, dict[tuple[str, str], list[Finding]]] = {}
        if of_timeline := [finding for finding in self if finding.scope == "timeline"]:
            yield Paragraph("The timeline", role="heading")
        for finding in of_timeline:
            yield from _finding([finding], None)
        if of_cpu := [finding for finding in self if finding.scope == "cpu"]:
            yield Paragraph("CPU kernels", role="heading")
        for finding in of_cpu:
            yield from _finding([finding], None)
        for finding in (finding for finding in self if finding.scope in ("launch", "code")):
            of_kernel = repeats.setdefault(finding.kernel, {})
            of_kernel.setdefault((finding.rule, finding.title), []).append(finding)
        unknown = 0
        for diagnosis in self.diagnoses:
            found = repeats.get(diagnosis.kernel, {})
            says_nothing = not (diagnosis.bound or diagnosis.fix or found)
            unknown += says_nothing
            if not says_nothing or unknown <= _MOST_UNKNOWN:
                yield from _kernel(diagnosis, found, everything)
                shown = [f for same in found.values() for f in same if everything or not f.minor]
                code = self.compiled.get(diagnosis.kernel or "")
                if code and (everything or any(finding.source for finding in shown)):
                    yield from _listing(code, shown)
        if (more := unknown - _MOST_UNKNOWN) > 0:
            kernels = counted(more, "more kernel", "more kernels")
            yield Paragraph(f"Nothing is known of what bounds {kernels}.", role="note")
        if self.skipped:
            yield Paragraph("Skipped for lack of metrics", role="heading")
            yield from _skipped(self.skipped, everything)

    def __repr__(self) -> str:
        return as_text(self.outline()) or "No findings."


def code_outline(code: CompiledKernel, findings: Sequence[Finding]) -> Iterator[Paragraph]:
    yield from _listing(code, findings)
    for _, repeats in groupby(findings, lambda finding: (finding.rule, finding.title)):
        yield from _finding(list(repeats), None)


def _listing(code: CompiledKernel, findings: Sequence[Finding]) -> Iterator[Paragraph]:
    """The source, with each line's instructions beside it and a mark where there is a finding."""
    if not any(line.line for line in code.lines):
        option = "lineinfo=True" if code.language == "numba" else "-lineinfo"
        yield Paragraph(f"It has no line information: compile it with {option}.", 2, "detail")
        return
    marked = {(finding.file, finding.line) for finding in findings if finding.source}
    for file, lines in code.by_file():
        if file is None:
            yield Paragraph(
                f"In subroutines, or of no line: {mix_text(lines[0].mix)}.", 2, "detail"
            )
            continue
        yield Paragraph(file, 2, "detail")
        texts = [line.text or "" for line in lines]
        width = min(max(map(len, texts)), _SOURCE_WIDTH)
        for line, text in zip(lines, texts, strict=True):
            is_marked = (file, line.line) in marked
            cells = f"{'>' if is_marked else ' '}{line.line or '':4}", text, mix_text(line.mix)
            joined = f"{cells[0]}  {text:{width}}  {cells[2]}".rstrip()
            yield Paragraph(joined, 2, "marked code" if is_marked else "code", cells)


def _skipped(rules: list[Skipped], everything: bool) -> Iterator[Paragraph]:
    names = [f"{'part of ' * skipped.partial}{skipped.rule}" for skipped in rules]
    if len(rules) > _MOST_SKIPPED and not everything:
        yield Paragraph(f"{', '.join(names)}.", 2, "detail")
        return
    for name, skipped in zip(names, rules, strict=True):
        shown = skipped.missing if everything else skipped.missing[:1]
        more = len(skipped.missing) - len(shown)
        rest = f" and {more} more" if more else ""
        yield Paragraph(f"{name} needs {', '.join(shown)}{rest}", 2, "detail")


def _kernel(
    diagnosis: Diagnosis, repeats: dict[tuple[str, str], list[Finding]], everything: bool
) -> Iterator[Paragraph]:
    name = f"{diagnosis.kernel}: " if diagnosis.kernel else ""
    yield Paragraph(name + diagnosis.headline, role="heading")
    if diagnosis.total_ns is not None and diagnosis.kernel:
        launches = counted(diagnosis.launches, "launch", "launches")
        yield Paragraph(f"{launches}, {duration(diagnosis.total_ns)} in all", 2, "detail")
    if diagnosis.fix and diagnosis.rule is None:
        yield Paragraph(f"Fix: {diagnosis.fix}", 2)
    lead = (diagnosis.rule, diagnosis.title)
    minor = []
    fixes: dict[str | None, str] = {}
    for key, findings in sorted(repeats.items(), key=lambda item: item[0] != lead):
        finding = findings[0]
        if everything or key == lead or not finding.minor:
            first = fixes.setdefault(finding.fix, finding.title)
            yield from _finding(findings, None if first == finding.title else first)
        else:
            minor.append(finding.title)
    if minor:
        yield Paragraph(
            f"Little or nothing to gain: {', '.join(dict.fromkeys(minor))}.", 2, "detail"
        )


def _finding(repeats: list[Finding], same_fix_as: str | None) -> Iterator[Paragraph]:
    finding = repeats[0]
    heading = f"[{finding.severity}] {finding.rule}: {finding.title}"
    yield Paragraph(heading, 2, finding.severity)
    if finding.scope == "code" and finding.line:
        yield Paragraph(f"{finding.file}:{finding.line}", 4)
    if finding.expected_gain_percent is not None and finding.scope == "launch":
        gain = f"Expected gain: {finding.expected_gain_percent:.0f}% of the launch's time"
        saving = f"; {duration(finding.saving_ns)} over all launches" if finding.saving_ns else ""
        yield Paragraph(f"{gain}{saving}.", 4)
    yield Paragraph(finding.message, 4)
    if finding.fix:
        yield Paragraph(f"Fix: {f'as for {same_fix_as}.' if same_fix_as else finding.fix}", 4)
    if len(repeats) > 1 and finding.scope == "code":
        others = (f"{PurePath(it.file or '').name}:{it.line}" for it in repeats[1:])
        yield Paragraph(f"Also at {', '.join(others)}.", 4, "detail")
    elif len(repeats) > 1:
        text = f"Found in {len(repeats):,} launches; the figures are of launch {finding.launch}."
        yield Paragraph(text, 4, "detail")
    for name, value in finding.evidence.items():
        yield Paragraph(f"{name} = {number(value)}", 4, "detail")
    if finding.speedup_percent is not None:
        whose = "the kernel's time" if finding.speedup_type == "global" else "one unit's time"
        yield Paragraph(
            f"Nsight Compute's estimate: {finding.speedup_percent:.0f}% of {whose}", 4, "detail"
        )
