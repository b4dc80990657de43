"""Advice as text: one screen of steps, or every kernel with its findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from kernelprof.common.outline import Paragraph
from kernelprof.common.text import middle_cut
from kernelprof.common.units import counted, duration, number, rate, share
from kernelprof.model.compiled import CompiledKernel, mix_text
from kernelprof.model.finding import OF_THE_PROGRAM, SEVERITIES, Diagnosis, Finding, Skipped
from kernelprof.model.lines import base_name
from kernelprof.rules.costliest import costliest_text
from kernelprof.rules.diagnosis import UNKNOWN_BOUND
from kernelprof.rules.steps import Step

if TYPE_CHECKING:
    from kernelprof.rules.advice import Advice

#: Past this many, skipped rules are only named.
_MOST_SKIPPED = 8
#: Past this many, kernels of which nothing can be said are only counted.
_MOST_UNKNOWN = 3
#: Longer lines of source push their instructions to the right.
_SOURCE_WIDTH = 60
#: A lower rate is that of a kernel that does no arithmetic to speak of.
_NOTABLE_PEAK_SHARE = 0.01

#: What one screen holds.
MOST_STEPS, _MOST_SAID, _MOST_NAMED, _MOST_KERNELS, _NAME_WIDTH = 3, 5, 4, 5, 50
_FEW_KERNELS = 2
_HEADINGS = {"timeline": "The timeline", "callers": "Calls of libraries", "cpu": "CPU kernels"}


def _short(name: str | None) -> str:
    return middle_cut(name or "The kernel", _NAME_WIDTH)


def gain_text(step: Step) -> str:
    """What a step saves. A figure with no model behind it is only ever called a bound."""
    if step.saving_ns:
        part = step.saving_ns / (step.at_stake_ns or step.saving_ns)
        span = (
            "{} to {}, ".format(*map(duration, step.saving_range_ns))
            if step.saving_range_ns
            else ""
        )
        return f"saves about {duration(step.saving_ns)} ({span}{part:.0%} of its time)"
    if not step.at_stake_ns:
        return ""
    return f"at most {duration(step.at_stake_ns)} at stake"


def overlap_text(step: Step) -> str:
    if not step.overlaps:
        return ""
    *others, last = map(str, step.overlaps)
    which = f"steps {', '.join(others)} and {last}" if others else f"step {last}"
    return f"It claims some of the same time as {which}, so their gains do not add up."


def _step(place: int, step: Step) -> Iterator[Paragraph]:
    is_of_one = len(step.kernels) == 1 and step.scope not in OF_THE_PROGRAM
    where = f" in {_short(step.kernels[0])}" if is_of_one else ""
    gain = f": {text}" if (text := gain_text(step)) else ""
    yield Paragraph(f"{place}. {step.title}{where}{gain}", 2, "optimization")
    largest = (
        f"{_short(step.kernels[0])}: "
        if step.kernels[1:] and step.scope not in OF_THE_PROGRAM
        else ""
    )
    yield Paragraph(f"{largest}{step.evidence}{f' [{step.rule}]' if step.rule else ''}", 5)
    yield Paragraph(f"Fix: {step.fix}", 5)
    if step.overlaps:
        yield Paragraph(overlap_text(step), 5, "detail")


def _also_found(advice: Advice, steps: Sequence[Step]) -> Iterator[Paragraph]:
    """A finding that no step can stand for, as one of a user's rule with no fix, is said whole."""
    shown = {(step.rule, step.change) for step in steps}
    # What is found at the program's own line is not repeated for each of its kernels.
    fixes = {it.fix for it in advice if it.scope == "callers" and not it.minor}
    others: dict[tuple[str, str], Finding] = {}
    for it in advice:
        is_repeat = it.scope == "launch" and it.fix and it.fix in fixes
        if not (it.minor or is_repeat or (it.rule, it.change) in shown):
            others.setdefault((it.rule, it.title), it)
    said = [it for it in others.values() if not it.fix or it.severity != "optimization"]
    said = sorted(said, key=lambda it: -SEVERITIES.index(it.severity))[:_MOST_SAID]
    for it in said:
        where = f" in {_short(it.kernel)}" if it.kernel else ""
        yield Paragraph(
            f"[{it.severity}] {it.rule}: {it.title}{where}. {it.message}", 2, it.severity
        )
    if named := [it.title for it in others.values() if it not in said]:
        more = f" and {len(named) - _MOST_NAMED} more" * (len(named) > _MOST_NAMED)
        yield Paragraph(f"Also found: {', '.join(named[:_MOST_NAMED])}{more}.", 2, "detail")


def _costliest(advice: Advice) -> Iterator[Paragraph]:
    if advice.costliest:
        yield Paragraph("Most GPU time", role="heading")
    for it in advice.costliest:
        name, figures = costliest_text(it)
        yield Paragraph(f"{it.grouping} {name}: {figures}", 2)
    if node := advice.dominant_region:
        yield Paragraph("Most host time", role="heading")
        figures = f"{duration(node.own_ns)} of its own, {node.own_share:.0%} of that in regions"
        yield Paragraph(f"region {node.name}: {figures}", 2)


def _no_step(advice: Advice) -> Iterator[Paragraph]:
    if advice.no_step:
        yield Paragraph("No next step", role="heading")
        yield Paragraph(advice.no_step, 2)


def brief_outline(advice: Advice) -> Iterator[Paragraph]:
    """The steps that save most time in the whole program, and the largest kernels' headlines."""
    yield from _costliest(advice)
    steps = advice.steps[:MOST_STEPS]
    listed = [it for place, step in enumerate(steps, 1) for it in _step(place, step)]
    if listed := [*listed, *_also_found(advice, steps)]:
        yield Paragraph("What to do" if steps else "Findings", role="heading")
        yield from listed
    yield from _no_step(advice)
    kernels = sorted(advice.diagnoses, key=lambda it: -(it.total_ns or 0))
    whole = sum(it.total_ns or 0 for it in kernels)
    # A library's kernels say less than the places that called them.
    most = (
        _FEW_KERNELS
        if advice.costliest and all(it.library for it in kernels[:_MOST_KERNELS])
        else _MOST_KERNELS
    )
    if kernels:
        shown = f"The {most} largest of {len(kernels):,} kernels"
        yield Paragraph(shown if kernels[most:] else "Kernels", role="heading")
    for it in kernels[:most]:
        time = f"{duration(it.total_ns)}, {share(it.total_ns, whole)}" if it.total_ns else "no time"
        said = "" if it.library and it.headline.startswith(UNKNOWN_BOUND) else f": {it.headline}"
        yield Paragraph(f"{_short(it.kernel)}{said} [{time}{_extras(it)}]", 2)
    for note in advice.notes:
        yield Paragraph(note, role="note")


def full_outline(advice: Advice, everything: bool = False) -> Iterator[Paragraph]:
    """The text to print, by kernel and with repeats merged.

    Minor findings are only named, unless `everything` is asked for.
    """
    for note in advice.notes:
        yield Paragraph(note, role="note")
    yield from _costliest(advice)
    if advice.own_steps:  # no finding stands for these
        yield Paragraph("The program", role="heading")
    for place, step in enumerate(advice.own_steps, 1):
        yield from _step(place, step)
    if not (advice.diagnoses or advice.notes):  # a headline or a note gives the reason itself
        yield from _no_step(advice)
    repeats: dict[str | None, dict[tuple[str, str], list[Finding]]] = {}
    for scope, heading in _HEADINGS.items():
        if in_scope := [finding for finding in advice if finding.scope == scope]:
            yield Paragraph(heading, role="heading")
        for finding in in_scope:
            yield from _finding([finding], None, False)
    for finding in (finding for finding in advice if finding.scope in ("launch", "code")):
        of_kernel = repeats.setdefault(finding.kernel, {})
        of_kernel.setdefault((finding.rule, finding.title), []).append(finding)
    unknown = 0
    for diagnosis in advice.diagnoses:
        found = repeats.get(diagnosis.kernel, {})
        says_nothing = not (diagnosis.bound or diagnosis.fix or found)
        unknown += says_nothing
        if not says_nothing or unknown <= _MOST_UNKNOWN:
            yield from _kernel(diagnosis, found, everything, advice.is_nsights)
            shown = [f for same in found.values() for f in same if everything or not f.minor]
            code = advice.compiled.get(diagnosis.kernel or "")
            if code and (everything or any(finding.source for finding in shown)):
                yield from _listing(code, shown)
    if (more := unknown - _MOST_UNKNOWN) > 0:
        kernels = counted(more, "more kernel", "more kernels")
        yield Paragraph(f"Nothing is known of what bounds {kernels}.", role="note")
    if advice.skipped:
        yield Paragraph("Skipped for lack of metrics", role="heading")
        yield from _skipped(advice.skipped, everything)


def code_outline(code: CompiledKernel, findings: Sequence[Finding]) -> Iterator[Paragraph]:
    yield from _listing(code, findings)
    for _, repeats in groupby(findings, lambda finding: (finding.rule, finding.title)):
        yield from _finding(list(repeats), None, False)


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


def _extras(diagnosis: Diagnosis) -> str:
    library = f"; from {diagnosis.library}" if diagnosis.library else ""
    if not diagnosis.flops_per_second or (diagnosis.peak_share or 1) < _NOTABLE_PEAK_SHARE:
        return library
    text = f"{library}; {rate(diagnosis.flops_per_second, 1e9, 'FLOP')} in {diagnosis.precision}"
    return text + (f", {diagnosis.peak_share:.0%} of that peak" if diagnosis.peak_share else "")


def _kernel(
    diagnosis: Diagnosis,
    repeats: dict[tuple[str, str], list[Finding]],
    everything: bool,
    quotes_nsight: bool,
) -> Iterator[Paragraph]:
    name = f"{diagnosis.kernel}: " if diagnosis.kernel else ""
    yield Paragraph(name + diagnosis.headline, role="heading")
    if diagnosis.total_ns is not None and diagnosis.kernel:
        launches = counted(diagnosis.launches, "launch", "launches")
        yield Paragraph(
            f"{launches}, {duration(diagnosis.total_ns)} in all{_extras(diagnosis)}", 2, "detail"
        )
    if diagnosis.fix and diagnosis.rule is None:
        yield Paragraph(f"Fix: {diagnosis.fix}", 2)
    lead = (diagnosis.rule, diagnosis.title)
    minor = []
    fixes: dict[str | None, str] = {}
    for key, findings in sorted(repeats.items(), key=lambda item: item[0] != lead):
        finding = findings[0]
        if everything or key == lead or not finding.minor:
            first = fixes.setdefault(finding.fix, finding.title)
            yield from _finding(findings, None if first == finding.title else first, quotes_nsight)
        else:
            minor.append(finding.title)
    if minor:
        yield Paragraph(
            f"Little or nothing to gain: {', '.join(dict.fromkeys(minor))}.", 2, "detail"
        )


def _finding(
    repeats: list[Finding], same_fix_as: str | None, quotes_nsight: bool
) -> Iterator[Paragraph]:
    finding = repeats[0]
    heading = f"[{finding.severity}] {finding.rule}: {finding.title}"
    yield Paragraph(heading, 2, finding.severity)
    if finding.scope == "code" and finding.line:
        yield Paragraph(f"{finding.file}:{finding.line}", 4)
    if finding.expected_gain_percent is not None and finding.scope == "launch":
        gain = f"Expected gain: {finding.expected_gain_percent:.0f}% of the launch's time"
        if finding.gain_range_percent and finding.expected_gain_percent:
            gain += " ({:.0f} to {:.0f}%)".format(*finding.gain_range_percent)
        saving = f"; {duration(finding.saving_ns)} over all launches" if finding.saving_ns else ""
        yield Paragraph(f"{gain}{saving}.", 4)
    yield Paragraph(finding.message, 4)
    if finding.fix:
        yield Paragraph(f"Fix: {f'as for {same_fix_as}.' if same_fix_as else finding.fix}", 4)
    if len(repeats) > 1 and finding.scope == "code":
        others = (f"{base_name(it.file or '')}:{it.line}" for it in repeats[1:])
        yield Paragraph(f"Also at {', '.join(others)}.", 4, "detail")
    elif len(repeats) > 1:
        text = f"Found in {len(repeats):,} launches; the figures are of launch {finding.launch}."
        yield Paragraph(text, 4, "detail")
    for name, value in finding.evidence.items():
        yield Paragraph(f"{name} = {number(value)}", 4, "detail")
    if finding.speedup_percent is not None and quotes_nsight:
        whose = "the kernel's time" if finding.speedup_type == "global" else "one unit's time"
        yield Paragraph(
            f"Nsight Compute's estimate: {finding.speedup_percent:.0f}% of {whose}", 4, "detail"
        )
