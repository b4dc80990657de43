"""What to learn first from a GPU, a step to a process: first_contact.py STEP FACTS.json

A step notes what it finds as it goes, and fails only if kernelprof gives a wrong result.
"""

import ctypes
import importlib.util
import json
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver
from support import MS, US, standin, warned
from support.gpu import Gpu, cu, lasting
from support.manual import ROOT, blocks

import kernelprof as kp

BLOCKS = "sm__ctas_launched.sum"
DAMP = """extern "C" __global__ void damp(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += 0.3 * x[i];
}"""
QUICK = {"cache": "warm", "max_seconds": 0.1}
FACTS = {}


def note(**facts):
    FACTS.update(facts)
    Path(sys.argv[2]).write_text(json.dumps(FACTS))
    print(facts, flush=True)


def needs(package):
    """A GPU machine must have it; the stand-in rehearses what it can."""
    if standin.LOADED and (package == "torch" or not importlib.util.find_spec(package)):
        note(skipped=f"it needs {package}")
        sys.exit()
    return importlib.import_module(package)


def check_example(p, size):
    note(toolkit=p.toolkit, median_ns=p["damp"].median_ns, warnings=p.warnings)
    note(advice=str(p.advice()))
    assert (p.toolkit, p.complete, p["damp"].launches) == ("cupti", True, 20)
    assert {record.region.split("/")[0] for record in p.records} == {"step"}
    assert p.regions["step"].gpu.total_ns > 0 and p.records[0].metrics
    # No memory is as slow as 100 GB/s, or as fast as 10 TB/s, for the 12 bytes of each value.
    assert standin.LOADED or 12 * size / 10_000 < p["damp"].median_ns < 12 * size / 100


def example_on_cupy():
    cupy, size = needs("cupy"), 1 << 24
    if standin.LOADED:  # where CuPy cannot launch
        gpu, x = Gpu(), np.ones(size, np.float32)
        y = np.full(size, 7, np.float32)

        @kp.kernel
        def damp(grid, block, arguments):
            gpu.launch("damp", (*grid, 1, 1), (*block, 1, 1))
    else:
        damp = kp.kernel(cupy.RawKernel(DAMP, "damp"))
        x, y = cupy.ones(size, np.float32), cupy.ones(size, np.float32)
    with kp.profile(metrics="auto") as p:
        for _ in range(20):
            with kp.region("step"):
                damp((size // 256,), (256,), (x, y, np.int32(size)))
    p.summary()
    p.save("recordings/demo.kprof.zip")
    check_example(p, size)
    assert [float(y.min()), float(y.max())] == pytest.approx([7, 7]), "a replay changed the result"
    findings = kp.inspect(cupy.RawKernel(DAMP, "damp")).findings
    assert "Float64Arithmetic" in [finding.rule for finding in findings]


def example_as_written():
    (script := Path("readme.py")).write_text(next(blocks(ROOT / "README.md", "python")))
    names = runpy.run_path(str(script))
    check_example(names["p"], names["x"].size)


def known_bytes():
    """Far more than L2 holds, so that nearly all of it is read from DRAM, and written back."""
    gpu, values = Gpu(), 1 << 28
    memory, metrics = int(cu("cuMemAlloc", 4 * values)), ["dram__bytes_read.sum", BLOCKS]
    with kp.profile("cupti", metrics, metric_skip=1, metric_limit=1) as p:
        for _ in range(3):
            gpu.launch("increment", (values // 256, 1, 1), (256, 1, 1), argument=memory)
    measured, times = dict(p.records[1].metrics), [record.duration_ns for record in p.records]
    note(bytes=4 * values, measured=measured, times=times, warnings=p.warnings)
    assert measured[BLOCKS] == values // 256
    assert standin.LOADED or measured[metrics[0]] == pytest.approx(4 * values, rel=0.07)
    assert times[1] == pytest.approx(times[2], rel=0.15)


def beside_torch_profiler():
    def figures(tool):
        command = [sys.executable, "-P", ROOT / "benchmarks/gpu_runs.py", tool, "driver", "--quick"]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        found = json.loads([line for line in lines if line.startswith('{"plain"')][-1])
        note(**{tool: found | {"added per launch": found["profiled"] - found["plain"]}})
        return found["durations"]

    ours = figures("cupti")
    needs("torch")
    assert ours == pytest.approx(figures("torch"), rel=0.02, abs=200)


def driver_calls_during_a_launch():
    gpu = Gpu()
    with kp.profile("cupti", BLOCKS) as p:
        gpu.launch("tile", (5, 4, 3), (96, 2, 1), stream=gpu.stream())
    (record,) = p.records
    note(answered=not warned(p, "did not answer"), warnings=p.warnings)
    assert record.metrics[BLOCKS] == 60
    assert record.registers_per_thread in (None, gpu.attributes("tile", 192, 0)[0])


def replays_in_a_row_and_apart():
    gpu, began = Gpu(), time.monotonic()
    with kp.profile("cupti", BLOCKS, metric_kernels="nothing", metric_limit=None) as p:
        for count in range(1, 7):
            gpu.launch("nothing", (count, 1, 1))
            if count > 2:
                gpu.spin(100 * US)
    counted = [record.metrics.get(BLOCKS) for record in p.records if record.name == "nothing"]
    between = [record.duration_ns for record in p.records if record.name == "spin"]
    note(counted=counted, between=between, seconds=time.monotonic() - began, warnings=p.warnings)
    assert counted == [1, 2, 3, 4, 5, 6] and between == [lasting(100 * US)] * 4


def ids_of_graph_launches():
    gpu = Gpu()
    with gpu.capture(stream := gpu.stream()) as graph:
        gpu.spin(10 * US, stream), gpu.spin(20 * US, stream)
    for number in range(3):
        with kp.profile("cupti") as p:
            for name in "ab":
                with kp.region(name):
                    graph.launch(stream)
        regions = [record.region for record in p.records]
        note(**{f"profile {number}": [regions, p.warnings]})
        assert regions == list("aabb") or (regions == [None] * 4 and warned(p, "which call"))


def ids_across_subscriptions():
    """Few ids are always moved past the earlier ones, so those that go on come out doubled."""
    gpu, ids = Gpu(), []
    for _ in range(2):
        with kp.profile("cupti") as p:
            for _ in range(500):
                gpu.spin(US)
        ids.append([record.correlation for record in p.records])
    note(start_again=ids[1][0] < 1.5 * ids[0][-1], ends=[[it[0], it[-1]] for it in ids])
    assert len({*ids[0], *ids[1]} - {None}) == 1000 and p.complete


def copies_in_an_earlier_graph():
    gpu, memory, pinned = Gpu(), cu("cuMemAlloc", 8192), cu("cuMemAllocHost", 4096)
    with gpu.capture(stream := gpu.stream()) as graph:
        cu("cuMemcpyHtoDAsync", memory, pinned, 4096, stream)
        gpu.spin(10 * US, stream)
        if not standin.LOADED:
            cu("cuMemcpyDtoDAsync", int(memory) + 4096, memory, 4096, stream)
            cu("cuMemsetD8Async", memory, 0, 4096, stream)
    graph.launch(stream), gpu.synchronize()
    with kp.profile("cupti") as p:
        graph.launch(stream)
    kernels = [record.name for record in p.records]
    note(kernels=kernels, copies={it.kind: it.count for it in p.copies}, warnings=p.warnings)
    assert kernels == ["spin"]


def tracing_of_many_blocks():
    gpu, medians = Gpu(), {}
    for turn, toolkit in enumerate(("event", "cupti", "event", "auto")):
        results = [
            kp.bench(gpu.launch, ("nothing", (n, 1, 1), (64, 1, 1)), toolkit=toolkit, **QUICK)
            for n in (1, 1 << 12, 1 << 18)
        ]
        medians[toolkit] = results[-1].median_ns
        note(**{f"{turn} {toolkit}": [(it.timer, it.median_ns, it.warnings) for it in results]})
    assert medians["auto"] < 1.1 * min(medians.values())


def after_torch_profiler():
    torch = needs("torch")
    x = torch.zeros(1 << 20, device="cuda")
    for turn in range(2):
        with torch.profiler.profile() as theirs:
            x.add_(1), torch.cuda.synchronize()
        times = [e.device_time for e in theirs.events() if e.device_type.name == "CUDA"]
        with kp.profile() as p:
            x.add_(1)
        ours = [record.duration_ns for record in p.records]
        note(**{f"turn {turn}": [times, p.toolkit, ours, p.warnings]})
        assert times and 0 < times[0] < 1000
        assert p.toolkit == "event" or warned(p, "discarded") or 0 < ours[0] < MS


def a_stream_of_another_context():
    gpu = Gpu()
    if standin.LOADED:
        ctypes.CDLL(None).standin_cuCtxCreate(ctypes.byref(ctypes.c_void_p()), 0)
    else:
        cu("cuCtxCreate", None, 0, 0)
    stream = gpu.stream()
    gpu.make_current()
    kernel, arguments = gpu.kernel("spin"), ((20 * MS,), (ctypes.c_longlong,))
    for metrics in (None, BLOCKS):
        with kp.profile("cupti", metrics) as p:
            cu("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0)
        note(**{str(metrics): [[(r.duration_ns, r.replayed) for r in p.records], p.warnings]})
        assert p["spin"].total_ns == lasting(20 * MS)


def occupancy_of_clusters():
    gpu, found = Gpu(), []
    for metrics in (None, BLOCKS):
        with kp.profile("cupti", metrics) as p:
            gpu.launch_in_clusters("nothing", blocks=8000, threads=64, cluster=8)
        found.append(p.records[0].active_blocks_per_sm)
    note(traced=found[0], by_the_driver=found[1], warnings=p.warnings)
    assert found[0] == found[1]


def blind_spots():
    gpu, names = Gpu(), [f"reloaded_{number}" for number in range(4)]
    ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry {}() {{ ret; }}\n\0"
    with kp.profile("cupti") as p:
        for name in [*names, "cudaLaunchDevice_in_name_only"]:
            module = cu("cuModuleLoadData", ptx.format(name).encode())
            function = cu("cuModuleGetFunction", module, name.encode())
            cu("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
            gpu.synchronize(), cu("cuModuleUnload", module)
    is_fresh = [record.name for record in p.records[:4]] == names
    mps = cu("cuDeviceGetAttribute", driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MPS_ENABLED, 0)
    note(names_are_fresh=is_fresh, sees_device_launches=warned(p, "from the GPU"), mps=mps)
    assert is_fresh or warned(p, "the name of an old one")
    if not standin.LOADED:
        whole = cu("cuDeviceGetDevResource", 0, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
        green = cu("cuGreenCtxCreate", cu("cuDevResourceGenerateDesc", [whole], 1), 0, 1)
        cu("cuCtxSetCurrent", cu("cuCtxFromGreenCtx", green))
        stream = cu("cuGreenCtxStreamCreate", green, 1, 0)
        with kp.profile("cupti", BLOCKS) as p:
            cu("cuLaunchKernel", gpu.kernel("nothing"), 3, 1, 1, 1, 1, 1, 0, stream, 0, 0)
        note(green_context=[dict(p.records[0].metrics), p.warnings])
        assert p.records[0].metrics.get(BLOCKS) == 3 or warned(p, "green context")


if __name__ == "__main__":
    Path("recordings").mkdir(exist_ok=True)
    globals()[sys.argv[1]]()
