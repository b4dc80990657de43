"""The plugin, in a project of its own; and the assertions."""

import pytest
from support import python
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.testing import assert_bytes_copied, assert_launches, assert_no_findings

TESTS = """
    import os, pytest
    from kernelprof.benchmarking import host_timer, sampling

    class Clock:
        now = 0
        def perf_counter_ns(): return Clock.now
        def perf_counter(): return Clock.now / 1e9
    sampling.time, host_timer.perf_counter_ns = Clock, Clock.perf_counter_ns
    sampling._core.read_yardstick = lambda: (20_000, 20_000)

    def spend(ns):
        Clock.now += ns

    @pytest.mark.parametrize("size", os.environ.get("SIZES", "1 ../2").split())
    def test_speed(kernel_bench, size):
        slowdown = int(os.environ.get("SLOWDOWN", 100)) if size == "1" else 100
        assert kernel_bench(spend, 10_000 * slowdown).converged
"""


def test_save_compare_and_fail(script, tmp_path):
    script(TESTS, "test_it.py")

    def run(*options, **variables):
        result = python("-m", "pytest", "-q", *options, cwd=tmp_path, env=variables)
        return result.returncode, result.stdout + result.stderr

    gate = ("--kernelprof-compare", "--kernelprof-fail-above=5%")
    assert "has no baseline" in run(*gate)[1]
    status, output = run("--kernelprof-save=main")
    assert (status, "test_it.py::test_speed[1]: 1.00 ms of host time" in output) == (0, True)
    assert len(list(tmp_path.glob(".kernelprof/0001_main/*"))) == 2
    status, output = run(*gate, "--kernelprof-save=slow", SLOWDOWN="120")
    assert (status, "1 failed, 1 passed" in output, "1.20 times slower" in output) == (
        1,
        True,
        True,
    )
    assert (
        run(*gate, SLOWDOWN="120")[0] == 1
    )  # what failed is no baseline, and the older one counts
    assert run(*gate, SLOWDOWN="113")[0] == 1  # slower, though its interval reaches below 1.05
    assert "takes one value" in run(*gate, "--kernelprof-fail-above=50%")[1]
    assert run("--kernelprof-save=accepted", SLOWDOWN="120")[0] == 0
    assert run(*gate, SLOWDOWN="120")[0] == 0  # the latest baseline is the slow one
    assert run("--kernelprof-compare=main", gate[1], SLOWDOWN="70")[0] == 0
    assert run(*gate, SIZES="3")[0] == 2
    folders = sorted(tmp_path.glob(".kernelprof/*"))[::2]
    assert [change.ratio for change in kp.compare(*folders)] == pytest.approx([1.2, 1])


def test_it_loads_nothing_heavy():
    modules = python("-c", "import sys, kernelprof.pytest_plugin; print(*sys.modules)").stdout
    assert not {"numpy", "pyarrow", "kernelprof._core"} & set(modules.split())


@pytest.fixture
def profile(tmp_path):
    trace = TorchTrace()
    trace.copy("HtoD", 4000, 3)
    for _ in range(100):
        trace.kernel(2, "axpy", launch=10)
    trace.kernel(2, "sum")
    trace.copy("DtoH", 8, 2)
    return kp.load(trace.save(tmp_path / "t.json"))


@pytest.mark.parametrize(
    ("holds", "fails", "message"),
    [
        (
            lambda p: assert_launches(p, 101),
            lambda p: assert_launches(p, 100),
            "found 101: 100 x axpy",
        ),
        (
            lambda p: assert_launches(p, at_most=1, kernel="s*"),
            lambda p: assert_launches(p, at_most=99, kernel="ax*"),
            "at most 99 launches",
        ),
        (
            lambda p: assert_bytes_copied(p, 4008),
            lambda p: assert_bytes_copied(p, at_most=0, kind="DtoH"),
            "found 8",
        ),
        (lambda p: assert_no_findings(p, "optimization"), assert_no_findings, "Launch-Bound"),
    ],
)
def test_assertions(profile, holds, fails, message):
    holds(profile)
    with pytest.raises(AssertionError, match=message):
        fails(profile)


@pytest.mark.parametrize(
    "assertion",
    [
        lambda p: assert_bytes_copied(p, 0),
        lambda p: assert_launches(p, at_most=5),
        lambda p: assert_launches(p, 0),
        assert_no_findings,
    ],
)
def test_an_assertion_never_passes_for_being_blind(assertion):
    with kp.profile("host") as p:
        pass
    with pytest.raises(kp.UsageError):
        assertion(p)


def test_assertions_count_migrations_and_single_instances(data, tmp_path):
    unified = kp.load(data / "traces/unified_memory_add.sqlite.gz")
    with pytest.raises(AssertionError, match="unified DtoH"):
        assert_bytes_copied(unified, 0, kind="DtoH")
    trace = TorchTrace()
    for kind in ("int", "int", "float"):
        trace.kernel(2, f"void add<{kind}>({kind}*)")
    profile = kp.load(trace.save(tmp_path / "t.json"))
    assert_launches(profile, 2, kernel="void add<int>(int*)")
    assert_launches(profile, 3, kernel="add")
    with pytest.raises(kp.UnknownNameError):
        assert_launches(profile, at_most=3, kernel="ad")
