"""What only the stand-in can show of a benchmark's conditions."""

import sys
import types
from itertools import pairwise

import numpy as np
import pytest
from support import MS, US, standin, warned

import kernelprof as kp


@pytest.mark.parametrize(("cache", "evictions"), [("cold", 1), ("warm", 0)])
def test_the_cache_is_emptied_before_each_call(gpu, cache, evictions, toolkit):
    counts = []

    def call():
        counts.append(standin.count("cuMemsetD8_v2"))
        gpu.spin(100 * US)

    result = kp.bench(call, cache=cache, toolkit=toolkit, max_seconds=0.2)
    assert {b - a for a, b in pairwise(counts[1:])} == {evictions}
    assert len(result.recording.copies) == 0


@pytest.mark.parametrize(
    ("option", "value", "warning"),
    [
        ("throttle_reasons", 0x24, "throttled by its power cap and its temperature"),
        ("clock_swing", 300, "between 1680 and 1980 MHz"),
        ("other_processes", 2, "Other processes were using the GPU (2)"),
        ("nvmlInitWithFlags", 9, "were not watched for"),
        ("nvmlDeviceGetClockInfo", 3, "Changes of the clock were not watched for"),
    ],
)
def test_disturbances_are_warned_of_and_lose_no_sample(gpu, option, value, warning):
    standin.set_option(option, value)
    result = kp.bench(gpu.spin, (MS,), max_seconds=0.4)
    assert warned(result, warning)
    assert result.median_ns == MS


def test_the_eviction_is_as_large_as_the_cache(gpu):
    def call():
        sizes.append(standin.count("bytes set"))
        gpu.spin(US)

    sizes = []
    result = kp.bench(call, max_seconds=0.05)
    assert (sizes[-1] - sizes[-2], result.cache) == (50 << 20, "cold")  # the L2 of an H100


def test_the_limit_on_samples_is_not_taken_for_the_time_being_up(gpu, monkeypatch):
    for module in ("analysis.sample_figures", "benchmarking.sampling"):
        monkeypatch.setattr(f"kernelprof.{module}.MOST_SAMPLES", 1000)
    times = iter(range(US, 100 * US))
    result = kp.bench(lambda: gpu.spin(next(times)), cache="warm", max_seconds=60, precision=1e-9)
    assert warned(result, "The limit on samples was reached") and "time was up" not in repr(result)
    # However often they were read meanwhile, each is there once.
    assert set(np.diff(result.samples_ns)) == {1}
    assert len(result.recording.launches) == len(result.samples_ns) == 1000


def test_an_idle_gpu_is_not_throttled(gpu):
    standin.set_option("throttle_reasons", 1)
    result = kp.bench(gpu.spin, (MS,), cache="warm")
    assert (result.warnings, result.clock_mhz) == ([], 1980)


def test_events_stand_in_when_cupti_is_taken(gpu):
    standin.set_option("cuptiSubscribe", 39)
    result = kp.bench(gpu.spin, (MS,), max_seconds=0.2)
    assert (result.timer, warned(result, "another tool holds CUPTI")) == ("event", True)


def test_a_triton_kernel(gpu, toolkit, monkeypatch):
    """Triton launches only through PyTorch's driver, so this has its classes' shape alone."""

    class KernelInterface:
        def __init__(self, fn):
            self.fn = fn

        def __getitem__(self, grid):
            return lambda ns, BLOCK: gpu.spin(ns)

    module = types.SimpleNamespace(KernelInterface=KernelInterface)
    monkeypatch.setitem(sys.modules, "triton.runtime.jit", module)

    def softmax():
        pass

    tuned = kp.kernel(KernelInterface(KernelInterface(softmax)), bytes=lambda ns, BLOCK: BLOCK)
    with kp.profile(toolkit) as p:
        gpu.keep_busy()
        tuned[(4,)](MS, BLOCK=64)
    found = p["softmax"]
    assert (found.median_ns, found.bytes, found.source[0]) == (
        pytest.approx(MS, rel=0.01),
        64,
        __file__,
    )
    assert p.advice(kernel="softmax").diagnoses[0].language == "triton"
