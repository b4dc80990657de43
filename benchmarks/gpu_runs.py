"""One profiler's cost and readings on a GPU, as JSON: gpu_runs.py TOOL LAUNCHER [--quick]

TOOL is none, cupti, event, torch or cupyx. LAUNCHER is driver, cupy or torch. Each pair runs in a
process of its own, as CUPTI has room for one user.
"""

import contextlib
import ctypes
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import kernelprof as kp

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import standin
from support.gpu import SOURCE, Gpu, cu

tool, launcher, *quick = sys.argv[1:]
#: The stand-in only rehearses this script.
ROUNDS, LAUNCHES, REPEATS = (
    (3, 200, 20) if standin.LOADED else (7, 1000, 50) if quick else (21, 2000, 200)
)
VALUES = 1 << 26

Launch = Callable[[], object]

if "torch" in (tool, launcher):
    import torch

    tensor = torch.zeros(1, device="cuda")
gpu = Gpu()


def prepared(name: str, blocks: int, threads: int, argument: int) -> Launch:
    """A launch with as little around it as there can be, which would dilute every ratio."""
    if launcher == "cupy":
        import cupy

        kernel = cupy.RawKernel(SOURCE, name)
        kernel = kp.kernel(kernel) if tool == "event" else kernel
        return functools.partial(kernel, (blocks,), (threads,), (np.int64(argument),))
    function = ctypes.c_void_p(int(gpu.function(name)))
    arguments = ctypes.pointer(ctypes.pointer(ctypes.c_int64(argument)))
    shape = (blocks, 1, 1, threads, 1, 1, 0)
    call = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    launch = functools.partial(call, function, *shape, None, arguments, None)
    assert launch() == 0
    return launch


def profiler() -> Any:
    if tool != "torch":
        return kp.profile(tool) if tool in ("cupti", "event") else contextlib.nullcontext()
    # Its default, for its own operators; for other launches it has no use for the CPU's side.
    only_cuda = [torch.profiler.ProfilerActivity.CUDA]
    return torch.profiler.profile(activities=None if launcher == "torch" else only_cuda)


def loop_ns(launch: Launch, rounds: int) -> float:
    """The time per launch, until the GPU has finished."""
    times = []
    for _ in range(rounds):
        gpu.synchronize()
        began = time.perf_counter_ns()
        for _ in range(LAUNCHES):
            launch()
        gpu.synchronize()
        times.append((time.perf_counter_ns() - began) / LAUNCHES)
    return statistics.median(times)


def duration_ns(launch: Launch) -> float:
    if tool == "cupyx":
        from cupyx.profiler import benchmark

        return float(np.median(benchmark(launch, n_repeat=REPEATS).gpu_times)) * 1e9
    launch()
    gpu.synchronize()
    with profiler() as p:
        for _ in range(REPEATS):
            launch()
        gpu.synchronize()
    if tool == "torch":
        return statistics.median(
            1e3 * e.device_time for e in p.events() if e.name in ("spin", "increment")
        )
    return p.kernels[0].median_ns


def measure() -> None:
    if launcher == "torch":
        empty: Launch = functools.partial(tensor.add_, 1)
    else:
        empty = prepared("spin", 1, 1, 0)
    busy = prepared("spin", 1, 1, 100_000)
    loop_ns(empty, ROUNDS)
    found: dict[str, Any] = {"plain": loop_ns(empty, ROUNDS), "busy": loop_ns(busy, 3)}
    with profiler():
        found |= {"profiled": loop_ns(empty, ROUNDS), "busy, profiled": loop_ns(busy, 3)}
        if tool == "cupti":
            with kp.region("callbacks are on"):
                found["in a region"] = loop_ns(empty, ROUNDS)
    found["after"] = loop_ns(empty, ROUNDS)
    print(json.dumps(found), flush=True)  # each line is all so far, should the next step fail
    if tool != "none" and launcher != "torch":
        values = int(cu("cuMemAlloc", 4 * VALUES))
        workloads = {
            **{f"{us:,} us spin": prepared("spin", 1, 1, 1000 * us) for us in (2, 10, 1000)},
            "256 MiB increment": prepared("increment", VALUES // 256, 256, values),
        }
        found["durations"] = {name: duration_ns(launch) for name, launch in workloads.items()}
        print(json.dumps(found), flush=True)
    if (tool, launcher) == ("cupti", "driver"):
        kp.detach()
        print(json.dumps(found | {"detached": loop_ns(empty, ROUNDS)}))


measure()
