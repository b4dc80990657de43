"""A kernel's source with its measured shares, and each line's instructions."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from kernelprof.analysis.analysis import Analysis
from kernelprof.formats.cubin.assembly import assembly
from kernelprof.formats.source_text import SourceFolder
from kernelprof.model.lines import KernelLines, Measured, MeasuredInstruction, MeasuredLine
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report import lines as words

#: A shorter stretch of source between two measured lines is shown too.
_LONGEST_GAP = 12
#: Of a kernel's instructions, so many are listed: those with the largest shares.
_MOST_INSTRUCTIONS = 1500


class Row(NamedTuple):
    where: str
    text: str
    seen: float
    caused: float
    #: Each with its label.
    remarks: list[tuple[str, str]]
    instructions: Sequence["Row"] = ()
    left_out: int = 0


def measure(
    analysis: Analysis, shown: Sequence[KernelStatistics], most: int, folder: SourceFolder | None
) -> dict[str, KernelLines | None]:
    """By name, the sampled kernels. Only the `most` with most samples have their lines read."""
    names = {kernel.name for kernel in shown}
    sampled = [kernel for kernel in analysis.lines.sampled if kernel.shown in names]
    found = {lines.name: lines for lines in analysis.lines.of(sampled[:most], folder)}
    return {kernel.shown: found.get(kernel.shown) for kernel in sampled}


def _row(kernel: KernelLines, where: str, text: str, it: Measured) -> Row:
    remarks = {
        "Seen": words.main_reasons(it.stalls),
        "Causes": "; ".join(filter(None, [words.main_reasons(it.causes), words.calls(it)])),
        "Traffic": words.traffic(it),
    }
    seen = it.samples / (kernel.samples or 1)
    return Row(where, text, seen, it.caused_share, [it for it in remarks.items() if it[1]])


def listing(kernel: KernelLines) -> list[tuple[str | None, list[Row]]]:
    """Lists the rows by file. The file None has the functions whose instructions have no line."""

    def size(it: MeasuredInstruction) -> float:
        return max(it.caused_share, it.samples / (kernel.samples or 1))

    everything = (it for line in kernel.lines for it in line.instructions)
    listed = set(map(id, sorted(everything, key=size, reverse=True)[:_MOST_INSTRUCTIONS]))

    def row(line: MeasuredLine, text: str) -> Row:
        own = [
            _row(kernel, f"{it.pc_offset:#06x}", assembly(kernel, it), it)
            for it in line.instructions
            if id(it) in listed
        ]
        whole = _row(kernel, str(line.line or ""), text, line)
        return whole._replace(instructions=own, left_out=len(line.instructions) - len(own))

    files = []
    for file, same in groupby(kernel.lines, lambda it: it.file):
        lines = words.with_context(kernel, list(same), _LONGEST_GAP)
        files.append((file, list(map(row, lines, words.unindented(lines)))))
    return files
