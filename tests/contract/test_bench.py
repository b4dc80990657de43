"""Benchmarks of kernels that take a known time."""

import ctypes
import time

import numpy as np
import pytest
from support import MS, US, command, standin, warned
from support.gpu import SOURCE, OnGpu, cu, lasting

import kernelprof as kp

QUICK = {"max_seconds": 0.4}


def test_gpu_time_leaves_out_launching_setup_and_the_cache(gpu, toolkit):
    def launch():
        time.sleep(0.0005)
        gpu.spin(200 * US)

    result = kp.bench(
        launch, setup=lambda: gpu.spin(MS, name="spin_other"), toolkit=toolkit, **QUICK
    )
    assert (result.timer, result.cache) == (toolkit, "cold")
    assert result.median_ns == lasting(200 * US, toolkit)
    assert result.ci_ns[0] <= result.median_ns <= result.ci_ns[1]
    assert result.host_ns > 500 * US
    assert [kernel.name for kernel in result.kernels] == ["spin"] * (toolkit == "cupti")


def test_it_stops_once_steady_and_splits_a_call_by_kernel(gpu):
    def step():
        gpu.spin(300 * US)
        for _ in range(2):
            gpu.spin(100 * US, name="spin_other")

    began = time.monotonic()
    result = kp.bench(step, cache="warm", max_seconds=60)
    assert result.converged and time.monotonic() - began < 20
    assert result.median_ns == pytest.approx(500 * US, rel=0.03)
    assert result.kernels["spin_other"].count == 2 * len(result.samples_ns)
    assert "a call in 2 x spin_other" in repr(result)


def test_work_on_other_streams_and_threads_counts_once(gpu):
    from concurrent.futures import ThreadPoolExecutor

    streams = gpu.stream(), gpu.stream()

    def both():
        gpu.spin(20 * MS, streams[0])
        pool.submit(gpu.spin, 30 * MS, streams[1]).result()

    with ThreadPoolExecutor(1, initializer=gpu.make_current) as pool:
        assert 30 * MS <= kp.bench(both, **QUICK).median_ns < 50 * MS


def test_rates_against_the_peak(gpu):
    result = kp.bench(kp.kernel(gpu.spin, bytes=lambda ns: 100 * ns), (MS,), flops=10**9, **QUICK)
    assert result.bytes_per_second == pytest.approx(100e9, rel=0.02)
    assert result.flops_per_second == pytest.approx(1e12, rel=0.02)
    if "H100" in gpu.name and result.recording.devices[0].multiprocessors == 132:
        # The data sheet of the H100 SXM: 3.35 TB/s and 67 TFLOP/s.
        assert result.bandwidth_share == pytest.approx(0.1 / 3.35, rel=0.03)
        assert result.flops_share == pytest.approx(1 / 67, rel=0.03)
    assert "above the DRAM's peak" in kp.bench(gpu.spin, (MS,), bytes=1e12, **QUICK).warnings[-1]


def test_a_cpu_function_beside_a_gpu_gets_host_time(gpu, toolkit, monkeypatch):
    if toolkit == "event":
        monkeypatch.setattr("kernelprof.capture.options.TOOLKITS", ("event", "host"))
    result = kp.bench(time.sleep, (0.001,), **QUICK)
    assert (result.timer, result.cache, result.median_ns >= MS) == ("host", None, True)


def test_events_say_so_if_the_call_waits(gpu):
    result = kp.bench(lambda: (gpu.spin(MS), gpu.synchronize()), toolkit="event", max_seconds=0.3)
    assert result.median_ns < 100 * MS
    assert "waits for the GPU" in result.warnings[0]


def test_a_numba_kernel_is_timed_without_its_compilation(gpu):
    from numba import cuda

    @cuda.jit
    def fill(x):
        x[cuda.grid(1)] = 1

    result = kp.bench(fill[256, 256], (cuda.device_array(65536, np.float32),), **QUICK)
    assert (result.name, result.samples_ns.max() < MS) == ("fill", True)


def test_a_cuda_core_kernel_is_named_by_its_handle(gpu):
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    options = ProgramOptions(arch="sm_{}{}".format(*gpu.compute_capability))
    first, twin = (
        Program(SOURCE, "c++", options).compile("cubin").get_kernel("spin") for _ in "ab"
    )
    assert kp.kernel(first, name="wait", bytes=8) is first

    def call(kernel):
        launch(device.default_stream, LaunchConfig(grid=1, block=1), kernel, ctypes.c_int64(MS))

    with kp.profile("cupti") as p:
        call(first), call(twin)
    assert [(r.name, r.bytes) for r in p.records] == [("wait", 8), ("spin", None)]
    assert kp.bench(call, (first,), **QUICK).kernels[0].name == "wait"


def test_inputs_on_the_gpu_are_restored_if_the_time_depends_on_them(gpu):
    def consume(pending):
        gpu.spin(MS if pending.first() else 100 * US)
        pending.fill(0)

    result = kp.bench(consume, (OnGpu(4096, 1),), **QUICK)
    assert result.kernels["spin"].median_ns == lasting(MS) and warned(result, "were restored")


def test_a_sweep_poisons_a_shared_buffer_on_the_gpu(gpu):
    out = OnGpu(4096, 5)
    makers = {"all": lambda: lambda: out.fill(5), "half": lambda: lambda: out.fill(5, 2048)}
    with pytest.raises(kp.MismatchError, match="leaves 2,048 "):
        kp.sweep(makers, check=True)


def test_a_failing_call_raises_and_leaves_nothing_behind(gpu, toolkit):
    calls, before = iter(range(6)), standin.LOADED and standin.count("allocations")
    with pytest.raises(StopIteration):
        kp.bench(lambda: gpu.spin(10 * US + next(calls)), toolkit=toolkit)
    assert before == (standin.LOADED and standin.count("allocations"))
    cu("cuCtxSynchronize")


def test_change_measure_compare(gpu, tmp_path):
    def step(ns, threads):
        gpu.spin(ns)
        gpu.launch("tile", (8, 1, 1), (threads, 1, 1))

    for name, arguments in (("a", (500 * US, 256)), ("b", (600 * US, 32))):
        kp.bench(step, arguments, **QUICK).save(tmp_path / name)
    (change,) = kp.compare(tmp_path / "a", tmp_path / "b")
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(1.2, abs=0.01))
    assert change.causes[0].startswith("spin: 50")
    assert any(cause.startswith("tile: block 256 → 32, so occupancy") for cause in change.causes)
    for order, status in (("ab", 1), ("ba", 0)):
        assert command("diff", *order, "--fail-above", "5%", cwd=tmp_path).returncode == status
    warm = kp.bench(step, (500 * US, 256), cache="warm", **QUICK)
    assert kp.compare(tmp_path / "a", warm).gate(0.05).status == 2


def test_a_sweep_on_the_gpu(gpu):
    def slow(ns):
        return lambda: gpu.spin(2 * ns)

    found = kp.sweep(
        {"fast": lambda ns: lambda: gpu.spin(ns), "slow": slow}, {"ns": [MS // 4, MS]}, **QUICK
    )
    assert [row.benchmark.median_ns for row in found] == [
        lasting(int(n * MS)) for n in (0.25, 0.5, 1, 2)
    ]
