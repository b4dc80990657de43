"""Every call that the product makes of the driver, CUPTI and NVML, failing in turn.

The calls are those that the stand-in sees it make, so a new one is covered by itself.
"""

import re
import sys

import numpy as np
import pytest
import support.gpu
from support import US, python, standin
from support.gpu import Gpu, cu
from support.native import CORE

import kernelprof as kp

BLOCKS = "sm__ctas_launched.sum"
HELD = (
    "events",
    "streams",
    "allocations",
    "retains",
    "subscribers",
    "buffers",
    "range profilers",
    "samplers",
    "patchers",
)

#: What stays behind if the call that gives it back, or that says it may be, fails.
LEFT_BY = {
    "cuEventDestroy_v2": "events",
    "cuCtxGetId": "events",
    "cuStreamDestroy_v2": "streams",
    "cuDevicePrimaryCtxRelease_v2": "retains",
    "cuMemFree_v2": "allocations",
    "cuMemFreeHost": "allocations",
}
#: Their failure changes no result, so nothing is said of it.
UNSAID = {
    *("cuEventDestroy_v2", "cuStreamDestroy_v2", "cuMemFree_v2", "cuMemFreeHost"),
    *("cuModuleUnload", "nvmlShutdown", "cuptiProfilerHostDeinitialize"),
    *("cuptiActivityEnableDriverApi", "cuptiActivityEnableRuntimeApi"),
    *("cuptiRangeProfilerPopRange", "cuCtxPopCurrent_v2"),
}
#: They are called once another has failed, and have a test of their own.
NAMING = {"cuGetErrorName", "cuptiGetResultString"}
#: They are called only for clusters and for another tool's clock, and have tests of their own.
RARE = {"cuOccupancyMaxActiveClusters", "cuptiActivityRegisterTimestampCallback"}


class Program:
    """It uses two GPUs, and checks that all that it does comes out as it would unprofiled."""

    def __init__(self):
        self.gpus = Gpu(1), Gpu(0)
        self.stream = self.gpus[1].stream()
        self.memory = cu("cuMemAlloc", 64)
        self.kernel = cu(
            "cuLibraryGetKernel", cu("cuLibraryLoadData", b"", [], [], 0, [], [], 0), b"nothing"
        )

    def run(self, profiler=None):
        sent, received = np.arange(64, dtype=np.uint8), np.zeros(64, np.uint8)
        for gpu, times in zip(self.gpus, ([10], [20, 30]), strict=True):
            with standin.as_the_program():
                gpu.make_current()
            for us in times:
                handle = profiler and profiler.trace("spin", self.kernel, 1, 1)
                with standin.as_the_program():
                    gpu.spin(us * US)
                if profiler:
                    profiler.stop(handle)
        with standin.as_the_program():
            cu("cuMemcpyHtoD", self.memory, sent, 64)
            cu("cuMemcpyDtoH", received, self.memory, 64)
        assert (sent == received).all()


# Each returns what it measured, and its warnings. Only starting may raise.


def tracing(program):
    p = kp.profile("cupti", BLOCKS, metric_limit=2, memory=True, callers=True).start()
    try:
        program.run()
        p.stop()
        measured = [(r.device, r.duration_ns, r.metrics.get(BLOCKS)) for r in p.records]
    except kp.KernelprofError as error:
        raise AssertionError(error) from error
    for device, ns, blocks in measured:
        assert (device, ns) in {(1, 10 * US), (0, 20 * US), (0, 30 * US)} or ns is None
        assert blocks in (1, None)
    assert len(measured) == 3 or not p.complete
    return (measured, len(p.copies), p.devices), p.warnings


def lines(program):
    p = kp.profile("cupti", lines=True).start()
    try:
        with standin.as_the_program():
            (gpu := program.gpus[1]).make_current()
            cu("cuModuleLoadData", support.gpu.compile_kernels("sm_90"))
            for _ in range(6):
                gpu.spin(10 * US)
        p.stop()
        durations = [r.duration_ns for r in p.records]
        counts = p.sql("SELECT sum(samples), sum(executions) FROM instructions").to_pylist()
    except kp.KernelprofError as error:
        raise AssertionError(error) from error
    assert set(durations) <= {10 * US, None}
    assert len(durations) == 6 or p.warnings
    return (durations, counts), p.warnings


def graphs(program):
    p = kp.profile("cupti", callers=True).start()
    try:
        with standin.as_the_program():
            (gpu := program.gpus[1]).make_current()
            with gpu.capture(program.stream) as graph:
                gpu.spin(10 * US, program.stream)
            graph.launch(program.stream)
        p.stop()
        rows = [(row.gpu_ns, row.replay_ns) for row in p.by("line")]
    except kp.KernelprofError as error:
        raise AssertionError(error) from error
    return rows, p.warnings


def events(program):
    with kp.KernelProfiler("event") as profiler:
        try:
            program.run(profiler)
        except kp.KernelprofError as error:
            raise AssertionError(error) from error
    times = [record.kernel_time for record in profiler.get_traced_records()]
    assert all(ms is None or ms > us / 1001 for ms, us in zip(times, (10, 20, 30), strict=True))
    return [ms is None for ms in times], profiler.warnings


def benchmark(toolkit, program):
    def call():
        with standin.as_the_program():
            program.gpus[1].spin(50 * US)

    result = kp.bench(call, toolkit=toolkit, max_seconds=0.002)
    assert result.median_ns == pytest.approx(50 * US, rel=0.01)
    return (result.timer, result.clock_mhz), result.warnings


def detaching(program):
    with standin.as_the_program(), kp.profile("cupti"):
        pass
    kp.detach()
    return standin.count("attachments"), []


WORKLOADS = {
    "tracing": tracing,
    "lines": lines,
    "graphs": graphs,
    "events": events,
    "detaching": detaching,
    "bench with cupti": lambda program: benchmark("cupti", program),
    "bench with events": lambda program: benchmark("event", program),
}


def outcome(workload, program, function="", nth=0):
    standin.fail(function, nth)
    try:
        measured, warnings = workload(program)
    except kp.ToolkitError as error:
        measured, warnings = None, [str(error)]
    made = standin.product_calls()
    standin.fail("")
    return measured, " ".join(warnings), made


def names(function, said):
    """NVML's binding gives an error's name, but not the call's."""
    if function == "cuDriverGetVersion":  # without it, the driver counts as absent
        return True
    return ("NVML" if function.startswith("nvml") else function.removesuffix("_v2")) in said


@pytest.fixture(scope="module")
def program(gpu):
    return Program()


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_call_fails_in_turn(program, name):
    workload, is_slow = WORKLOADS[name], name.startswith("bench")
    standin.may_leak.add("events")  # checked more finely here
    outcome(workload, program)
    expected, _, calls = outcome(workload, program)
    assert expected is not None
    for function, count in calls.items():
        is_tracings = name == "lines" and not re.search("Sampling|Sass|Crc|Synchronize", function)
        is_tracings |= name == "graphs" and "Graph" not in function
        if is_tracings or (is_slow and function.startswith("cupti")):
            continue
        before = {kind: standin.count(kind) for kind in HELD if kind != LEFT_BY.get(function)}
        for nth in {0} if is_slow else {0, 1, min(2, count), count}:
            case = f"{function}, call {nth or 'every'}"
            measured, said, _ = outcome(workload, program, function, nth)
            assert names(function, said) or measured == expected, f"{case}: {said}"
            if not (nth or function in UNSAID or name == "detaching"):
                assert names(function, said), f"{case} went unsaid"
            program.gpus[1].make_current()
            assert outcome(workload, program)[0] == expected, f"the profile after {case}"
        assert {kind: standin.count(kind) for kind in before} == before, function


def test_calls_made_only_once_in_a_process_fail_too_and_none_is_left_out(program):
    """Each fails in a child of its own, forked before anything was loaded."""
    outcome(tracing, program)
    failed = {
        call
        for workload in (tracing, lines, graphs, events, detaching)
        for call in outcome(workload, program)[2]
    }
    result = python(__file__, *sorted(failed))
    assert result.returncode == 0, result.stderr
    failed.update(result.stdout.split())

    bound = "".join((CORE / "cuda" / file).read_text() for file in ("driver.h", "cupti_api.h"))
    unused = set(re.findall(r"KP_BIND\((\w+)\)", bound)) - {f.removesuffix("_v2") for f in failed}
    assert unused <= NAMING | RARE


@pytest.mark.parametrize(
    ("naming", "failing"),
    [("cuGetErrorName", "cuCtxSynchronize"), ("cuptiGetResultString", "cuptiUnsubscribe")],
)
def test_an_error_that_cannot_be_named_has_its_number(program, naming, failing):
    standin.set_option(naming)
    assert (
        f"{failing} failed with an unknown error (999)" in outcome(tracing, program, failing, 1)[1]
    )


def first_profile(function):
    """Returns the calls that it makes."""
    program = Program()
    _, said, calls = outcome(tracing, program, function)
    if function:
        assert names(function, said), f"{function}: {said}"
        assert outcome(tracing, program)[0][0] == [
            (1, 10 * US, 1),
            (0, 20 * US, 1),
            (0, 30 * US, None),
        ]
    return calls


if __name__ == "__main__":
    import multiprocessing

    import kernelprof.capture.counter_setup
    import kernelprof.formats.spool.reader

    support.gpu.compile_kernels = lambda architecture: b"any image loads"
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        once = sorted(set(pool.apply(first_profile, [""])) - {*sys.argv[1:], *NAMING})
        pool.map(first_profile, once, chunksize=1)
    print(*once)
