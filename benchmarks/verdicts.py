"""How often `compare` is wrong, on real noisy timings: verdicts.py [TRACES]

A thing is compared with itself, which should give neither "faster" nor "slower", and with a twin
that takes 5% longer, which should give "slower".
"""

import argparse
import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import kernelprof as kp
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.series import statistics_of
from kernelprof.benchmarking.comparing import ratio
from kernelprof.benchmarking.subjects import Subject
from kernelprof.benchmarking.verdicts import verdict
from kernelprof.formats.reader import sources
from kernelprof.model.samples import Samples

SLOWDOWN = 1.05
MOST_FALSE, LEAST_CAUGHT = 0.02, 0.9
LEAST_LAUNCHES, LEAST_FOR_TURNS = 20, 100
#: Each CPU kernel repeats a step this often, and its twin 5% more often.
REPEATS = 20

Verdicts = Counter[str]
Series = tuple[str, np.ndarray]


def cpu_steps() -> dict[str, Callable[[], object]]:
    numbers = np.random.default_rng(0).random(1 << 18)
    out, few, data = np.empty_like(numbers), numbers[:2000], bytes(20_000)
    return {
        "add": lambda: np.add(numbers, numbers, out=out),
        "sin": lambda: np.sin(few, out=out[:2000]),
        "sort": lambda: np.sort(few),
        "sha256": lambda: hashlib.sha256(data).digest(),
        "interpreter": lambda: sum(n * n for n in range(500)),
    }


def repeating(step: Callable[[], object], times: int) -> Callable[[], None]:
    def kernel() -> None:
        for _ in range(times):
            step()

    return kernel


def cpu_verdicts(trials: int, take_turns: bool) -> tuple[Verdicts, Verdicts]:
    """Each comparison takes at most 2 seconds."""
    steps, found = list(cpu_steps().values()), (Verdicts(), Verdicts())
    for trial in range(trials):
        for counts, factor in zip(found, (1, SLOWDOWN), strict=True):
            step = steps[trial % len(steps)]
            sides = [repeating(step, round(REPEATS * f)) for f in (1, factor)]
            if not take_turns:
                sides = [kp.bench(side, max_seconds=1) for side in sides]
            counts[kp.compare(*sides).kernels[0].verdict] += 1
    return found


def launch_series(traces: Path) -> Iterator[Series]:
    """The durations, in order, of each kernel with one launch shape on one stream."""
    for file in sorted(traces.glob("*.gz")):
        recording, series = Analysis.load(sources(file)).recording(), defaultdict(list)
        for launch in recording.launches.sort_by("start_ns").to_pylist():
            key = str([launch[c] for c in ("full_name", "grid", "block", "device", "stream")])
            series[launch["timer"], key].append(launch["duration_ns"])
        for (timer, _), times in series.items():
            if len(times) >= LEAST_LAUNCHES:
                yield timer, np.array(times, float)


def judged(timer: str, sides: list[np.ndarray], take_turns: bool) -> str:
    subjects = []
    for times, figures in zip(sides, statistics_of(sides), strict=True):
        rounds = list(range(len(times)))
        samples = Samples("k", timer, None, "", "run", [], rounds) if take_turns else None
        subjects.append(Subject("k", "k", timer, False, times, figures, samples=samples))
    return verdict(ratio(*subjects).interval)


def trace_verdicts(series: list[Series], take_turns: bool) -> tuple[Verdicts, Verdicts]:
    """Taking turns, each two launches are dealt out at random, as `sweep` orders its rounds.

    Otherwise the first half of a series is set against the second, and the other way round.
    """
    shuffler, found = np.random.default_rng(0), (Verdicts(), Verdicts())
    for timer, times in series:
        if take_turns:
            pairs = times[: len(times) // 2 * 2].reshape(-1, 2)
            splits = [shuffler.permuted(pairs, axis=1).T for _ in range(20)]
        else:
            splits = [halves := np.array_split(times, 2), halves[::-1]]
        for before, after in splits:
            for counts, factor in zip(found, (1, SLOWDOWN), strict=True):
                counts[judged(timer, [before, after * factor], take_turns)] += 1
    return found


def report(what: str, itself: Verdicts, slowed: Verdicts, must_catch: bool = False) -> None:
    false = (itself["faster"] + itself["slower"]) / itself.total()
    caught = slowed["slower"] / slowed.total()

    def outcome(target: str, met: bool) -> str:
        return f"; {target}: {'met' if met else 'MISSED'}"

    print(f"{what}, {itself.total()} trials of each")
    goal = outcome(f"at most {MOST_FALSE:.0%}", false <= MOST_FALSE)
    print(f"  false verdicts: {false:.1%} {dict(itself)}{goal}")
    goal = outcome(f"at least {LEAST_CAUGHT:.0%}", caught >= LEAST_CAUGHT) * must_catch
    print(f"  slowdowns caught: {caught:.1%} {dict(slowed)}{goal}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="?", help="a folder of gzipped traces")
    parser.add_argument("--trials", type=int, default=100, help="of each kind, on CPU kernels")
    options = parser.parse_args()
    if options.traces:
        series = list(launch_series(options.traces))
        # Whole microseconds, as in these PyTorch traces, cannot show 5% of a short kernel.
        long = [(timer, s) for timer, s in series if timer == "nsys" and len(s) >= LEAST_FOR_TURNS]
        print(f"{len(series)} series of launches, of which {len(long)} are long enough for turns")
        report("Real launches, taking turns", *trace_verdicts(long, True), must_catch=True)
        report("Real launches, one after the other", *trace_verdicts(series, False))
    if options.trials:
        report("CPU kernels, taking turns", *cpu_verdicts(options.trials, True), must_catch=True)
        report("CPU kernels, one after the other", *cpu_verdicts(options.trials, False))


if __name__ == "__main__":
    main()
