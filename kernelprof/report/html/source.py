"""A kernel's source, with each line's instructions and findings."""

from collections.abc import Iterable
from typing import NamedTuple

from kernelprof.model.compiled import CompiledKernel, mix_text
from kernelprof.model.finding import Finding


class Line(NamedTuple):
    number: int | None
    text: str
    instructions: int
    mix: str
    #: Their titles.
    findings: list[str]


def listing(
    code: CompiledKernel, findings: Iterable[Finding]
) -> list[tuple[str | None, list[Line]]]:
    """Lists the source by file. The file None has the instructions of no line."""
    titles: dict[tuple[str | None, int | None], dict[str, None]] = {}
    for finding in findings:
        if finding.source or finding.scope == "code":  # the others are of the whole kernel
            titles.setdefault((finding.file, finding.line), {})[finding.title] = None
    return [
        (
            file,
            [
                Line(
                    line.line,
                    line.text or "",
                    sum(line.mix.values()),
                    mix_text(line.mix),
                    list(titles.get((file, line.line), ())),
                )
                for line in lines
            ],
        )
        for file, lines in code.by_file()
    ]
