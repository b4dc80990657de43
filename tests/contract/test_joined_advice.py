"""Advice on a live profile has the findings in its decorated kernels' code."""

from dataclasses import replace

import numpy as np
import pytest
from numba import cuda
from support.recordings import profile_of

import kernelprof as kp
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.counters import CounterTable

pytestmark = pytest.mark.filterwarnings("ignore::numba.cuda.core.errors.NumbaPerformanceWarning")


def kernels():
    @kp.kernel
    @cuda.jit
    def rare(x):
        x[0] *= 0.3

    @kp.kernel(name="often")
    @cuda.jit
    def frequent(x):
        x[0] *= 0.7

    return rare, frequent


def in_code(advice):
    return [(f.kernel, f.file, f.source.strip()) for f in advice if f.scope == "code"]


def test_findings_are_ranked_by_time_and_saved(toolkit, tmp_path):
    rare, often = kernels()
    single, double = (cuda.to_device(np.ones(1, kind)) for kind in (np.float32, np.float64))
    often[1, 32](double)  # a specialisation that the profile does not see
    rare[1, 32](single), often[1, 32](single)
    with kp.profile(toolkit) as p:
        rare[1, 32](single)
        for _ in range(1000):
            often[1, 32](single)
    advice = p.advice(timeline=False)
    expected = [("often", __file__, "x[0] *= 0.7"), ("rare", __file__, "x[0] *= 0.3")]
    assert in_code(advice) == expected, advice.notes
    assert "x[0] *= 0.7  " in repr(advice) and "3 fp64" in repr(advice)
    p.save(tmp_path / "p.kprof")
    assert in_code(kp.load(tmp_path / "p.kprof").advice()) == expected


def test_a_busy_fp64_pipe_points_at_its_lines():
    rare, _ = kernels()
    with kp.profile(metrics=["gpu__time_duration.sum"]) as p:
        rare[1, 32](cuda.to_device(np.ones(1, np.float32)))
    loads = {f"sm__pipe_fp64_cycles_active{OF_ACTIVE}": 90.0}
    loads[f"sm__pipe_fma_cycles_active{OF_ACTIVE}"] = 1.0
    busy = CounterTable.from_cells(
        list(loads), np.zeros(2, int), np.arange(2), np.array([*loads.values()])
    )
    (found,) = profile_of(replace(p._inspected().recording(), counters=busy)).advice(
        rule="HighPipeUtilization"
    )
    assert (found.file, found.source.strip()) == (__file__, "x[0] *= 0.3")
    assert f"fp64 instructions are at test_joined_advice.py:{found.line}." in found.message


def test_it_is_the_code_that_ran_though_its_globals_have_changed():
    scope = {"cuda": cuda, "float32": np.float32, "TILE": 32, "FACTOR": np.float32(0.3)}
    body = "tile = cuda.shared.array(TILE, float32); tile[cuda.grid(1)] = x[0] * FACTOR"
    exec(f"def tiled(x): {body}; x[0] = tile[1]", scope)
    kernel = kp.kernel(cuda.jit(scope["tiled"]))
    with kp.profile() as p:
        kernel[1, 32](cuda.to_device(np.ones(1, np.float32)))
    scope |= {"TILE": 4096, "FACTOR": 0.3}
    advice = p.advice()
    assert (in_code(advice), advice.compiled["tiled"].shared_bytes) == ([], 4 * 32)


def test_a_kernel_that_cannot_be_inspected_costs_only_a_note(monkeypatch, tmp_path):
    monkeypatch.setattr("kernelprof.compiled.listing.find_nvidia_binary_utility", lambda name: None)
    with kp.profile() as p:
        kp.kernel(cuda.jit(lambda: None), name="empty")[1, 32]()
    assert any("the code of empty: nvdisasm was not found" in note for note in p.advice().notes)
    p.save(tmp_path / "p.kprof")
    assert kp.load(tmp_path / "p.kprof")["empty"].count == 1


def test_without_counters_the_real_arguments_and_shapes_find_the_fault(gpu):
    def copy(a, b):
        i = cuda.grid(1)
        b[i] = a[i]

    small, large = (kp.kernel(cuda.jit(copy), name=name) for name in ("small", "large"))
    column = cuda.device_array((1 << 17, 64), "float32")[:, 0]
    out = cuda.device_array(1 << 17, "float32")
    with kp.profile() as p:
        small[256, 256](column, out)
        large[1, 32](column, out)
        for _ in range(9):
            large[512, 256](column, out)
    found = p.advice(rule="StridedAccess", timeline=False)
    assert [(it.kernel, it.source.strip()) for it in found] == [
        (name, "b[i] = a[i]") for name in ("large", "small")
    ]
    # Each of 2^17 threads takes a sector of 32 bytes, for 4.
    assert "256 bytes apart in `a`" in found[0].message
    assert "asks for 4.19 MB here, where 524 kB would do" in found[0].message
    assert found.diagnoses[0].change == "coalesce"
