"""What `kernelprof stats` shows: on a terminal."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.callers import Cause, gpu_use
from kernelprof.analysis.kernels import KernelTimes
from kernelprof.analysis.memory import DeviceMemory
from kernelprof.analysis.nsys_reports import Table
from kernelprof.common.units import ABSENT, duration, share, size
from kernelprof.model.statistics import CopyStatistics, Statistics
from kernelprof.report.terminal.attribution import print_communication
from kernelprof.report.terminal.console import (
    print_heading,
    print_prose,
    print_table,
    unlimited_width,
)
from kernelprof.report.terminal.cpu import print_cpu
from kernelprof.report.terminal.origin import print_origin
from kernelprof.report.terminal.regions import print_dominant_region, print_regions
from kernelprof.report.terminal.warnings import print_warnings

_TIMES = ("share", "total", "count", "median", "min", "max")
COPY_FIGURES = ("share", "total", "count", "median", "size")
OWN_TIME = "Shares are of {} of own time, which leaves out the CPU kernels that one calls."
_WHAT_WIDTH = 48


def _print_top(
    console: Console,
    title: str,
    headers: Sequence[str],
    rows: Iterable[Sequence[str]],
    top: int | None,
    text_columns: Sequence[int] = (-1,),
) -> None:
    rest = iter(rows)
    if shown := list(islice(rest, top)):
        print_heading(console, title)
        print_table(console, headers, shown, text_columns)
    if next(rest, None):
        print_prose(console, f"These are the first {top}; --top all lists them all.", "dim", 2)


def _times(entries: Sequence[tuple[str, Statistics]]) -> Iterable[list[str]]:
    whole = sum(times.total_ns or 0 for _, times in entries)
    for name, t in entries:
        spread = map(duration, (t.median_ns, t.min_ns, t.max_ns))
        yield [share(t.total_ns, whole), duration(t.total_ns), f"{t.count:,}", *spread, name]


def copy_rows(copies: Collection[CopyStatistics]) -> Iterable[list[str]]:
    """Yields a row for each kind of copy: the kind, then the COPY_FIGURES."""
    whole = sum(copy.total_ns or 0 for copy in copies)
    for c in copies:
        times = duration(c.total_ns), f"{c.count:,}", duration(c.median_ns)
        yield [c.kind, share(c.total_ns, whole), *times, size(c.bytes)]


def _print_kernels(
    console: Console, title: str, kernels: Sequence[KernelTimes], top: int | None
) -> None:
    rows = list(_times([(k.shown_name + " (replayed)" * k.replayed, k) for k in kernels]))
    if all(kernel.own_ns == kernel.total_ns for kernel in kernels):
        return _print_top(console, title, (*_TIMES, "kernel"), rows, top)
    whole = sum(kernel.own_ns or 0 for kernel in kernels)
    for row, kernel in zip(rows, kernels, strict=True):
        row[:1] = share(kernel.own_ns, whole), duration(kernel.own_ns)
    _print_top(console, title, ("share", "own", *_TIMES[1:], "kernel"), rows, top)
    print_prose(console, OWN_TIME.format(duration(whole)), "dim", indent=2)


def print_stats(console: Console, analysis: Analysis, top: int | None) -> None:
    print_origin(console, analysis)
    print_dominant_region(console, analysis)
    kernels = analysis.kernels.times()
    for title, on_host in (("GPU kernels", False), ("CPU kernels (host time)", True)):
        _print_kernels(console, title, [k for k in kernels if (k.timer == "host") == on_host], top)
    copies = ([*figures, kind] for kind, *figures in copy_rows(analysis.copies.values()))
    _print_top(console, "Copies", (*COPY_FIGURES, "kind"), copies, top)
    print_communication(console, analysis.communication, top)
    calls = _times([(call.name, call) for call in analysis.api.values()])
    _print_top(console, "CUDA API calls (host time)", (*_TIMES, "function"), calls, top)
    print_regions(console, analysis, top, "--top all lists them all")
    print_memory(console, analysis.memory, top)
    if analysis.facts.cpu:
        print_cpu(console, analysis.facts.cpu, top)
    elif not (kernels or analysis.copies or analysis.regions.tree):
        print_heading(console, "No kernel or copy was recorded.")
    print_warnings(console, analysis.facts.warnings)


def print_memory(console: Console, memory: Sequence[DeviceMemory], top: int | None) -> None:
    def where(use: DeviceMemory) -> str:
        who = f"process {use.pid}" if use.rank is None else f"rank {use.rank}"
        return f"GPU {use.device}, {who}"

    rows = ([size(use.peak_bytes), f"{use.allocations:,}", where(use)] for use in memory)
    _print_top(console, "Device memory", ("peak", "allocations", "where"), rows, top)


def _what(cause: Cause) -> str:
    text = cause.kind if cause.kind == cause.name else f"{cause.kind} {cause.name}"
    return text if len(text) <= _WHAT_WIDTH else f"{text[: _WHAT_WIDTH - 3]}..."


def print_callers(console: Console, causes: Sequence[Cause], top: int | None) -> None:
    print_heading(console, f"The program {gpu_use(causes)}.")
    rows = (
        [
            _what(cause),
            *(f"{cause.count:,}", duration(cause.total_ns), size(cause.bytes)),
            *(cause.library or ABSENT, cause.caller or ABSENT),
        ]
        for cause in causes
    )
    headers = ("what", "count", "GPU time", "size", "library", "caller")
    _print_top(console, "Callers, earliest first", headers, rows, top, (0, -2, -1))
    if causes and not any(cause.caller for cause in causes):
        print_prose(
            console, "This profile has no callers; `kernelprof run` records them.", indent=2
        )


def print_report(console: Console, name: str, table: Table, top: int | None) -> None:
    rows = (["" if cell is None else str(cell) for cell in row] for row in table.rows)
    texts = [i for i, header in enumerate(table.header) if header in ("Name", "Range", "Operation")]
    with unlimited_width(console):  # nsys's columns fit no terminal, and figures must stay whole
        _print_top(console, name, table.header, rows, top, texts)
