"""What to distrust in a result."""

from collections.abc import Sequence

from rich.console import Console

from kernelprof.report.terminal.console import print_heading, print_prose

_MOST_WARNINGS = 20


def print_warnings(console: Console, warnings: Sequence[str]) -> None:
    if warnings:
        print_heading(console, "Warnings")
    for warning in warnings[:_MOST_WARNINGS]:
        print_prose(console, warning, "yellow", indent=2, bullet="- ")
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        print_prose(console, f"There are {more:,} more, which JSON lists.", "yellow", indent=2)
