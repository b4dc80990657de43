"""What metrics="auto" costs and finds, against Nsight Compute's full set, with no GPU.

Each request is answered from a real full-set report, as a GPU would have answered it, and its
passes are counted by CUPTI's planner for that chip. Usage: passes.py FOLDER_OF_REPORTS [--json]
"""

import json
import statistics
import sys
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from kernelprof import _core, metrics
from kernelprof.analysis.analysis import Analysis
from kernelprof.formats.reader import sources
from kernelprof.hardware import derived
from kernelprof.hardware.metric_names import DURATION, PER_INSTRUCTION
from kernelprof.model.counters import CounterTable
from kernelprof.model.recording import Recording
from kernelprof.rules.engine import advise
from kernelprof.rules.planning import follow_ups

CHIPS = {
    "Tesla T4": "TU104",
    "GTX 1660": "TU116",
    "V100": "GV100",
    "A100": "GA100",
    "RTX 3050": "GA107",
    "RTX 3070": "GA104",
    "RTX 3080": "GA102",
    "RTX 4090": "AD102",
    "H100": "GH100",
    "GH200": "GH100",
    "RTX 5090": "GB202",
}
PASSES = "profiler__replayer_passes"
#: The basic set takes under 20 passes.
FULL_SET_PASSES = 30


@dataclass
class Result:
    report: str
    kernel: str
    full_lead: str
    auto_lead: str
    full_passes: int
    auto_passes: int
    launches: int


def lead(recording: Recording, row: int, values: Mapping[str, float]) -> str:
    table = CounterTable(tuple(values), np.array([0]), np.array([list(values.values())]))
    alone = replace(recording, launches=recording.launches.slice(row, 1), counters=table)
    (diagnosis,) = advise(Analysis.of(alone)).diagnoses
    return diagnosis.title or f"{diagnosis.bound}-bound"


def answer(request: list[str], recorded: Mapping[str, float]) -> dict[str, float]:
    return {name: recorded[spelt] for name, spelt in derived.find(request, recorded).items()}


def compare(path: Path) -> Iterator[Result]:
    """The first launch of each kernel, if the report is of a full set."""
    recording = Analysis.load(sources(path)).recording()
    seen = set()
    for row, name in enumerate(recording.launches["name"].to_pylist()):
        recorded = recording.counters.of(row)
        if name in seen or recorded.get(PASSES, 0) < FULL_SET_PASSES:
            continue
        seen.add(name)
        chip = next(chip for gpu, chip in CHIPS.items() if gpu in recording.devices[0].name)
        kernel_level = {n: v for n, v in recorded.items() if not n.startswith(PER_INSTRUCTION)}
        derived.complete(kernel_level)

        first = metrics.plan("auto", chip)
        measured, passes = answer(list(first.metrics), kernel_level), first.passes
        if more := _core.choose_metrics(follow_ups(chip, first.metrics), measured):
            measured |= answer(more, kernel_level)
            passes += metrics.plan([*more, DURATION], chip).passes
        leads = (lead(recording, row, values) for values in (kernel_level, measured))
        yield Result(path.name, name, *leads, int(recorded[PASSES]), passes, 2 if more else 1)


def main() -> None:
    results = [r for path in sorted(Path(sys.argv[1]).glob("*.ncu-rep*")) for r in compare(path)]
    agreement = statistics.mean(r.full_lead == r.auto_lead for r in results)
    cost = statistics.mean(r.auto_passes / r.full_passes for r in results)
    if "--json" in sys.argv:
        kernels = list(map(asdict, results))
        print(json.dumps({"kernels": kernels, "agreement": agreement, "cost": cost}))
        return
    for r in results:
        other = "" if r.auto_lead == r.full_lead else f", but the full set: {r.full_lead}"
        print(
            f"{r.kernel[:28]:28} {r.auto_passes:2} of {r.full_passes} passes  {r.auto_lead}{other}"
        )
    print(f"\nSame leading finding: {agreement:.0%} of {len(results)} kernels (target: 90%).")
    print(f"Passes: {cost:.2f} of the full set's, on average (target: at most 0.33).")


if __name__ == "__main__":
    main()
