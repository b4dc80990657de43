"""`check` and `tune` on kernels that take a known time, and arrays on the GPU."""

import itertools
import json
import time

import numpy as np
import pytest
from support import MS, US, command, python
from support.gpu import OnGpu, cu, lasting

import kernelprof as kp

QUICK = {"max_seconds": 0.1}


def make_inputs():
    values = itertools.count(1)
    return lambda: (OnGpu(4096, next(values) % 200), OnGpu(4096, 255))


def copying(before, count=4096):
    def call(source, out):
        out.fill(int(source.first()), count)
        before()

    return call


@pytest.fixture
def reference(gpu):
    return copying(lambda: gpu.spin(2 * MS))


def test_the_ratio_is_of_gpu_time(gpu, reference):
    result = kp.check(copying(lambda: gpu.spin(MS // 2)), reference, make_inputs(), **QUICK)
    assert (result.verdict, result.clock) == ("faster", "gpu")
    assert result.ratio == pytest.approx(0.25, abs=0.02)


def test_one_byte_unwritten(reference):
    [problem] = kp.check(copying(tuple, 4095), reference, make_inputs()).problems
    assert (problem.where, problem.count) == ("out[4095]", 1)


def test_work_on_another_stream_is_timed_if_joined_and_named_if_not(gpu, reference):
    stream = gpu.stream()

    def joined():
        gpu.spin(4 * MS, stream)
        cu("cuStreamSynchronize", stream)

    result = kp.check(copying(joined), reference, make_inputs(), **QUICK)
    assert (result.verdict, result.ratio) == ("slower", pytest.approx(2, abs=0.3))
    left = kp.check(copying(lambda: gpu.spin(30 * MS, stream)), reference, make_inputs())
    assert left.problems[0].code == "left-running"


def test_work_that_moves_to_the_host_is_timed(gpu, reference):
    candidate = copying(lambda: (time.sleep(0.01), gpu.spin(US)))
    result = kp.check(candidate, reference, make_inputs(), **QUICK)
    assert (result.verdict, result.clock) == ("slower", "elapsed")


FAULTY = """
    from support.gpu import Gpu

    gpu = Gpu()
    def inputs(): return ()
    def reference(): gpu.spin(1000); return 1
    def candidate(): gpu.launch("fault"); return 1
"""


def test_a_fault_on_the_gpu_is_the_candidates(script):
    result = command("check", script(FAULTY), "--format=json")
    [problem] = json.loads(result.stdout)["problems"]
    assert result.returncode == 1 and "ILLEGAL_ADDRESS" in problem["message"]


def test_tune_races_by_gpu_time(gpu, toolkit):
    def make(us, threads):
        # The fastest kernel is the slowest to launch.
        return lambda: (
            time.sleep(0.001 * (us == 200)),
            gpu.launch("spin", block=(threads, 1, 1), argument=us * US),
        )

    found = kp.tune(make, {"us": [900, 200, 260], "threads": [32, 2048]}, toolkit=toolkit)
    assert (found.best, found.ties) == ({"us": 200, "threads": 32}, [])
    assert found.candidates[0].median_ns == lasting(200 * US, toolkit)
    assert [params["threads"] for params, _ in found.rejected] == [2048] * 3


def test_a_launch_that_cannot_fit_is_never_made(gpu):
    from numba import cuda

    # All hundred values are alive at the barrier, each in a register.
    names = ", ".join(f"v{i}" for i in range(100))
    loads = ", ".join(f"x[{i}]" for i in range(100))
    body = f"{names} = {loads}; cuda.syncthreads(); {loads} = {names.partition(', ')[2]}, v0"
    exec(f"def hungry(x): {body}", scope := {"cuda": cuda})
    hungry = cuda.jit(scope["hungry"])
    x = cuda.to_device(np.ones(100, "f4"))
    params = {"threads": [128, 1024, 2048], "shared": [0, 1 << 20]}
    found = kp.tune(lambda threads, shared: lambda: hungry[200, threads, 0, shared](x), params)
    reasons = {tuple(point.values()): reason for point, reason in found.rejected}
    assert found.best == {"threads": 128, "shared": 0}
    assert "registers do not fit" in reasons[1024, 0] and "at most 1,024" in reasons[2048, 0]
    assert "shared memory do not fit" in reasons[128, 1 << 20]


def test_a_fault_ends_the_search_with_the_best_so_far(script):
    source = """
        import kernelprof as kp
        from support.gpu import Gpu

        gpu = Gpu()
        make = lambda ns: lambda: gpu.spin(ns) if ns else gpu.launch("fault")
        found = kp.tune(make, {"ns": [200_000_000, 1000, 0, 5]})
        print(found.best, [it.standing for it in found.candidates], *found.warnings)
    """
    output = python(script(source)).stdout
    assert "{'ns': 1000} ['best', 'slower', 'rejected', 'untried']" in output
    assert "left the GPU unusable" in output
