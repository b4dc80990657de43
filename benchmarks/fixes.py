"""Scores the advice on real kernels that were measured before and after one change.

Usage: fixes.py FOLDER [--json]. The folder has Nsight Compute's reports, pairs.tsv with each change
and its gain, and sources.tsv with each report's repository. docs/advice.md defines the figures.
"""

import contextlib
import csv
import functools
import itertools
import json
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.launch_values import Kernel, LaunchValues
from kernelprof.formats.reader import sources
from kernelprof.hardware import gains, limits
from kernelprof.rules.launch import atomic_contention, repeated_loads
from kernelprof.rules.scopes.launch import KernelChecker, wanted_for

LARGE_GAIN, SMALL_GAIN, NAMED_CHANGES = 10, 5, 3

#: The constants that no specification gives, each with the values that calibration may choose.
CONSTANTS: dict[tuple[ModuleType, str], Sequence[float]] = {
    (gains, "OVERLAP"): (2, 4, 8),
    (limits, "ATTAINABLE_PERCENT"): (85, 90, 95),
    (repeated_loads, "SAVED_BY_A_STEP"): (0.3, 0.4, 0.5),
    (atomic_contention, "CYCLES_PER_UPDATE"): (1, 2, 3),
}


class Pair(NamedTuple):
    name: str
    repository: str
    change: str
    truth: float
    #: It has only the slow launch.
    kernel: Kernel


class Outcome(NamedTuple):
    name: str
    repository: str
    change: str
    truth: float
    predicted: float
    range: tuple[float, float] | None
    is_named: bool
    lead: str | None


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@functools.cache
def _launches(report: Path) -> dict[int | None, Kernel]:
    analysis = Analysis.load(sources(report))
    return {
        sample.row: kernel._replace(samples=[sample], weights=[1.0], typical=0)
        for kernel in LaunchValues(analysis, wanted_for(analysis.facts)).kernels((), None)
        for sample in kernel.samples
    }


def read_pairs(folder: Path) -> Iterator[Pair]:
    repositories = {row["name"]: row["repo"] for row in _rows(folder / "sources.tsv")}
    for row in _rows(folder / "pairs.tsv"):
        if row["change"] != "other":
            file, launch = row["slow_file"], int(row["slow_launch"])
            name, truth = f"{file.partition('.')[0]}:{launch}", max(0, float(row["gain_percent"]))
            kernel = _launches(folder / file)[launch]
            yield Pair(name, repositories[file], row["change"], truth, kernel)


def judge(pair: Pair) -> Outcome:
    checker = KernelChecker()
    checker.check(pair.kernel)
    advice = checker.advice((), ())
    with_gains = (it for it in advice if it.change and it.expected_gain_percent is not None)
    best = {it.change: it for it in sorted(with_gains, key=lambda it: it.expected_gain_percent)}
    ranked = sorted(best, key=lambda change: -best[change].expected_gain_percent)
    own = best.get(pair.change)
    predicted = own.expected_gain_percent if own else 0
    is_named = pair.change in ranked[:NAMED_CHANGES] and predicted >= SMALL_GAIN
    lead = advice.diagnoses[0].change
    return Outcome(*pair[:4], predicted, own and own.gain_range_percent, is_named, lead)


def error(outcomes: Sequence[Outcome]) -> float:
    return statistics.mean(abs(it.predicted - it.truth) for it in outcomes)


def score(outcomes: Sequence[Outcome]) -> dict[str, float]:
    large = [it for it in outcomes if it.truth >= LARGE_GAIN]
    small = [it for it in outcomes if it.truth < SMALL_GAIN]
    ranged = [(it.truth, *it.range) for it in outcomes if it.range]
    mean = statistics.mean(it.truth for it in outcomes)
    return {
        "pairs": len(outcomes),
        "large": len(large),
        "named": sum(it.is_named for it in large),
        "led": sum(it.lead == it.change for it in large),
        "error": error(outcomes),
        "error_of_a_constant": statistics.mean(abs(mean - it.truth) for it in outcomes),
        "small": len(small),
        "false_promises": sum(it.predicted >= LARGE_GAIN for it in small),
        "ranged": len(ranged),
        "in_range": sum(low <= truth <= high for truth, low, high in ranged),
        "median_width": statistics.median([high - low for _, low, high in ranged] or [0]),
    }


def _under(values: Sequence[float], pairs: Sequence[Pair]) -> list[Outcome]:
    with contextlib.ExitStack() as stack:
        for (module, name), value in zip(CONSTANTS, values, strict=True):
            stack.enter_context(mock.patch.object(module, name, value))
        return list(map(judge, pairs))


def left_out(pairs: Sequence[Pair]) -> dict[str, tuple[Sequence[float], list[Outcome]]]:
    """For each repository: the constants that suit the others best, and its outcomes under them."""
    tried = {values: _under(values, pairs) for values in itertools.product(*CONSTANTS.values())}

    def without(repository: str) -> tuple[Sequence[float], list[Outcome]]:
        best = min(tried, key=lambda v: error([o for o in tried[v] if o.repository != repository]))
        return best, [it for it in tried[best] if it.repository == repository]

    return {name: without(name) for name in dict.fromkeys(pair.repository for pair in pairs)}


def _print_score(title: str, figures: Mapping[str, float]) -> None:
    print(
        "\n{title}\n"
        "  named: {named} of {large} (target: 85%); it is the next step in {led}\n"
        "  error: {error:.1f} points (target: 8); a constant guess: {error_of_a_constant:.1f}\n"
        "  false promises: {false_promises} of {small} (target: at most 1)\n"
        "  in range: {in_range} of the {ranged} with a figure (target: 80%); median width "
        "{median_width:.0f} points (target: at most 25)".format(title=title, **figures)
    )


def main() -> None:
    pairs = list(read_pairs(Path(sys.argv[1])))
    outcomes, apart = list(map(judge, pairs)), left_out(pairs)
    unseen = [outcome for _, own in apart.values() for outcome in own]
    if "--json" in sys.argv:
        listed = [outcome._asdict() for outcome in outcomes]
        print(json.dumps({"pairs": listed, "score": score(outcomes), "left_out": score(unseen)}))
        return
    print(f"{'slow launch':32} {'change':21} gained  expected  range    next step")
    for it in outcomes:
        span = "{:2.0f} to {:2.0f}".format(*it.range) if it.range else ""
        print(
            f"{it.name:32} {it.change:21} {it.truth:6.0f} {it.predicted:9.0f}  {span:8} {it.lead}"
        )
    print(f"\n{'left out':56} pairs  error  {', '.join(name for _, name in CONSTANTS)}")
    for repository, (values, own) in apart.items():
        print(f"{repository:56} {len(own):5} {error(own):6.1f}  {', '.join(map(str, values))}")
    _print_score("With the constants that ship", score(outcomes))
    _print_score("With each repository left out of the calibration in turn", score(unseen))


if __name__ == "__main__":
    main()
