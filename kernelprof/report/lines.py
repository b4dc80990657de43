"""Measured source lines as users get them: to print, and as plain values."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from textwrap import dedent
from typing import Any

from kernelprof.common.lookup import NamedList
from kernelprof.common.outline import Paragraph, as_text
from kernelprof.common.units import counted
from kernelprof.formats.cubin.assembly import assembly
from kernelprof.hardware.stalls import in_words
from kernelprof.hardware.transactions import NEARLY_IDEAL
from kernelprof.model.lines import KernelLines, Measured, MeasuredLine

#: A line is listed from the first share on, and explained from the second.
LISTED_SHARE, _EXPLAINED_SHARE = 0.005, 0.05
#: A shorter stretch between two listed lines is filled in.
_LONGEST_GAP = 3
_MOST_INSTRUCTIONS, _MOST_KERNELS = 10, 5


def percent(share: float) -> str:
    return "" if share <= 0 else "<0.1%" if share < 0.0005 else f"{share:.1%}"


def main_reasons(amounts: Mapping[str, float]) -> str:
    """The one or two reasons that make up most of the amounts."""
    total = sum(amounts.values())
    ranked = sorted(amounts.items(), key=lambda item: -item[1])
    main = ranked[:1] + [item for item in ranked[1:2] if item[1] >= total / 5]
    return ", ".join(f"{amount / total:.0%} {in_words(reason)}" for reason, amount in main)


def calls(it: Measured) -> str:
    """Says how much of what a line causes is in the subroutines that it calls."""
    shares: defaultdict[str, float] = defaultdict(float)
    for own in it.instructions if isinstance(it, MeasuredLine) else ():
        if own.callee:
            shares[own.callee] += own.caused_share / (it.caused_share or 1)
    return ", ".join(f"{part:.0%} of it in {name}" for name, part in shares.items() if part >= 0.1)


def traffic(it: Measured) -> str:
    said = []
    for what, count, ideal in (
        ("global sectors", it.sectors, it.ideal_sectors),
        ("shared wavefronts", it.wavefronts, it.ideal_wavefronts),
    ):
        if count and ideal and count > NEARLY_IDEAL * ideal:
            said.append(f"{count:,} {what}, {count / ideal:.1f} times the ideal")
        elif count:
            said.append(f"{count:,} {what}{', which is ideal' * bool(ideal)}")
    return "; ".join(said)


def with_context(
    kernel: KernelLines, lines: Sequence[MeasuredLine], gap: int
) -> list[MeasuredLine]:
    """Fills in the stretches of up to `gap` lines between some lines of one file."""
    known = {(it.file, it.line): it for it in kernel.lines}
    filled: list[MeasuredLine] = []
    for it in lines:
        text, last = kernel.texts.get(it.file or "", ()), filled[-1].line if filled else None
        if last and it.line and it.line - last <= gap + 1 and it.line <= len(text):
            filled += (
                known.get((it.file, n))
                or MeasuredLine(file=it.file, line=n, text=text[n - 1].rstrip())
                for n in range(last + 1, it.line)
            )
        filled.append(it)
    return filled


def unindented(lines: Sequence[MeasuredLine]) -> list[str]:
    plain = ((it.text or it.function or "").expandtabs(4).replace("\n", " ") for it in lines)
    return dedent("\n".join(plain)).split("\n")


def _row(where: str, seen: str, caused: str, text: str, role: str = "code") -> Paragraph:
    figures = f"{where:>7} {seen:>6} {caused:>6}"
    return Paragraph(f"{figures}  {text}".rstrip(), 2, role, (figures, text, ""))


def _rows(kernel: KernelLines, where: str, it: Measured, text: str) -> Iterator[Paragraph]:
    seen, is_cause = it.samples / (kernel.samples or 1), it.caused_share >= _EXPLAINED_SHARE
    yield _row(
        where, percent(seen), percent(it.caused_share), text, "marked code" if is_cause else "code"
    )
    said = []
    if seen >= _EXPLAINED_SHARE and seen > 2 * it.caused_share:
        said.append(f"seen, but mostly caused elsewhere: {main_reasons(it.stalls)}")
    if is_cause:
        said.append(f"causes: {main_reasons(it.causes)}")
        said += filter(None, [calls(it)])
    if traffic(it) and (is_cause or "times" in traffic(it) or not kernel.samples):
        said.append(traffic(it))
    yield from (_row("", "", "", f"    ^ {text}", "remark") for text in said)


def _is_listed(kernel: KernelLines, it: MeasuredLine) -> bool:
    seen = it.samples / (kernel.samples or 1)
    is_in_a_library = it.file and not it.instructions
    return not kernel.samples or max(it.caused_share, seen) >= (
        _EXPLAINED_SHARE if is_in_a_library else LISTED_SHARE
    )


def _source(kernel: KernelLines, everything: bool) -> Iterator[Paragraph]:
    listed = (it for it in kernel.lines if everything or _is_listed(kernel, it))
    for file, same in groupby(listed, lambda it: it.file):
        lines = with_context(kernel, list(same), _LONGEST_GAP)
        yield Paragraph(file or "With no line, by function", 2, "detail")
        yield _row("line" * bool(file), "seen", "caused", "", "remark")
        for it, text in zip(lines, unindented(lines), strict=True):
            yield from _rows(kernel, str(it.line or ""), it, text)


def _hottest(kernel: KernelLines) -> Iterator[Paragraph]:
    instructions = [it for line in kernel.lines for it in line.instructions]
    instructions.sort(key=lambda it: (-it.caused_share, -it.excess_sectors - it.excess_wavefronts))
    yield Paragraph("The instructions that caused most", 2, "detail")
    yield _row("offset", "seen", "caused", "", "remark")
    for it in instructions[:_MOST_INSTRUCTIONS]:
        yield from _rows(kernel, f"{it.pc_offset:#06x}", it, assembly(kernel, it))


def _plain(line: MeasuredLine) -> dict[str, Any]:
    return vars(line) | {"instructions": [vars(it).copy() for it in line.instructions]}


class MeasuredLines:
    """The measured lines of some `kernels`, those with most samples first. Print it."""

    def __init__(self, kernels: Sequence[KernelLines]) -> None:
        self.kernels = NamedList("kernel", {kernel.name: kernel for kernel in kernels})

    def to_dict(self) -> dict[str, Any]:
        """The lines as plain values, for JSON."""
        facts = ("name", "full_name", "launches", "samples")
        return {
            "kernels": [
                {name: getattr(kernel, name) for name in facts}
                | {"notes": list(kernel.notes), "lines": list(map(_plain, kernel.lines))}
                for kernel in self.kernels
            ]
        }

    def outline(self, everything: bool = False) -> Iterator[Paragraph]:
        """The text to print: the main lines of the largest kernels, unless `everything`."""
        shown = list(self.kernels)[: None if everything else _MOST_KERNELS]
        for kernel in shown:
            samples = counted(kernel.samples, "sample", "samples")
            launches = counted(kernel.launches, "launch", "launches")
            yield Paragraph(f"{kernel.name}: {samples} of {launches}", role="heading")
            if kernel.has_lines or sum(_is_listed(kernel, it) for it in kernel.lines) > 1:
                yield from _source(kernel, everything)
            if not kernel.has_lines:
                yield from _hottest(kernel)
            yield from (Paragraph(note, 2, "note") for note in kernel.notes)
        if more := len(self.kernels) - len(shown):
            kernels = counted(
                more, "kernel with fewer samples is", "kernels with fewer samples are"
            )
            yield Paragraph(f"{kernels} not shown; name one to see it.", role="note")

    def __repr__(self) -> str:
        return as_text(self.outline())
