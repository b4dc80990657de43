"""Where a profile's time went."""

from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.common.units import duration, number, rate, share
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report.terminal.attribution import print_communication
from kernelprof.report.terminal.console import print_heading, print_prose, print_table
from kernelprof.report.terminal.cpu import print_cpu
from kernelprof.report.terminal.origin import print_origin
from kernelprof.report.terminal.regions import print_dominant_region, print_regions
from kernelprof.report.terminal.stats import COPY_FIGURES, OWN_TIME, copy_rows, print_memory
from kernelprof.report.terminal.warnings import print_warnings

#: Past this many, a kernel's counters are left to queries.
_MOST_COUNTERS = 24
_MOST_ROWS = 50


def print_summary(console: Console, analysis: Analysis) -> None:
    recording = analysis.facts
    print_origin(console, analysis)
    print_dominant_region(console, analysis)
    kernels = list(analysis.kernels.statistics.values())
    _print_kernels(console, "GPU kernels", [k for k in kernels if k.timer != "host"])
    _print_copies(console, analysis)
    print_communication(console, analysis.communication, _MOST_ROWS)
    _print_kernels(console, "CPU kernels (host time)", [k for k in kernels if k.timer == "host"])
    print_regions(console, analysis, _MOST_ROWS, "p.regions has them all")
    print_memory(console, analysis.memory, _MOST_ROWS)
    _print_counters(console, kernels)
    if recording.cpu:
        print_cpu(console, recording.cpu)
    elif not (kernels or analysis.copies or analysis.regions.tree):
        seen = "No kernel ran" if recording.complete else "The warnings say why"
        if recording.toolkit in ("event", "host"):
            seen = "This toolkit sees only kernelprof.kernel and kernelprof.region, and neither ran"
        print_heading(console, f"Nothing was recorded. {seen}.")
    print_warnings(console, recording.warnings)


def _print_kernels(console: Console, title: str, kernels: list[KernelStatistics]) -> None:
    if not kernels:
        return
    whole = sum(kernel.own_ns or 0 for kernel in kernels)
    columns = {
        "kernel": [k.name + " *" * k.replayed for k in kernels],
        "share": [share(k.own_ns, whole) for k in kernels],
        "own": [duration(k.own_ns) for k in kernels],
        "total": [duration(k.total_ns) for k in kernels],
        "count": [
            f"{k.count:,}" if k.count == k.launches else f"{k.count:,} of {k.launches:,}"
            for k in kernels
        ],
        "median": [duration(k.median_ns) for k in kernels],
        "min": [duration(k.min_ns) for k in kernels],
        "max": [duration(k.max_ns) for k in kernels],
    }
    if not (nests := any(kernel.own_ns != kernel.total_ns for kernel in kernels)):
        del columns["own"]
    print_heading(console, title)
    print_table(console, list(columns), zip(*columns.values(), strict=True))
    if nests:
        print_prose(console, OWN_TIME.format(duration(whole)), "dim", indent=2)
    if any(kernel.replayed for kernel in kernels):
        print_prose(console, "* Timed while replayed for counters.", "dim", indent=2)
    if any(kernel.count != kernel.launches for kernel in kernels):
        note = "Launches that were replayed, or have no time, are left out where a count says 'of'."
        print_prose(console, note, "dim", indent=2)
    if declared := [k for k in kernels if k.bytes is not None or k.flops is not None]:
        print_heading(console, "Declared work, over the median time")
        rows = (
            [k.name, rate(k.bytes, k.median_ns, "B"), rate(k.flops, k.median_ns, "FLOP")]
            for k in declared
        )
        print_table(console, ("kernel", "memory", "arithmetic"), rows)


def _print_copies(console: Console, analysis: Analysis) -> None:
    if analysis.copies:
        print_heading(console, "Copies")
        print_table(console, ("kind", *COPY_FIGURES), copy_rows(analysis.copies.values()))


def _print_counters(console: Console, kernels: list[KernelStatistics]) -> None:
    for kernel in kernels:
        if 0 < len(kernel.metrics) <= _MOST_COUNTERS:
            print_heading(console, f"Counters of {kernel.name}")
            rows = ([name, number(value)] for name, value in kernel.metrics.items())
            print_table(console, ("metric", "median"), rows)
    if any(len(kernel.metrics) > _MOST_COUNTERS for kernel in kernels):
        print_heading(console, "Counters")
        print_prose(console, "Too many to list: see p[name].metrics, or --format json.", indent=2)
