"""Regions on a terminal, as a tree."""

from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.common.units import duration, share
from kernelprof.model.statistics import RegionNode, Statistics
from kernelprof.report.terminal.console import print_heading, print_prose, print_table

_HEADERS = ("share", "host total", "own", "count", "host median", "GPU total", "GPU median")
_DEEPEST_INDENT = 12
_NOTABLE = 0.1


def print_dominant_region(console: Console, analysis: Analysis) -> None:
    """Keeps a small kernel's share of all kernels from passing for the answer."""
    if node := analysis.dominant_region:
        print_prose(
            console,
            f"Most time is in region {node.name}, on the host: {duration(node.own_ns)} of its own, "
            f"{node.own_share:.0%} of the {duration(analysis.regions.total_ns)} in regions.",
        )


def _figures(node: RegionNode) -> list[str]:
    host, gpu = node.host, node.gpu or Statistics()
    totals = map(duration, (host.total_ns, node.own_ns))
    times = map(duration, (host.median_ns, gpu.total_ns, gpu.median_ns))
    return [share(node.share, 1), *totals, f"{host.count:,}", *times]


def print_regions(console: Console, analysis: Analysis, top: int | None, all_of_them: str) -> None:
    regions = analysis.regions
    if not (nodes := regions.largest(top)):
        return
    shown = len(_HEADERS) if any(node.gpu for node in regions.tree) else -2
    rows = (
        [*_figures(node)[:shown], ". " * min(node.depth, _DEEPEST_INDENT) + node.label]
        for node in nodes
    )
    print_heading(console, "Regions")
    print_table(console, [*_HEADERS[:shown], "region"], rows, (-1,))
    notes = ["Own time leaves out the regions inside."] * any(node.depth for node in nodes)
    if regions.outside_ns > _NOTABLE * regions.total_ns:
        notes.append(f"Between them, {duration(regions.outside_ns)} passes in no region.")
    if len(nodes) < len(regions.tree):
        notes.append(
            f"These are the {len(nodes):,} longest of {len(regions.tree):,}; {all_of_them}."
        )
    if notes:
        print_prose(console, " ".join(notes), "dim", indent=2)
