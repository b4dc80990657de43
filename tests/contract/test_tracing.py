"""The cupti toolkit, on launches that nothing has decorated."""

import os
import threading
import time

import numpy as np
import pytest
from cuda.bindings import driver
from support import MS, US
from support.gpu import cu, lasting

import kernelprof as kp


def test_auto_chooses_cupti_and_names_the_device(gpu):
    with kp.profile() as p:
        gpu.spin(10 * US)
    assert (p.toolkit, p.warnings, p.dropped_records) == ("cupti", [], 0)
    assert (p.devices[0].name, p.devices[0].compute_capability) == (
        gpu.name,
        gpu.compute_capability,
    )
    assert p["spin"].median_ns == lasting(10 * US)
    assert p["spin"].timer == "cupti"


@pytest.mark.parametrize(
    ("block", "shared"), [((32, 1, 1), 0), ((96, 3, 1), 0), ((16, 8, 8), 100), ((64, 1, 1), 40_000)]
)
def test_attributes_are_the_drivers(gpu, block, shared):
    with kp.profile("cupti") as p:
        gpu.launch("tile", (5, 4, 3), block, shared)
    (record,) = p.records
    assert (record.name, record.grid, record.block) == ("tile", (5, 4, 3), block)
    assert (record.device, record.pid, record.replayed, record.metrics) == (
        0,
        os.getpid(),
        False,
        {},
    )
    assert record.shared_bytes == 4096 + shared
    attributes = (record.registers_per_thread, record.shared_bytes, record.active_blocks_per_sm)
    assert attributes == gpu.attributes("tile", int(np.prod(block)), shared)


def test_launches_are_all_kept_in_order_without_waiting(gpu):
    asked = [(20 + i % 97) * US for i in range(900)]
    with kp.profile("cupti") as p:
        gpu.spin(1000 * MS, name="spin_other")
        for ns in asked:
            gpu.spin(ns)
        assert gpu.is_busy()
    assert [record.duration_ns for record in p.records[1:]] == [lasting(ns) for ns in asked]


def test_the_timeline_is_unix_time_and_keeps_gaps(gpu):
    before = time.time_ns()
    with kp.profile("cupti") as p:
        gpu.spin(10 * US)
        gpu.synchronize()
        time.sleep(0.05)
        gpu.spin(10 * US)
    first, second = p.records
    assert before - MS < first.start_ns < second.start_ns - 49 * MS < time.time_ns()


def test_copies_and_memsets(gpu):
    host, device = np.zeros(1 << 20, np.uint8), cu("cuMemAlloc", 1 << 20)
    with kp.profile("cupti") as p:
        with kp.region("upload"):
            cu("cuMemcpyHtoD", device, host, 1 << 20)
            cu("cuMemcpyHtoD", device, host, 1000)
        cu("cuMemsetD8", device, 0, 5000)
        cu("cuMemcpyDtoH", host, device, 300)
    assert {c.kind: (c.count, c.bytes) for c in p.copies} == {
        "HtoD": (2, (1 << 20) + 1000),
        "memset": (1, 5000),
        "DtoH": (1, 300),
    }
    assert p.regions["upload"].gpu.total_ns == p.copies["HtoD"].total_ns > 0
    assert len(p.records) == 0


def test_each_thread_has_its_own_regions_and_stream(gpu):
    def work(index):
        gpu.make_current()
        stream = gpu.stream()
        for _ in range(120):
            with kp.region(f"worker {index}"):
                gpu.launch("nothing", grid=(index, 1, 1), stream=stream)
            gpu.launch("nothing", grid=(100, 1, 1), stream=stream)

    with kp.profile("cupti") as p, kp.region("main"):
        threads = [threading.Thread(target=work, args=(index,)) for index in range(1, 5)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(p.records) == 4 * 240
    expected = {(f"worker {index}", index) for index in range(1, 5)} | {(None, 100)}
    assert {(record.region, record.grid[0]) for record in p.records} == expected
    assert len({record.stream for record in p.records}) == 4
    assert p.regions["main"].gpu is None


def test_nested_regions_are_inclusive(gpu):
    @kp.region("fft")
    def fft():
        gpu.spin(300 * US)

    with kp.profile("cupti") as p:
        for _ in range(2):
            with kp.region("step"):
                gpu.spin(1000 * US)
                fft()
                time.sleep(0.01)
            gpu.spin(5000 * US)
    assert list(p.regions) == ["step", "step/fft"]
    assert [record.region for record in p.records] == ["step", "step/fft", None] * 2
    assert p.regions["step"].gpu.median_ns == lasting(1300 * US)
    assert p.regions["step/fft"].gpu.median_ns == lasting(300 * US)
    assert p.regions["step"].host.min_ns >= 10 * MS


def test_a_decorated_function_gets_its_gpu_time_per_call(gpu):
    @kp.kernel
    def both(ns):
        gpu.spin(ns)
        gpu.spin(ns, name="spin_other")

    @kp.kernel
    def on_cpu():
        time.sleep(0.002)

    with kp.profile("cupti") as p:
        both(500 * US)
        on_cpu()
        both(1500 * US)
    result = p["both"]
    assert (result.count, result.timer) == (2, "cupti")
    assert (result.min_ns, result.max_ns) == (lasting(1000 * US), lasting(3000 * US))
    assert (p["on_cpu"].timer, p["spin"].count) == ("host", 2)
    assert p["on_cpu"].min_ns >= 2 * MS


def test_template_instances_share_a_name_and_keep_their_symbols(gpu):
    symbols = [f"_ZN4demo13spin_templateI{code}EEvx" for code in "fd"]
    with kp.profile("cupti") as p:
        for symbol in symbols:
            gpu.spin(US, name=symbol)
    assert [(r.name, r.symbol) for r in p.records] == [("spin_template", s) for s in symbols]
    assert p["spin_template"].count == 2
    assert [k.name for k in p.find("*4demo*")] == ["spin_template<float>", "spin_template<double>"]
    assert [(k.name, k.count) for k in p.find("*IdEE*")] == [("spin_template<double>", 1)]


def test_every_replay_of_a_graph_is_traced(gpu):
    stream, asked = gpu.stream(), [100 * US, 200 * US, 300 * US]
    with kp.profile("cupti") as p:
        with gpu.capture(stream) as graph:
            for ns in asked:
                gpu.spin(ns, stream)
        with kp.region("replays"):
            for _ in range(10):
                graph.launch(stream)
    assert [record.duration_ns for record in p.records] == [lasting(ns) for ns in asked] * 10
    assert {record.region for record in p.records} == {"replays"}


def test_reading_and_stopping_during_a_capture_leave_it_valid(gpu, toolkit):
    stream = gpu.stream()
    p = kp.profile(toolkit).start()
    gpu.spin(US)
    with gpu.capture(stream) as graph:
        gpu.spin(US, stream)
        len(p.records)
        p.stop()
    assert graph.nodes == 1


def test_records_survive_an_exception(gpu):
    with pytest.raises(ZeroDivisionError), kp.profile("cupti") as p, kp.region("doomed"):
        gpu.spin(2 * MS)
        raise ZeroDivisionError
    assert p.regions["doomed"].gpu.total_ns == lasting(2 * MS)


def test_a_running_profile_can_be_read(gpu):
    with kp.profile("cupti") as p, kp.region("open"):
        gpu.spin(20 * MS)
        assert p["spin"].count == 1
        gpu.spin(MS)
    assert [record.region for record in p.records] == ["open", "open"]


def test_profiles_follow_one_another(gpu):
    for count in range(1, 30):
        with kp.profile("cupti") as p:
            for _ in range(count):
                gpu.spin(US)
        gpu.spin(US, name="spin_other")
        assert [(kernel.name, kernel.count) for kernel in p.kernels] == [("spin", count)]


def test_waiting_for_the_gpu_lets_other_threads_run(gpu, toolkit):
    with kp.KernelProfiler(toolkit) as profiler:
        handle = profiler.start_with_handle("long")
        gpu.spin(1000 * MS)
        profiler.stop(handle)
        waiter = threading.Thread(target=profiler.sync)
        waiter.start()
        time.sleep(0.05)
        assert gpu.is_busy()
        waiter.join()
        assert not gpu.is_busy()


def test_a_device_has_the_clock_that_rooflines_need(gpu, toolkit):
    with kp.profile(toolkit) as p, kp.region("work"):
        gpu.spin(1000)
    stated = cu("cuDeviceGetAttribute", driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 0)
    assert p.devices[0].clock_hz == 1000 * stated
