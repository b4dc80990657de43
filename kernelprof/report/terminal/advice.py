"""Advice on a terminal."""

from collections.abc import Iterable
from itertools import groupby

from rich.console import Console

from kernelprof.common.outline import Paragraph
from kernelprof.model.recording import Recording
from kernelprof.report.terminal.code import print_code
from kernelprof.report.terminal.console import print_heading, print_prose
from kernelprof.rules.advice import Advice

_STYLES = {
    "note": "yellow",
    "detail": "dim",
    "ok": "green",
    "optimization": "cyan",
    "warning": "yellow",
    "error": "red",
}


def print_outline(console: Console, outline: Iterable[Paragraph]) -> None:
    for is_code, paragraphs in groupby(outline, lambda paragraph: bool(paragraph.cells)):
        if is_code:
            print_code(console, list(paragraphs))
        else:
            _print_paragraphs(console, paragraphs)


def _print_paragraphs(console: Console, paragraphs: Iterable[Paragraph]) -> None:
    for text, indent, role, _ in paragraphs:
        if role == "heading":
            print_heading(console, text)
            continue
        if role == "note":
            console.print()
        print_prose(console, text, _STYLES.get(role, ""), indent)


def print_advice(
    console: Console, advice: Advice, recording: Recording, everything: bool = False
) -> None:
    print_outline(console, advice.outline(everything))
    if advice.skipped and recording.toolkit == "ncu":
        print_prose(
            console,
            "Nsight Compute's `--set full` records most metrics, and `--metrics` any.",
            indent=2,
        )
    elif advice.skipped and not advice.notes:
        print_prose(
            console, 'metrics="advice" (--metrics advice) reads all that a GPU has.', indent=2
        )
