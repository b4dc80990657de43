"""Where NVIDIA's manual and other tools disagree on what CUPTI does, each answer is safe."""

import sys
import types

import pytest
from support import MS, US, python, standin, warned
from support.gpu import Gpu, cu

import kernelprof as kp

BLOCKS = "sm__ctas_launched.sum"
FOREIGN_CLOCK = -(10**18)


def launch_grids(gpu, *sizes):
    for blocks in sizes:
        gpu.launch("nothing", (blocks, 1, 1))


def counted(profile):
    return [record.metrics.get(BLOCKS) for record in profile.records]


def test_a_driver_that_waits_for_callbacks_costs_attributes_but_no_counter(gpu):
    """The stand-in fails every test that calls the driver from a callback."""
    standin.set_option("callbacks_hold_driver")
    with kp.profile("cupti", BLOCKS, metric_limit=4) as p:
        launch_grids(gpu, 1, 2, 3, 4, 5)
    assert counted(p) == [1, 2, 3, 4, None] and p.records[0].grid == (1, 1, 1)
    assert [r.active_blocks_per_sm for r in p.records] == [None] * 4 + [32]
    assert warned(p, "did not answer a question during a launch")


@pytest.mark.parametrize("call", ["cuFuncGetAttribute", "cuOccupancyMaxActiveClusters"])
def test_a_failed_attribute_costs_no_counter(gpu, call):
    standin.fail(call)
    with kp.profile("cupti", BLOCKS) as p:
        gpu.launch_in_clusters("nothing", blocks=8, threads=32, cluster=2)
    assert (counted(p), p.records[0].registers_per_thread) == ([8], None) and warned(p, call)


@pytest.mark.parametrize(
    ("options", "enables"),
    [
        ((), 1),
        (("ranges_need_no_push",), 1),
        (("ranges_need_no_push", "cuptiRangeProfilerPushRange"), 1),
        (("counters_hide_times",), 1),
        (("second_start_fails",), 3),
    ],
)
def test_one_range_profiler_serves_a_run_of_replays(gpu, options, enables):
    for option in options:
        standin.set_option(option)
    before = standin.count("cuptiRangeProfilerEnable")
    with kp.profile("cupti", BLOCKS, metric_kernels="nothing", metric_limit=None) as p:
        launch_grids(gpu, 1, 2, 3)
        assert standin.count("cuptiRangeProfilerEnable") - before == enables
        gpu.spin(MS)
        launch_grids(gpu, 4)
        cu("cuMemsetD8", cu("cuMemAlloc", 64), 0, 64)
    assert counted(p) == [1, 2, 3, None, 4] and len(p.warnings) == 1  # that there were replays
    assert (p["spin"].total_ns, p.copies["memset"].count) == (MS, 1)


def test_a_range_profiler_that_is_good_for_one_replay_costs_one(script):
    source = f"""
        import kernelprof as kp
        from support.gpu import Gpu

        gpu = Gpu()
        with kp.profile("cupti", "{BLOCKS}", metric_limit=None) as p:
            for blocks in range(1, 6):
                gpu.launch("nothing", (blocks, 1, 1))
        print([r.metrics.get("{BLOCKS}") for r in p.records], p.warnings)
    """
    result = python(script(source), env={"STANDIN_OPTIONS": "second_start_measures_nothing=1"})
    assert result.stdout.startswith("[1.0, None, 3.0, 4.0, 5.0] ['Some launches have no counters")


def test_counters_are_given_back_even_if_that_needs_their_context(gpu):
    standin.set_option("disable_needs_context")
    other = Gpu(1)
    with kp.profile("cupti", BLOCKS) as p:
        launch_grids(other, 2)
        gpu.make_current()
    assert (counted(p), len(p.warnings), standin.count("range profilers")) == ([2], 1, 0)


def graph_of(gpu, stream, with_copies=False):
    memory = cu("cuMemAlloc", 64)
    with gpu.capture(stream) as graph:
        gpu.spin(100 * US, stream, name="spin_other")
        if with_copies:
            cu("cuMemcpyHtoDAsync", memory, bytes(64), 64, stream)
    return graph


@pytest.mark.parametrize(("off_by", "region"), [(0, "graph"), (3, None), (1, None)])
def test_a_graphs_work_is_never_given_to_another_call(gpu, off_by, region):
    graph = graph_of(gpu, stream := gpu.stream(blocking=True))
    standin.set_option("graph_ids_off_by", off_by)
    with kp.profile("cupti") as p:
        with kp.region("before"):
            gpu.spin(US)
        with kp.region("graph"):
            graph.launch(stream)
        gpu.spin(2 * US)
    assert [(r.duration_ns, r.region) for r in p.records] == [
        (US, "before"),
        (100 * US, region),
        (2 * US, None),
    ]
    assert p.complete and warned(p, "did not say which call") == (region is None)


@pytest.mark.parametrize("again", [0, 1])
def test_ids_of_several_subscriptions_do_not_meet(script, tmp_path, again):
    source = f"""
        import kernelprof as kp
        from support.gpu import Gpu

        gpu = Gpu()
        for blocks in (1, 2, 3):
            gpu.launch("nothing", (9, 1, 1))
            with kp.profile("cupti", "{BLOCKS}"):
                gpu.launch("nothing", (blocks, 1, 1))
    """
    run = ("-m", "kernelprof", "run", "-o", tmp_path / "p.kprof", script(source))
    python(*run, env={"STANDIN_OPTIONS": f"ids_start_again={again}"})
    p = kp.load(tmp_path / "p.kprof")
    assert sorted(filter(None, counted(p))) == [1, 2, 3] and p.complete
    assert len({record.correlation for record in p.records}) == len(p.records) == 6


@pytest.mark.parametrize("as_kernels", [0, 1])
def test_a_graphs_copies_are_no_kernels(gpu, as_kernels):
    graph = graph_of(gpu, stream := gpu.stream(), with_copies=True)
    standin.set_option("graph_copies_as_kernels", as_kernels)
    with kp.profile("cupti") as p:
        graph.launch(stream)
    assert [kernel.name for kernel in p.kernels] == ["spin_other"]
    expected = {"unknown": None} if as_kernels else {"HtoD": 64}
    assert {copy.kind: copy.bytes for copy in p.copies} == expected
    assert warned(p, "have no size or direction") == as_kernels
    assert "memcpy" not in str(p.advice())


@pytest.mark.parametrize(("ns_per_block", "timer"), [(0, "cupti"), (2, "event")])
def test_tracing_does_not_bias_a_sweep_over_block_sizes(gpu, ns_per_block, timer):
    """On the stand-in, a kernel takes 2 us and a nanosecond for each warp."""
    standin.set_option("ns_per_traced_block", ns_per_block)

    def launcher(block):
        return lambda: gpu.launch("nothing", (2**20 // block, 1, 1), (block, 1, 1))

    table = kp.sweep({"k": launcher}, {"block": [32, 1024]}, max_seconds=0.1)
    assert [(row.benchmark.timer, row.benchmark.median_ns) for row in table] == [
        (timer, pytest.approx(2000 + 2**15, rel=0.01))
    ] * 2
    assert warned(table[0].benchmark, "Tracing slowed") == (timer == "event")


@pytest.mark.parametrize(
    ("version", "error", "toolkit"),
    [(130001, 0, "event"), (130100, 0, "cupti"), (130100, 9, "event")],
)
def test_another_tools_clock_is_replaced_where_that_is_safe(script, version, error, toolkit):
    source = f"""
        import kernelprof as kp
        from support import standin
        from support.gpu import Gpu

        gpu = Gpu()
        standin.set_option("cupti_version", {version})
        standin.set_option("cuptiActivityRegisterTimestampCallback", {error})
        standin.set_option("clock_offset", {FOREIGN_CLOCK})
        with kp.profile() as p:
            gpu.spin(5000)
        print(p.toolkit, [r.duration_ns for r in p.records], repr(standin.reset()))
    """
    times = [5000] * (toolkit == "cupti")
    assert python(script(source)).stdout == f"{toolkit} {times} ''\n"


def test_torch_profiler_keeps_cupti_while_it_records(gpu, monkeypatch):
    recording = types.SimpleNamespace(_is_profiler_enabled=True)
    monkeypatch.setitem(sys.modules, "torch.autograd.profiler", recording)
    with kp.profile() as p:
        pass
    assert p.toolkit == "event" and warned(p, "torch.profiler is recording")


@pytest.fixture
def foreign_stream(gpu):
    stream = Gpu(1).stream()
    gpu.make_current()
    return stream


@pytest.mark.parametrize("metrics", [None, BLOCKS])
def test_a_launch_runs_in_its_streams_context(gpu, foreign_stream, metrics):
    with kp.profile("cupti", metrics) as p:
        gpu.spin(50 * MS, foreign_stream)
    assert [(r.device, r.duration_ns, r.replayed) for r in p.records] == [(1, 50 * MS, False)]
    assert warned(p, "belongs to another context") == bool(metrics)


def test_events_are_recorded_in_the_streams_context(gpu, foreign_stream):
    with kp.KernelProfiler("event") as profiler:
        handle = profiler.start_with_handle("spin", foreign_stream)
        gpu.spin(5 * MS, foreign_stream)
        profiler.stop(handle)
    (record,) = profiler.get_traced_records()
    assert (record.device, record.kernel_time >= 5) == (1, True)


@pytest.mark.parametrize("metrics", [None, BLOCKS])
def test_clusters_limit_occupancy(gpu, metrics):
    """The stand-in fits 64 clusters, here of 8 blocks, on its 132 multiprocessors."""
    with kp.profile("cupti", metrics) as p:
        gpu.launch_in_clusters("nothing", blocks=8000, threads=64, cluster=8)
    assert p.records[0].active_blocks_per_sm == 4
    assert "shared memory" not in str(p.advice(kernel="nothing")).lower()


@pytest.mark.parametrize(("option", "cause"), [("mps", "through MPS"), ("green_context", "green")])
def test_what_keeps_counters_away_is_named(gpu, option, cause):
    standin.set_option(option)
    with kp.profile("cupti", BLOCKS) as p:
        gpu.spin(MS)
    assert p["spin"].total_ns == MS and warned(p, cause)


def test_code_that_launches_from_the_gpu_is_named(gpu):
    with kp.profile("cupti") as p:
        cu("cuModuleLoadData", b".extern .func __cudaCDP2LaunchDeviceV2\0")
    assert warned(p, "launch kernels from the GPU")


@pytest.mark.parametrize("version", [130001, 130401])
def test_a_reload_may_leave_stale_names(gpu, version):
    standin.set_option("cupti_version", version)
    with kp.profile("cupti") as p:
        module = cu("cuModuleLoadData", b"\0")
        assert not p.warnings
        cu("cuModuleUnload", module), cu("cuModuleLoadData", b"\0")
    assert warned(p, "the name of an old one") == (version < 130401)
