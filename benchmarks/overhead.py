"""What kernelprof costs, each figure beside a peer measured in the same run."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import kernelprof as kp
from kernelprof import _core, native

HERE = Path(__file__).resolve().parent
CALLS, ROUNDS = 100_000, 15
#: Processes differ by a few percent, so two kinds are compared over this many of each.
PROCESSES = 3


@dataclass
class Result:
    what: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        line = f"{self.what}: {self.ours:,.1f} {self.unit}"
        if self.theirs:
            line += f", {self.ours / self.theirs:.3f} x {self.peer} ({self.theirs:,.1f})"
        return line + (f"; {self.target}: {'met' if self.met else 'MISSED'}" if self.target else "")


def at_most(times: float, what: str, ours: float, unit: str, peer: str, theirs: float) -> Result:
    return Result(what, ours, unit, peer, theirs, f"at most {times} x", ours <= times * theirs)


def work(a: int, b: int) -> None:
    pass


def pass_through(*args: int, **kwargs: int) -> None:
    return work(*args, **kwargs)


def hand_timer(times: list[int]) -> Callable[..., None]:
    clock, append = time.perf_counter_ns, times.append

    def timed(*args: int, **kwargs: int) -> None:
        began = clock()
        result = work(*args, **kwargs)
        append(clock() - began)
        return result

    return timed


def call_ns(function: Callable[..., None]) -> float:
    return timeit.timeit("f(1, 2)", globals={"f": function}, number=CALLS) / CALLS * 1e9


def interleaved(*measurements: Callable[[], float]) -> list[float]:
    """Medians of alternating rounds, so that a change of pace hits all alike."""
    rounds = [[measure() for measure in measurements] for _ in range(ROUNDS)]
    return [statistics.median(series) for series in zip(*rounds, strict=True)]


def calls() -> Iterator[Result]:
    decorated = kp.kernel(work)

    def recorded() -> float:
        with kp.profile("host") as p:
            cost = call_ns(decorated)
        assert p["work"].count == CALLS
        return cost

    ours, theirs = interleaved(lambda: call_ns(decorated), lambda: call_ns(pass_through))
    yield at_most(1, "decorated call, no profile", ours, "ns", "a bare wrapper", theirs)
    ours, theirs = interleaved(recorded, lambda: call_ns(hand_timer([])))
    yield at_most(1, "decorated call, host toolkit", ours, "ns", "a hand-written timer", theirs)


def regions() -> Iterator[Result]:
    def in_region(a: int, b: int) -> None:
        with kp.region("step"):
            pass

    def by_hand(a: int, b: int) -> None:
        with timer():
            pass

    @contextlib.contextmanager
    def timer() -> Iterator[None]:
        began = time.perf_counter_ns()
        yield
        times.append(time.perf_counter_ns() - began)

    def recorded() -> float:
        times.clear()
        with kp.profile("host") as p:
            cost = call_ns(in_region)
        assert p.regions["step"].host.count == CALLS
        return cost

    times: list[int] = []
    ours, theirs = interleaved(recorded, lambda: call_ns(by_hand))
    yield Result("region entry, host toolkit", ours, "ns", "a hand-written timer", theirs)


def python(*arguments: object) -> str:
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def imports() -> Iterator[Result]:
    def import_ms(statement: str) -> Callable[[], float]:
        timed = f"from time import perf_counter as t; s = t(); {statement}; print(t() - s)"
        return lambda: 1e3 * float(python("-c", timed))

    statements = ("import kernelprof", "from kernelprof import kernel, profile, region")
    *ours, numpy = interleaved(*map(import_ms, (*statements, "import numpy")))
    for statement, ms in zip(statements, ours, strict=True):
        yield Result(statement, ms, "ms", "import numpy", numpy)


def buffers() -> Iterator[Result]:
    package, cupti = Path(_core.__file__).parent, native.load_cupti()
    includes = [metadata.distribution("nvidia-cuda-cupti").locate_file("nvidia/cu13/include")]
    if nvcc := shutil.which("nvcc"):
        includes.append(Path(nvcc).resolve().parents[1] / "include")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "buffers")
        command = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", f"-I{HERE.parent / 'csrc'}"]
        command += [*(f"-isystem{include}" for include in includes), HERE / "buffers.cpp"]
        command += [package / "libkernelprof.so", f"-Wl,-rpath,{package}", "-o", program]
        subprocess.run(command, check=True)
        rate, walker, size = map(float, subprocess.check_output([program, cupti]).split())
    unit, peer = "million records/s", "CUPTI's bare walk"
    yield Result("buffers", rate / 1e6, unit, peer, walker / 1e6, "at least 5", rate >= 5e6)
    yield Result("a kernel record", size, "bytes", "CUPTI's own", 216, "at most 100", size <= 100)


def gpu_run(tool: str, launcher: str) -> dict[str, Any]:
    command = [sys.executable, "-P", HERE / "gpu_runs.py", tool, launcher]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    figures = [line for line in lines if line.startswith('{"plain"')]
    if not figures:
        raise RuntimeError(f"{tool} gave no figures for launches through {launcher}")
    return dict(json.loads(figures[-1]))


def added_ns(run: dict[str, Any]) -> float:
    return float(run["profiled"] - run["plain"])


def gpu_alone(processes: int = PROCESSES) -> Iterator[Result]:
    pairs = [(gpu_run("none", "driver"), gpu_run("cupti", "driver")) for _ in range(processes)]
    never, ours = zip(*pairs, strict=True)

    def median(runs: Sequence[dict[str, Any]], key: str) -> float:
        return float(statistics.median(run[key] for run in runs))

    peer, plain = "a process never profiled", median(never, "after")
    yield at_most(1.03, "launch after a profile", median(ours, "after"), "ns", peer, plain)
    busy, profiled = median(never, "busy"), median(ours, "busy, profiled")
    yield at_most(1.01, "100 us kernel in a loop, cupti", profiled, "ns", peer, busy)
    yield Result("launch, cupti", median(ours, "profiled"), "ns", peer, plain)
    yield Result("launch in a region, cupti", median(ours, "in a region"), "ns", peer, plain)
    yield Result("launch after kp.detach()", median(ours, "detached"), "ns", peer, plain)


def beside_torch() -> Iterator[Result]:
    peer = "torch.profiler"
    for launcher, what in (("torch", "PyTorch operator"), ("driver", "bare launch")):
        ours, theirs = gpu_run("cupti", launcher), gpu_run("torch", launcher)
        yield at_most(0.5, f"added per {what}, cupti", added_ns(ours), "ns", peer, added_ns(theirs))
    for name, ns in ours["durations"].items():
        torch = theirs["durations"][name]
        close = abs(ns - torch) <= max(0.02 * torch, 200)
        yield Result(f"{name}, cupti", ns, "ns", peer, torch, "within 2% or 0.2 us", close)


def beside_cupy() -> Iterator[Result]:
    ours, theirs = gpu_run("event", "cupy"), gpu_run("cupyx", "cupy")
    yield Result("added per launch, event", added_ns(ours), "ns", "the launch", ours["plain"])
    for name, ns in ours["durations"].items():
        peer = "cupyx.profiler.benchmark"
        yield Result(f"{name}, event", ns, "ns", peer, theirs["durations"][name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--no-gpu", action="store_true", help="leave out the GPU's figures")
    arguments = parser.parse_args()
    on_gpu = not arguments.no_gpu and native.has_driver()
    parts = {
        calls: None,
        regions: None,
        imports: None,
        buffers: None,
        gpu_alone: None if on_gpu else "a GPU",
        beside_torch: None if on_gpu and find_spec("torch") else "a GPU and PyTorch",
        beside_cupy: None if on_gpu and find_spec("cupy") else "a GPU and CuPy",
    }
    results, failed = [], False
    for part, lacking in parts.items():
        try:
            for result in () if lacking else part():
                print(result, flush=True)
                results.append(asdict(result))
        except Exception:  # time on a GPU is scarce, so the other parts still run
            traceback.print_exc()
            failed = True
        if lacking:
            print(f"Not measured: {part.__name__.replace('_', ' ')}, which needs {lacking}.")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    sys.exit(failed)


if __name__ == "__main__":
    main()
