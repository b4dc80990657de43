"""What kernelprof costs, each figure beside a peer measured in the same run."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import kernelprof as kp
from kernelprof import _core, native

HERE = Path(__file__).resolve().parent
CALLS, ROUNDS = 100_000, 15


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
    yield at_most(1.5, "decorated call, no profile", ours, "ns", "a bare wrapper", theirs)
    ours, theirs = interleaved(recorded, lambda: call_ns(hand_timer([])))
    yield at_most(2, "decorated call, host toolkit", ours, "ns", "a hand-written timer", theirs)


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
        yield at_most(1, statement, ms, "ms", "import numpy", numpy)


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


def gpu() -> Iterator[Result]:
    tools = ("cupti", "event", "torch", "cupyx")
    runs = {tool: json.loads(python(HERE / "gpu_runs.py", tool).splitlines()[-1]) for tool in tools}
    added = {tool: run["profiled"] - run["plain"] for tool, run in runs.items()}
    peer, cupti = "torch.profiler", runs["cupti"]
    yield at_most(0.5, "added per launch, cupti", added["cupti"], "ns", peer, added["torch"])
    yield Result("added per launch, event", added["event"], "ns", peer, added["torch"])
    yield Result("launch after a profile", cupti["after"], "ns", "one before", cupti["plain"])
    for name, ours in cupti["durations"].items():
        event, torch, cupyx = (runs[tool]["durations"][name] for tool in tools[1:])
        close = abs(ours - torch) <= max(0.02 * torch, 200)
        yield Result(f"{name}, cupti", ours, "ns", peer, torch, "within 2% or 0.2 us", close)
        yield Result(f"{name}, event", event, "ns", "cupyx.profiler.benchmark", cupyx)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--no-gpu", action="store_true", help="leave out the GPU's figures")
    arguments = parser.parse_args()
    on_gpu = (
        not arguments.no_gpu and native.has_driver() and find_spec("cupy") and find_spec("torch")
    )
    results = []
    for part in (calls, imports, buffers, *[gpu] * bool(on_gpu)):
        for result in part():
            print(result, flush=True)
            results.append(asdict(result))
    if not on_gpu:
        print("Not measured: the GPU's figures, which need a GPU, CuPy and PyTorch.")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
