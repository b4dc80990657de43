"""KernelProfiler, driven as a runtime of one's own would."""

import time

import pytest
from support import MS, US
from support.gpu import lasting

import kernelprof as kp


def traced_spin(profiler, gpu, name, ns, stream=0):
    handle = profiler.trace(name, gpu.function("spin"), 1, 1, stream=stream)
    gpu.spin(ns, stream)
    profiler.stop(handle)


def test_statistics_are_in_milliseconds_and_never_counted_twice(gpu, toolkit):
    stream = gpu.stream()
    with kp.KernelProfiler(toolkit) as profiler:
        gpu.keep_busy(stream)
        for name, ms in (("add", 1), ("add_bias", 7), ("add", 3)):
            traced_spin(profiler, gpu, name, ms * MS, stream)
        assert gpu.is_busy(stream)
        for _ in range(2):
            result = profiler.query("add")
            assert result.counter == 2
            times = (result.min, result.avg, result.max, result.total)
            assert times == pytest.approx((1, 2, 3, 4), rel=0.02)
        names = [result.name for result in profiler.statistics_on_traced_records()]
        assert names[-2:] == ["add_bias", "add"]
        assert profiler.get_device_name() == gpu.name
        with pytest.raises(KeyError, match="add_bias"):
            profiler.query("add_b")


def test_records_have_attributes_and_a_timeline(gpu, toolkit):
    with kp.KernelProfiler(toolkit) as profiler:
        for _ in range(2):
            handle = profiler.trace("tiled", gpu.function("tile"), (5, 4), (96, 2), 20_000)
            gpu.launch("tile", (5, 4, 1), (96, 2, 1), 20_000)
            profiler.stop(handle)
            profiler.sync()
            time.sleep(0.05)
    first, second = profiler.get_traced_records()
    assert (first.name, first.symbol, first.grid_size, first.block_size) == (
        "tiled",
        "tile",
        20,
        192,
    )
    assert gpu.attributes("tile", 192, 20_000) == (
        first.register_per_thread,
        first.shared_mem_per_block,
        first.active_blocks_per_multiprocessor,
    )
    assert second.base_time - first.base_time > 49


def test_attributes_can_be_added_to_a_handle(gpu, toolkit):
    with kp.KernelProfiler(toolkit) as profiler:
        handle = profiler.start_with_handle("late")
        attributes = profiler.record_kernel_attributes(gpu.function("tile"), 3, 64, 100)
        gpu.launch("tile", (3, 1, 1), (64, 1, 1), 100)
        profiler.stop(handle)
        with pytest.raises(kp.KernelprofError, match="not open"):
            profiler.stop(handle)
    (record,) = profiler.get_traced_records()
    assert attributes.shared_mem_per_block == record.shared_mem_per_block == 4196


def test_update_does_not_wait_and_clear_forgets(gpu, toolkit):
    with kp.KernelProfiler(toolkit) as profiler:
        traced_spin(profiler, gpu, "long", 500 * MS)
        profiler.update()
        assert profiler.get_traced_records() == []
        profiler.clear()
        traced_spin(profiler, gpu, "short", US)
    assert [record.name for record in profiler.get_traced_records()] == ["short"]


def test_switching_toolkits_keeps_the_records(gpu):
    with kp.KernelProfiler("event") as profiler:
        assert not profiler.reinit_with_metrics(["sm__ctas_launched.sum"])
        traced_spin(profiler, gpu, "by events", US)
        with pytest.raises(kp.KernelprofError, match="unknown toolkit"):
            profiler.set_profiler_toolkit("cuptii")
        assert profiler.set_profiler_toolkit("cupti")
        assert profiler.reinit_with_metrics(["sm__ctas_launched.sum"])
        traced_spin(profiler, gpu, "by counters", MS)
        assert profiler.reinit_with_metrics([])
        traced_spin(profiler, gpu, "by tracing", 2 * MS)
    records = profiler.get_traced_records()
    assert [(record.name, record.replayed) for record in records] == [
        ("by events", False),
        ("by counters", True),
        ("by tracing", False),
    ]
    assert records[1].metrics["sm__ctas_launched.sum"] == 1
    assert [r.kernel_time * MS for r in records[1:]] == [lasting(MS), lasting(2 * MS)]
