"""The page of a profile, or of a benchmark."""

from collections.abc import Sequence
from typing import Any

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.launches import KernelLaunches
from kernelprof.analysis.tracks import tracks
from kernelprof.formats.source_text import SourceFolder
from kernelprof.hardware import derived, roofline
from kernelprof.model.cpu import CONFIDENCE, UNITS, CpuProfile
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report.html import charts, measured_source, trust
from kernelprof.report.html.benchmark_view import benchmark_views
from kernelprof.report.html.kernel_view import KernelViews, how_to_collect
from kernelprof.report.html.page import Budget, Page
from kernelprof.report.html.rank_views import rank_data, ranks_of, tables_context
from kernelprof.report.html.result_pages import tuning_page
from kernelprof.report.html.timeline_view import timeline_data
from kernelprof.report.terminal.cpu import detail_text, own_samples_note, splits, verdict_text
from kernelprof.rules import loads
from kernelprof.rules.advice import Advice
from kernelprof.rules.costliest import costliest_text
from kernelprof.rules.engine import advise
from kernelprof.rules.outline import MOST_STEPS, gain_text, overlap_text


def _shown(
    kernels: Sequence[KernelStatistics], named: set[str | None], most: int
) -> list[KernelStatistics]:
    """Chooses the largest kernels, and any that a step names."""
    largest = {k.name for k in sorted(kernels, key=lambda k: -(k.own_ns or 0))[:most]}
    return [kernel for kernel in kernels if kernel.name in largest or kernel.name in named]


def _time_spent(analysis: Analysis, advice: Advice) -> dict[str, Any]:
    # Where the rules will not call a gap idle, neither does the page.
    whole = analysis.timelines.breakdown() if "IdleGaps" in advice.checked else None
    if not (whole and whole.total_ns):
        return {"breakdown": None, "by_rank": {}}
    ranks = analysis.ranks if whole.timelines > 1 else {}
    spent = {name: analysis.timelines.breakdown(places) for name, places in ranks.items()}
    return {"breakdown": whole, "by_rank": {name: it for name, it in spent.items() if it.total_ns}}


def _vector_units(cpu: CpuProfile | None) -> dict[str, Any]:
    if cpu is None or not cpu.available:  # a warning says why sampling was refused
        return {"cpu": None}
    return {
        "cpu": cpu,
        "confidence": CONFIDENCE,
        "unit_rows": [(unit, verdict_text(cpu, unit), detail_text(cpu, unit)) for unit in UNITS],
        "own_samples_note": own_samples_note(cpu),
        "cpu_splits": list(splits(cpu)),
    }


def profile_page(
    analysis: Analysis,
    budget: Budget,
    title: str,
    source: SourceFolder | None = None,
    command: str | None = None,
) -> Page:
    """`command` reports the same profile, if that is in a file."""
    recording = analysis.facts
    if recording.tuning:
        return tuning_page(recording, budget)
    # Between a benchmark's calls lies our own work, so its timeline would mislead.
    advice = advise(analysis, timeline=not recording.benchmarks)
    found = None if recording.benchmarks else tracks(analysis, budget.intervals, budget.tracks)
    # Only CUPTI sees the kernels of a benchmark; otherwise they are its samples again.
    has_kernels = not recording.benchmarks or recording.toolkit == "cupti"
    everything = list(analysis.kernels.statistics.values()) if has_kernels else []
    spent = _time_spent(analysis, advice)
    steps = advice.steps[:MOST_STEPS] if has_kernels else []
    kernels = _shown(
        everything, {name for step in steps for name in step.kernels[:1]}, budget.kernels
    )
    index_of = {kernel.name: index for index, kernel in enumerate(kernels)}
    launches = KernelLaunches(
        analysis, kernels, [*loads.METRICS, *roofline.METRICS, *derived.INPUTS]
    )
    lines = measured_source.measure(analysis, kernels, budget.measured_kernels, source)
    ranks = ranks_of(analysis, budget.ranks)
    views = KernelViews(recording, launches, advice, lines, ranks)
    counters = charts.CounterLists(recording, launches, budget.counter_values)

    tables, flame = tables_context(analysis, kernels, budget, source)
    benchmarks = benchmark_views(recording)
    points = [*charts.placed_points(recording, launches, [*kernels, *tables["calls"]])]
    points += [it.placed for it in benchmarks if it.placed]
    drawn = [placed for placed in points if placed.point.is_drawable]
    clocks = [
        clock
        for kernel in kernels
        for sample in launches.counted(kernel.name)[:1]
        if (clock := roofline.clock_hz(sample.metrics, launches.device(sample.row)))
    ]
    data: dict[str, Any] = {
        "flame": flame,
        "kernels": [views.view(kernel, counters.of(kernel)) for kernel in kernels],
        "glossary": counters.glossary(),
        "rooflines": charts.rooflines(drawn, index_of),
        "timeline": found and timeline_data(analysis, found, kernels),
        "benchmarks": [it.spread for it in benchmarks],
    }
    context = {
        **spent,
        **tables,
        "costliest": [(it, *costliest_text(it)) for it in advice.costliest],
        **_vector_units(recording.cpu),
        "recording": recording,
        "advice": advice,
        "steps": [(step, gain_text(step), overlap_text(step)) for step in steps],
        "facts": list(trust.facts(analysis, clocks, benchmarks, found.windows if found else ())),
        "benchmarks": benchmarks,
        "ranks": [rank.name for rank in ranks],
        "command": command,
        "diagnoses": views.diagnoses if has_kernels else {},
        "index_of": index_of,
        "tracks": found,
        "rooflines": data["rooflines"],
        "conclusions": charts.conclusions(drawn),
        "off_the_roofline": sorted({p.name for p in points} - {p.name for p in drawn}),
        "on_tensor_cores": sorted({p.name for p in points if p.on_tensor_cores}),
        "collect_roofline": how_to_collect(recording, "advice", "SpeedOfLight_RooflineChart"),
    }
    data["ranks"] = list(rank_data(ranks, context, source))
    if len(recording.benchmarks) == 1:
        title = recording.benchmarks[0].name
    has_charts = bool(found or drawn or benchmarks) or any(
        view["times"] or view["occupancy"] for view in data["kernels"]
    )
    return Page("profile.html", title, context, data, has_charts)
