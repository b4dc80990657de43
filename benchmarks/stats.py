"""How long `kernelprof stats` takes and how much memory it needs, as whole processes.

HolisticTraceAnalysis is compared if --hta names a Python that has it.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import synthetic
from overhead import Result, at_most

from kernelprof.export import nsys_writer
from kernelprof.formats.kprof import layout as kprof_folder
from kernelprof.formats.kprof import writer as kprof_writer
from kernelprof.formats.parts import Place
from kernelprof.model.recording import Recording

MILLION = 1_000_000
RANKS = 256

GROUP_BY = """import sqlite3, sys
print(sqlite3.connect(sys.argv[1]).execute('''
SELECT demangledName, count(*), sum(end - start),
       min(end - start), avg(end - start), max(end - start)
FROM CUPTI_ACTIVITY_KIND_KERNEL GROUP BY demangledName
''').fetchall())"""
HTA = """import sys
from hta.trace_analysis import TraceAnalysis
print(TraceAnalysis(trace_dir=sys.argv[1]).get_gpu_kernel_breakdown(visualize=False))"""
# A child's peak starts at its parent's size, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"""

# As after `pip install`, modules are compiled once.
ENVIRONMENT = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

Command = list[object]


def stats(path: Path, *options: str) -> Command:
    return [sys.executable, "-m", "kernelprof", "stats", path, *options]


def output_of(command: Command) -> bytes:
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, env=ENVIRONMENT, check=True).stdout


def milliseconds(*commands: Command, rounds: int = 7) -> list[float]:
    """The median time of each, in alternating rounds."""

    def once(command: Command) -> float:
        began = time.perf_counter()
        output_of(command)
        return time.perf_counter() - began

    times = [[1e3 * once(command) for command in commands] for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def peak_megabytes(command: Command) -> float:
    return float(output_of([sys.executable, "-c", PEAK, *command]))


def show(result: Result) -> None:
    print(result, flush=True)


def under(limit: float, what: str, value: float, unit: str) -> Result:
    return Result(what, value, unit, "", None, f"under {limit:,} {unit}", value < limit)


def against_sqlite(folder: Path) -> None:
    paths = {}
    for millions in (1, 10):
        recording = synthetic.recording(millions * MILLION)
        paths[millions] = folder / f"{millions}.sqlite", folder / f"{millions}.kprof"
        nsys_writer.write(recording, paths[millions][0])
        kprof_writer.save(recording, paths[millions][1], overwrite=False)
    stored = sum(file.stat().st_size for file in paths[10][1].rglob("*")) / (10 * MILLION)
    show(under(16, "a launch and its API call, stored", stored, "B"))
    group_by: Command = [sys.executable, "-c", GROUP_BY, paths[1][0]]
    for small, large, limit in zip(paths[1], paths[10], (3, 1.5), strict=True):
        everything, kernels, peer = milliseconds(
            stats(small), stats(small, "--format", "csv"), group_by
        )
        for what, ours in (("every table", everything), ("kernels alone", kernels)):
            show(
                at_most(
                    limit,
                    f"a million launches, {small.suffix}, {what}",
                    ours,
                    "ms",
                    "GROUP BY",
                    peer,
                )
            )
        many, few = milliseconds(stats(large), stats(small), rounds=3)
        show(at_most(12, f"ten million launches, {small.suffix}", many, "ms", "one million", few))
        show(
            under(1000, f"memory for a million, {small.suffix}", peak_megabytes(stats(small)), "MB")
        )
    paths[10][0].unlink()


def against_hta(folder: Path, python: str | None, real: Path | None) -> None:
    traces = {"a million launches": folder / "million", "100,000 launches": folder / "tenth"}
    for path, launches in zip(traces.values(), (MILLION, MILLION // 10), strict=True):
        path.mkdir()
        synthetic.write_pytorch_trace(synthetic.recording(launches), path / "rank0.json")
    large, small = traces.values()
    many, few = milliseconds(stats(large), stats(small), rounds=3)
    show(at_most(12, "a million launches, PyTorch", many, "ms", "100,000", few))
    show(under(1000, "memory for a million, PyTorch", peak_megabytes(stats(large)), "MB"))
    for name, pattern in (
        {"ResNet-50": "*resnet50*", "two recsys ranks": "*recsys*"}.items() if real else ()
    ):
        (traces.setdefault(name, folder / name)).mkdir()
        for file in real.glob(pattern):
            (traces[name] / file.name).symlink_to(file.resolve())
    for name, path in traces.items() if python else ():
        ours, peer = milliseconds(
            stats(path), [python, "-c", HTA, path], rounds=1 if path == large else 3
        )
        show(at_most(0.333, f"PyTorch, {name}", ours, "ms", "HolisticTraceAnalysis", peer))


def write_ranks(profile: Path, extend: Callable[[Recording], Recording] = lambda it: it) -> Path:
    profile.mkdir()
    kprof_folder.write_manifest(profile)
    for rank in range(RANKS):
        part = extend(synthetic.recording(100 * MILLION // RANKS, rank))
        kprof_writer.write_process(profile, f"rank-{rank}.0", Place(rank=rank), [part])
    return profile


def many_ranks(folder: Path) -> None:
    profile = write_ranks(folder / "job.kprof")
    began = time.perf_counter()
    peak = peak_megabytes(stats(profile))
    what = f"100 million launches in {RANKS} ranks ({time.perf_counter() - began:.0f} s)"
    show(under(2000, what, peak, "MB"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hta", metavar="PYTHON")
    parser.add_argument("--traces", type=Path, help="a folder with real PyTorch traces")
    parser.add_argument("--only", choices=("sqlite", "pytorch", "ranks"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ENVIRONMENT["PYTHONPYCACHEPREFIX"] = scratch
        if options.only in (None, "sqlite"):
            against_sqlite(Path(scratch))
        if options.only in (None, "pytorch"):
            against_hta(Path(scratch), options.hta, options.traces)
        if options.only in (None, "ranks"):
            many_ranks(Path(scratch))


if __name__ == "__main__":
    main()
