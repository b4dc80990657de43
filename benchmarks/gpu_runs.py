"""One profiler's cost and readings on a GPU, as JSON: gpu_runs.py cupti|event|torch|cupyx

Each runs in a process of its own, as CUPTI has room for one user.
"""

import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

import kernelprof as kp

SOURCE = """
extern "C" __global__ void spin(long long ns) {
  long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns);
}
extern "C" __global__ void increment(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
"""
REPEATS = 200

tool = sys.argv[1]
if tool == "torch":
    import torch

    torch.zeros(1, device="cuda")
spin, increment = (cupy.RawKernel(SOURCE, name) for name in ("spin", "increment"))
if tool == "event":
    spin, increment = kp.kernel(spin), kp.kernel(increment)
values = cupy.zeros(1 << 26, np.float32)
synchronize = cupy.cuda.Device().synchronize

WORKLOADS = {
    "2 us spin": lambda: spin((1,), (1,), (np.int64(2_000),)),
    "10 us spin": lambda: spin((1,), (1,), (np.int64(10_000),)),
    "1 ms spin": lambda: spin((1,), (1,), (np.int64(1_000_000),)),
    "256 MiB increment": lambda: increment((values.size // 256,), (256,), (values,)),
}


def profiler() -> Any:
    if tool == "torch":
        return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    return contextlib.nullcontext() if tool == "cupyx" else kp.profile(tool)


def launch_ns() -> float:
    """Host time per launch in a launch-bound loop."""
    arguments, rounds = (np.int64(0),), []
    for _ in range(41):
        began = time.perf_counter_ns()
        for _ in range(500):
            spin((1,), (1,), arguments)
        rounds.append((time.perf_counter_ns() - began) / 500)
        synchronize()
    return statistics.median(rounds)


def duration_ns(launch: Callable[[], None]) -> float:
    if tool == "cupyx":
        from cupyx.profiler import benchmark

        return float(np.median(benchmark(launch, n_repeat=REPEATS).gpu_times)) * 1e9
    launch()
    synchronize()
    with profiler() as p:
        for _ in range(REPEATS):
            launch()
        synchronize()
    if tool == "torch":
        return statistics.median(
            1e3 * e.device_time for e in p.events() if e.name in ("spin", "increment")
        )
    return p.kernels[0].median_ns


launch_ns()
result = {
    "plain": launch_ns(),
    "durations": {name: duration_ns(w) for name, w in WORKLOADS.items()},
}
with profiler():
    result["profiled"] = launch_ns()
result["after"] = launch_ns()
print(json.dumps(result))
