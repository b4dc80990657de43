"""Advice on a terminal."""

from collections.abc import Iterable
from itertools import groupby

from rich.console import Console

from kernelprof.common.outline import Paragraph
from kernelprof.common.units import counted
from kernelprof.report.terminal.code import print_code
from kernelprof.report.terminal.console import print_heading, print_prose
from kernelprof.rules.advice import Advice
from kernelprof.rules.outline import brief_outline

_FROM_NSIGHT = "Nsight Compute's `--set full` records most metrics, and `--metrics` any."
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


def print_brief(console: Console, advice: Advice, how_to_see_all: str) -> None:
    print_outline(console, brief_outline(advice))
    notable = sum(not finding.minor for finding in advice)
    parts = [f"{counted(len(advice), 'finding', 'findings')} ({notable:,} notable)"] * bool(advice)
    if advice.skipped:
        parts.append(f"{counted(len(advice.skipped), 'rule', 'rules')} skipped for lack of metrics")
    if parts:
        more = (
            f" {_FROM_NSIGHT}" if advice.skipped and advice.is_nsights and not advice.notes else ""
        )
        console.print()
        print_prose(console, f"{how_to_see_all} shows {' and '.join(parts)}.{more}", "dim")


def print_advice(console: Console, advice: Advice, everything: bool = False) -> None:
    print_outline(console, advice.outline(everything))
    if advice.skipped and advice.is_nsights:
        print_prose(console, _FROM_NSIGHT, indent=2)
    elif advice.skipped and not advice.notes:
        how = 'metrics="advice" (--metrics advice) reads all that a GPU has.'
        print_prose(console, how, indent=2)
