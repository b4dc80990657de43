"""A comparison on a terminal."""

from collections.abc import Iterator

from rich.console import Console

from kernelprof.analysis.comparison import Comparison
from kernelprof.common.outline import Paragraph
from kernelprof.common.text import PROSE_WIDTH
from kernelprof.report.terminal.advice import print_outline
from kernelprof.report.terminal.console import name_lines


def _fitted(comparison: Comparison, width: int) -> Iterator[Paragraph]:
    """A verdict that would trail a long name gets a line of its own."""
    changes = set(map(str, comparison))
    for paragraph in comparison.outline():
        if paragraph.text in changes and len(paragraph.text) > width:
            name, _, verdict = paragraph.text.rpartition(": ")
            yield from map(Paragraph, name_lines(name, width))
            paragraph = Paragraph(verdict, 2, paragraph.role)
        yield paragraph


def print_comparison(console: Console, comparison: Comparison) -> None:
    width = min(console.width, PROSE_WIDTH)
    print_outline(
        console, _fitted(comparison, width) if console.is_terminal else comparison.outline()
    )
