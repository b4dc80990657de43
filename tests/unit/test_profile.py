"""Profiles under the host toolkit, their queries and their summary."""

import io
import statistics
import threading
import time

import pytest
from support import MS, python, warned

import kernelprof as kp
from kernelprof import native

nap = kp.kernel(time.sleep, name="nap")
without_gpu = pytest.mark.skipif(native.has_driver(), reason="this machine has a driver")


@pytest.fixture(scope="module")
def p():
    with kp.profile("host") as profile, kp.region("step"):
        for seconds in (0.001, 0.004, 0.002, 0.008):
            nap(seconds)
        with kp.region("fft"):
            kp.kernel(abs, name="nap_short")(1)
    return profile


def test_statistics(p):
    durations = [record.duration_ns for record in p.records if record.name == "nap"]
    assert all(ns >= ms * MS for ns, ms in zip(durations, (1, 4, 2, 8), strict=True))
    result = p["nap"]
    assert (result.count, result.timer, result.total_ns) == (4, "host", sum(durations))
    assert (result.min_ns, result.max_ns) == (min(durations), max(durations))
    assert (result.median_ns, result.mean_ns) == (
        statistics.median(durations),
        statistics.mean(durations),
    )
    assert result.std_ns == pytest.approx(statistics.stdev(durations))


def test_what_was_not_measured_is_none(p):
    record = p.records[-1]
    assert (record.name, record.region) == ("nap_short", "step/fft")
    assert {record.device, record.stream, record.grid, record.registers_per_thread} == {None}
    assert p.regions["step"].gpu is None
    assert (
        p.regions["step"].host.total_ns >= p["nap"].total_ns + p.regions["step/fft"].host.total_ns
    )


def test_queries(p):
    assert [kernel.name for kernel in p.kernels] == ["nap", "nap_short"]
    assert [kernel.name for kernel in p.find("*_sh*")] == ["nap_short"]
    assert (p.find("gemm*"), "na" in p) == ([], False)
    for look_up, hint in (
        (lambda: p["napp"], "'nap'"),
        (lambda: p["step"], "is a region"),
        (lambda: p.regions["fft"], "step/fft"),
    ):
        with pytest.raises(kp.KernelprofError, match=hint) as raised:
            look_up()
        assert isinstance(raised.value, KeyError)


def test_tables(p):
    durations = [record.duration_ns for record in p.records]
    assert (
        p.to_arrow()["duration_ns"].to_pylist()
        == p.to_pandas()["duration_ns"].tolist()
        == durations
    )
    assert p.to_pandas()["start_ns"].tolist() == [record.start_ns for record in p.records]
    assert p.to_pandas("regions")["path"].tolist()[0] == "step"
    with pytest.raises(KeyError, match="launches"):
        p.to_arrow("launch")


def test_the_summary_shows_names_whole_and_as_text():
    name = "[red]\x1b[2J" + "x" * 300
    with kp.profile("host") as p:
        kp.kernel(abs, name=name)(1)
    p.summary(output := io.StringIO())
    assert r"[red]\x1b[2J" + "x" * 300 in output.getvalue()
    assert "nothing here is a GPU time" in output.getvalue()


def test_an_empty_profile_says_why(capsys):
    with kp.profile("host") as p:
        pass
    p.summary()
    assert "sees only kernelprof.kernel" in capsys.readouterr().out
    assert (len(p.records), len(p.to_pandas()), len(p.advice())) == (0, 0, 0)


def test_a_second_profile_raises_and_leaves_the_first_running():
    with kp.profile("host") as p:
        with pytest.raises(kp.UsageError, match="already running"), kp.profile("host"):
            pass
        nap(0)
    nap(0)
    assert p["nap"].count == 1


def test_start_and_stop():
    p = kp.profile("host")
    with pytest.raises(kp.UsageError, match="has not started"):
        p.summary()
    p.start()
    nap(0)
    p.stop()
    p.stop()
    assert len(p.records) == 1
    with pytest.raises(kp.UsageError, match="has ended"):
        p.start()


def test_regions_as_decorators_and_across_threads():
    shared = kp.region("shared")

    @kp.region
    def inner():
        with shared:
            time.sleep(0.002)

    with kp.profile("host") as p, kp.region("main"):
        threads = [threading.Thread(target=inner) for _ in range(4)]
        for thread in threads:
            thread.start()
        inner()
        for thread in threads:
            thread.join()
    counts = {path: region.host.count for path, region in p.regions.items()}
    assert counts == {
        "main": 1,
        "inner": 4,
        "inner/shared": 4,
        "main/inner": 1,
        "main/inner/shared": 1,
    }
    assert len(p.records) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"toolkit": "cuda"}, "unknown toolkit"),
        ({"toolkit": "event", "metrics": "triage"}, "need the cupti toolkit"),
        ({"metrics": 5}, "preset or a list"),
        ({"metric_skip": -1}, "metric_skip"),
        ({"metric_limit": 1.5}, "metric_limit"),
        ({"metric_kernels": 3}, "metric_kernels"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(kp.UsageError, match=cause):
        kp.profile(**options)


@without_gpu
def test_without_a_driver_auto_explains_and_a_named_toolkit_raises(toolkit):
    with kp.profile(metrics="triage") as p:
        nap(0)
    assert (p.toolkit, p["nap"].metrics) == ("host", {})
    assert warned(p, "no usable NVIDIA driver") and warned(p, "Counters are unavailable")
    with pytest.raises(kp.ToolkitError, match="no usable NVIDIA driver"):
        kp.profile(toolkit).start()


def test_importing_and_decorating_load_nothing_heavy():
    source = (
        "import sys, kernelprof as kp; kp.kernel(abs)(1); kp.profile; "
        "print({'numpy', 'pyarrow', 'rich', 'numba', 'cupy', 'cuda.bindings'} & set(sys.modules), "
        "'libcu' in open('/proc/self/maps').read())"
    )
    assert python("-c", source).stdout == "set() False\n"


def test_every_public_name_exists():
    assert all(getattr(kp, name) for name in kp.__all__)


def test_the_native_profiler_times_the_host():
    with kp.KernelProfiler("host") as profiler:
        handle = profiler.start_with_handle("nap")
        time.sleep(0.003)
        profiler.stop(handle)
    result = profiler.query("nap")
    assert (result.counter, result.on_host) == (1, True)
    assert 3 <= result.total == pytest.approx(1e3 * profiler.get_total_time())
