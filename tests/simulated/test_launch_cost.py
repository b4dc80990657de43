"""Launches pay for callbacks and API records only while something needs them.

Each check has a process of its own, as one decorated cuda.core kernel needs callbacks for good.
"""

import concurrent.futures
import ctypes
import sys
import time

import pytest
from cuda.bindings import driver
from support import MS, US, python, standin, warned
from support.gpu import Gpu, cu

import kernelprof as kp


def launch_until_unwatched(gpu):
    """Returns the number of launches. The callbacks go off from another thread."""
    for launches in range(1, 5000):
        before = standin.count("callbacks")
        gpu.spin(US)
        if standin.count("callbacks") == before:
            return launches
        time.sleep(0.0001)
    raise AssertionError("the callbacks stayed on")


def check_launches_pay_for_callbacks_only_while_something_needs_them(gpu):
    foreign_stream = Gpu(1).stream()
    gpu.make_current()
    with kp.profile("cupti") as p:
        plain = launch_until_unwatched(gpu)
        with kp.region("inside"):
            for _ in range(500):
                gpu.spin(US)
        plain += launch_until_unwatched(gpu)
        gpu.spin(50 * MS, foreign_stream, name="spin_other")
    assert [r.region for r in p.records].count("inside") == 500
    assert (p["spin"].count, p["spin_other"].total_ns) == (plain + 500, 50 * MS)
    assert (p.complete, p.warnings) == (True, [])


def check_an_open_region_keeps_them_on_for_its_thread(gpu):
    def elsewhere():
        gpu.make_current()
        for _ in range(300):
            gpu.spin(US), time.sleep(0.0001)

    with kp.profile("cupti") as p, kp.region("mine"):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(elsewhere).result()
        gpu.spin(US, name="spin_other")
    assert p.records[-1].region == "mine"


def check_a_rival_is_noticed_while_they_are_off(gpu):
    with kp.profile("cupti") as p:
        launch_until_unwatched(gpu)
        assert p.complete
        ctypes.CDLL(None).standin_rival_traces()
        gpu.spin(US)
    assert not p.complete and warned(p, "took over CUPTI's records")


def check_a_kernel_profiler_records_no_call_that_it_cannot_use(gpu):
    with kp.KernelProfiler("cupti") as profiler:
        before = standin.count("call records")
        cu("cuStreamSynchronize", driver.CUstream(0)), cu("cuMemFree", cu("cuMemAlloc", 8))
        gpu.spin(US)
        assert standin.count("call records") - before == 1
    assert len(profiler.get_traced_records()) == 1


@pytest.mark.parametrize("check", [name for name in dir() if name.startswith("check_")])
def test_cost(check):
    result = python(__file__, check)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]](Gpu())
    assert standin.reset() == ""
