"""Prints the outcome of a search over parameters."""

from rich.console import Console

from kernelprof.common import units
from kernelprof.common.text import spelled
from kernelprof.model.recording import Recording
from kernelprof.report.terminal.console import print_prose, print_table
from kernelprof.report.tuning import conclusion

_MOST_ROWS, _MOST_REJECTED = 12, 5


def print_tuning(console: Console, recording: Recording) -> None:
    candidates = recording.tuning
    print_prose(console, " ".join(conclusion(candidates)))
    timed = [it for it in candidates if it.ratio is not None]
    rejected = [it for it in candidates if it.standing == "rejected"]
    names = list(candidates[0].params)
    rows = [
        [
            *map(str, it.params.values()),
            *(it.standing, units.duration(it.median_ns), f"{it.ratio:.3f} x"),
            *(units.ratio_interval(it.ratio_ci), f"{it.samples:,}"),
        ]
        for it in timed[:_MOST_ROWS]
    ]
    if rows:
        headers = [*map(str, names), "standing", "median", "of best", "99% interval", "samples"]
        print_table(console, headers, rows, range(len(names) + 1))
    for it in rejected[:_MOST_REJECTED]:
        print_prose(console, f"{spelled(it.params)}: {it.reason}", indent=2, bullet="- ")
    if len(timed) > _MOST_ROWS or len(rejected) > _MOST_REJECTED:
        print_prose(console, "to_pandas() and the report have every candidate.", "dim", 2)
    for warning in recording.warnings:
        print_prose(console, f"Warning: {warning}", "yellow", 2)
