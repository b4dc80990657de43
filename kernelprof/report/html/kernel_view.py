"""What the page shows of one kernel once it is chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernelprof.analysis.launch_values import Sample
from kernelprof.analysis.launches import KernelLaunches
from kernelprof.common.text import printable
from kernelprof.hardware import launch_metrics, limits, occupancy
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import OF_THE_PROGRAM, Finding
from kernelprof.model.lines import KernelLines
from kernelprof.model.recording import Recording
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report.html import measured_source
from kernelprof.report.html.page import templates
from kernelprof.report.html.rank_views import Rank
from kernelprof.report.html.source import listing
from kernelprof.rules import loads
from kernelprof.rules.advice import Advice

_MOST_STALLS = 6

# For each part of the view: the preset that collects it, and Nsight Compute's section.
_COLLECTED_BY = {
    "Speed of light": ("speed_of_light", "SpeedOfLight"),
    "Pipe utilisation": ("compute", "ComputeWorkloadAnalysis"),
    "Memory traffic": ("memory", "MemoryWorkloadAnalysis_Tables"),
    "Stall reasons": ("advice", "WarpStateStats"),
    "Achieved occupancy": ("triage", "Occupancy"),
}
_COLLECT_LINES = ("kernelprof run --lines", "ncu --section SourceCounters --import-source yes")


def how_to_collect(recording: Recording, preset: str, section: str) -> str:
    if recording.toolkit == "ncu":
        return f"ncu --section {section}"
    return f"kernelprof run --metrics {preset}"


def _with_the_rest_summed(stalls: list[loads.Load]) -> list[loads.Load]:
    if rest := stalls[_MOST_STALLS:]:
        others = loads.Load(f"{len(rest)} others", sum(stall.percent for stall in rest))
        return [*stalls[:_MOST_STALLS], others]
    return stalls


class KernelViews:
    def __init__(
        self,
        recording: Recording,
        launches: KernelLaunches,
        advice: Advice,
        lines: Mapping[str, KernelLines | None],
        ranks: Sequence[Rank],
    ) -> None:
        self._by_rank: dict[str, list[tuple[str, KernelStatistics]]] = {}
        for rank in ranks:
            for kernel in rank.kernels:
                self._by_rank.setdefault(kernel.name, []).append((rank.name, kernel))
        self._recording, self._launches, self._lines = recording, launches, lines
        self.diagnoses = {diagnosis.kernel: diagnosis for diagnosis in advice.diagnoses}
        self._findings: dict[str | None, dict[tuple[str, str], list[Finding]]] = {}
        for finding in advice:
            if finding.scope not in OF_THE_PROGRAM:
                of_kernel = self._findings.setdefault(finding.kernel, {})
                of_kernel.setdefault((finding.rule, finding.title), []).append(finding)

    def view(self, kernel: KernelStatistics, counters: dict[str, Any] | None) -> dict[str, Any]:
        """Returns a kernel's markup, with the data of its charts and `counters`."""
        sample = self._launches.typical(kernel.name)
        metrics = sample.metrics if sample else {}
        code, findings = (
            self._recording.compiled.get(kernel.full_name or ""),
            self._repeats(kernel.name, sample),
        )
        parts = {
            "Speed of light": [*loads.throughputs(metrics), *loads.unit_loads(metrics)],
            "Pipe utilisation": loads.pipe_loads(metrics),
            "Memory traffic": loads.memory_levels(metrics),
            "Stall reasons": _with_the_rest_summed(loads.stall_shares(metrics)),
            "Achieved occupancy": loads.ACHIEVED_OCCUPANCY in metrics,
        }
        data = {
            "times": self._launches.spread(kernel),
            "occupancy": self._occupancy(sample, code),
            "counters": counters,
        }
        cpu, measured = self._recording.cpu, self._lines.get(kernel.name)
        html = (
            templates()
            .get_template("kernel.html")
            .render(
                data,
                kernel=kernel,
                diagnosis=self.diagnoses.get(kernel.name),
                findings=findings,
                quotes_nsight=self._recording.toolkit == "ncu",
                code=code,
                listing=code
                and listing(code, (f for _, same in findings for f in same if not f.minor)),
                measured=measured,
                measured_listing=measured and measured_source.listing(measured),
                has_samples=kernel.name in self._lines,
                collect_lines=_COLLECT_LINES[self._recording.toolkit == "ncu"],
                on_gpu=sample is not None,
                mix=cpu and cpu.own.get(kernel.name),
                is_sampled=cpu is not None,
                launch=sample.row if sample and kernel.metrics else None,
                shapes=self._launches.shapes[kernel.name],
                shape_count=self._launches.shape_counts[kernel.name],
                by_rank=self._by_rank.get(kernel.name),
                parts=parts,
                theoretical=metrics.get(launch_metrics.THEORETICAL_PERCENT),
                achieved=metrics.get(loads.ACHIEVED_OCCUPANCY),
                waves=metrics.get(limits.WAVES),
                missing={
                    part: how_to_collect(self._recording, *_COLLECTED_BY[part])
                    for part, found in parts.items()
                    if sample and not found
                },
            )
        )
        return data | {"name": printable(kernel.name), "html": html}

    def _repeats(self, name: str, sample: Sample | None) -> list[tuple[Finding, list[Finding]]]:
        """Lists each finding once, from the shown launch if possible, with its repeats."""
        row, diagnosis = sample and sample.row, self.diagnoses.get(name)
        lead = diagnosis and (diagnosis.rule, diagnosis.title)
        ordered = sorted(self._findings.get(name, {}).items(), key=lambda item: item[0] != lead)
        return [(next((f for f in same if f.launch == row), same[0]), same) for _, same in ordered]

    def _occupancy(
        self, sample: Sample | None, code: CompiledKernel | None
    ) -> dict[str, Any] | None:
        if sample is None or sample.row is None or sample.capability not in occupancy.ARCHITECTURES:
            return None
        demand = self._launches.demand(sample.row)
        if demand and code:
            demand = demand._replace(barriers=code.barriers, carveout_percent=code.carveout_percent)
        return demand and occupancy.curves(sample.capability, demand)
