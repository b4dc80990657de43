"""`bench` and `sweep` on CPU functions, and on a clock that the test drives."""

import itertools
import json
import time

import numpy as np
import pytest
from support import MS, US, stats, warned

import kernelprof as kp
from kernelprof.benchmarking import event_timer


class Clock:
    """Time passes only when a call says so."""

    now = 0

    def spend(self, ns):
        self.now += int(ns)

    def perf_counter_ns(self):
        return self.now

    yardstick = (20_000, 20_000)

    def perf_counter(self):
        return self.now / 1e9


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    for module in ("sampling", "restoring"):
        monkeypatch.setattr(f"kernelprof.benchmarking.{module}.time", made)
    monkeypatch.setattr("kernelprof.benchmarking.host_timer.perf_counter_ns", made.perf_counter_ns)
    monkeypatch.setattr("kernelprof._core.read_yardstick", lambda: made.yardstick)
    return made


def test_the_first_call_and_the_setup_are_not_timed(clock):
    times, log = itertools.chain([60e9], itertools.repeat(MS)), []
    result = kp.bench(
        lambda x, *, y: (log.append(x + y), clock.spend(next(times))),
        (1,),
        {"y": 2},
        setup=lambda: (log.append("setup"), clock.spend(MS)),
        bytes=10**6,
        flops=lambda x, y: 2e6 * y,
    )
    assert set(result.samples_ns) == {MS}
    assert log == ["setup", 3] * (len(log) // 2)
    assert (result.converged, result.ci_ns, result.noise, result.timer) == (
        True,
        (MS, MS),
        0,
        "host",
    )
    assert (result.bytes_per_second, result.flops_per_second, result.flops_share) == (
        1e9,
        4e9,
        None,
    )
    assert clock.now < 61e9


class Sorter:
    """Takes 8 ms, or 60 us on sorted data."""

    def __init__(self, clock, data):
        self.clock, self.data = clock, data

    def sort(self, data):
        self.clock.spend(60 * US if list(data) == sorted(data) else 8 * MS)
        data.sort()

    def run(self):
        self.sort(self.data)


@pytest.mark.parametrize("kind", [np.array, list, lambda it: np.array(it * 2)[::-2]])
@pytest.mark.parametrize("way", ["argument", "closure", "attribute"])
def test_inputs_are_restored_if_the_time_depends_on_them(clock, way, kind):
    data = kind([5, 3, 8, 1, 9, 2, 7, 4, 6, 0])
    sorter = Sorter(clock, data)
    given = {
        "argument": (Sorter.sort, (Sorter(clock, None), data)),
        "closure": (lambda: Sorter(clock, None).sort(data),),
        "attribute": (sorter.run,),
    }
    result = kp.bench(*given[way])
    assert set(result.samples_ns) == {8 * MS} and warned(result, "restored before every call")
    assert list(data) == sorted(data)


def test_one_implementation_does_not_sort_for_the_other(clock):
    data = np.arange(10)[::-1].copy()
    sorter = Sorter(clock, data)
    makers = {"in place": lambda: sorter.run, "copy": lambda: lambda: sorter.sort(data.copy())}
    assert [row.benchmark.median_ns for row in kp.sweep(makers)] == [8 * MS] * 2


def test_an_output_is_not_restored(clock):
    total, log = np.zeros(4), list(range(20))
    result = kp.bench(lambda: (np.add(total, 1, out=total), log.append(0), clock.spend(MS)))
    assert result.warnings == [] and len(log) - 20 > total[0] > len(result.samples_ns)


def test_inputs_too_large_to_restore_are_named(clock, monkeypatch):
    monkeypatch.setattr("kernelprof.benchmarking.inputs.MOST_KEPT_BYTES", 50)
    assert warned(kp.bench(Sorter(clock, np.arange(10)[::-1]).run), "restore them with setup=")


def test_drift_uses_up_the_budget_and_says_so(clock):
    result = kp.bench(lambda: clock.spend(MS + clock.now / 2000), max_seconds=3)
    assert not result.converged and warned(result, "The time was up")
    assert "until the time was up" in repr(result)
    assert 3e9 <= clock.now < 3.1e9


def test_one_slow_call_has_no_interval(clock):
    result = kp.bench(clock.spend, (5e9,))
    assert (len(result.samples_ns), result.ci_ns, result.noise) == (1, None, None)
    assert warned(result, "one sample only")


def test_a_real_function_saves_and_opens_as_a_profile(tmp_path):
    result = kp.bench(time.sleep, (0.002,), max_seconds=0.2)
    assert 2 * MS <= result.median_ns == result.host_ns < 20 * MS
    result.save(tmp_path / "b.kprof")
    found = stats(tmp_path / "b.kprof")["kernels"]["sleep"]
    assert (found["count"], found["median_ns"]) == (len(result.samples_ns), result.median_ns)
    assert kp.compare(result, tmp_path / "b.kprof")["sleep"].verdict == "same"


def test_a_tiny_call_is_not_the_clocks_own_time(clock):
    reading = clock.perf_counter_ns
    clock.perf_counter_ns = lambda: (clock.spend(50), reading())[1]
    assert kp.bench(clock.spend, (20,), max_seconds=0.02).median_ns == pytest.approx(20, rel=0.02)


def test_taking_turns_sees_through_drift(clock):
    def call(factor, period=3e8):
        return lambda: clock.spend(factor * 200 * US * (1.5 + np.sin(clock.now / period)))

    found = kp.compare(call(1), call(1.05)).kernels[0]
    assert (found.verdict, found.ratio) == ("slower", pytest.approx(1.05, abs=0.005))
    assert kp.compare(call(1), call(1)).kernels[0].verdict == "same"
    # Separate runs can allow only for drift that each is long enough to show.
    apart = kp.compare(*(kp.bench(call(1, 1e8), max_seconds=0.7) for _ in range(2)))
    assert apart.kernels[0].verdict == "unsure" and warned(apart, "take turns")


def test_a_sweep(clock):
    order = []

    def maker(cost):
        return lambda n, block: (
            lambda: (order.append((cost, n)), clock.spend(cost * n * MS / block))
        )

    makers = {"naive": maker(6), "tiled": maker(2)}
    found = kp.sweep(makers, {"n": [1, 4], "block": range(1, 3)}, bytes=lambda n, block: n * 1e6)
    assert found.get("tiled", n=4, block=2).median_ns == 4 * MS
    frame = found.to_pandas()
    assert list(frame["median_ns"] / MS) == [6, 2, 3, 1, 24, 8, 12, 4]
    assert (
        list(frame[frame.implementation == "naive"].bytes_per_second.round())
        == [166666667, 333333333] * 2
    )
    assert len(set(order[-16:])) == 4  # all were still taking turns at the end
    first = " ".join(repr(found).splitlines()[1].split())
    assert first.startswith("1 1 naive 6.00 ms 6.00 ms to 6.00 ms 6.00 x")
    assert list(frame["of_fastest"]) == [6, 2, 3, 1] * 2
    assert repr(found).splitlines()[-3:] == [
        "Fastest for each n",
        "  n=1: tiled with block=2, 1.00 ms; 2.00 times faster than tiled with block=1",
        "  n=4: tiled with block=2, 4.00 ms; 2.00 times faster than tiled with block=1",
    ]
    assert (
        kp.compare(found.get("naive", n=1, block=1), found.get("tiled", n=1, block=1))
        .kernels[0]
        .verdict
        == "faster"
    )


@pytest.mark.parametrize("check", [True, np.allclose, np.testing.assert_allclose])
def test_implementations_must_agree_even_in_one_buffer(check):
    x, out = np.arange(5.0), np.empty(5)
    makers = {
        "add": lambda: lambda: np.add(x, x, out=out),
        "scale": lambda: lambda: np.multiply(x, 2, out=out),
    }
    assert len(kp.sweep(makers, check=check, max_seconds=0.01)) == 2
    with pytest.raises(AssertionError) as raised:
        kp.sweep(makers | {"square": lambda: lambda: np.square(x, out=out)}, check=check)
    assert "square" in str(raised.value) + str(getattr(raised.value, "__notes__", ""))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kp.bench(abs, 1), "write (x,)"),
        (lambda: kp.bench(3), "not callable"),
        (lambda: kp.bench(int, cache="hot"), "cold"),
        (lambda: kp.bench(int, max_seconds=0), "max_seconds"),
        (lambda: kp.bench(int, bytes=-1), "bytes"),
        (lambda: kp.bench(int, toolkit="cupti"), "uses no GPU"),
        (lambda: kp.sweep({"a": lambda n: n}, {"n": [1]}), "must return the call"),
        (lambda: kp.sweep({"a": int}, {"n": 4}), "list of values"),
        (lambda: kp.sweep({"a": int}, {"n": itertools.count()}), "at most 10,000"),
        (lambda: kp.sweep(dict.fromkeys("ab", lambda: lambda: None), check=True), "returns None"),
        (lambda: kp.compare(1, 2), "cannot compare"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(kp.KernelprofError) as raised:
        call()
    assert cause in str(raised.value)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_the_gate_kernel_assembles(architecture):
    from cuda.bindings import nvjitlink

    linker = nvjitlink.create(1, [f"-arch={architecture}"])
    nvjitlink.add_data(
        linker, nvjitlink.InputType.PTX, event_timer.GATE, len(event_timer.GATE), "gate"
    )
    nvjitlink.complete(linker)
    assert nvjitlink.get_linked_cubin_size(linker) > 0


def on_a_shared_core(clock, shared, ns):
    """Benchmarks a call that takes half as long again while another thread shares its core."""
    random = np.random.default_rng(ns)

    def call():
        if random.random() < 0.1:
            clock.yardstick = (20_000, 40_000 if random.random() < shared else 20_000)
        clock.spend(round(ns * (1.5 if clock.yardstick[1] > 20_000 else 1)))

    clock.yardstick = (20_000, 40_000 if shared > 0.5 else 20_000)
    return kp.bench(call, precision=1e-9)


@pytest.mark.parametrize(("ns", "verdict"), [(MS, "same"), (11 * MS // 10, "slower")])
@pytest.mark.parametrize("shares", [(0.2, 0.8), (0.8, 0.2)])
def test_separate_runs_are_compared_where_the_machine_was_alike(
    clock, tmp_path, shares, ns, verdict
):
    on_a_shared_core(clock, shares[0], MS).save(tmp_path / "before")
    comparison = kp.compare(tmp_path / "before", on_a_shared_core(clock, shares[1], ns))
    [change] = comparison
    assert (change.verdict, change.ratio) == (verdict, pytest.approx(ns / MS))
    assert warned(comparison, "speed differed between the runs")


def test_runs_that_never_met_the_same_machine_fail_no_gate(clock):
    comparison = kp.compare(on_a_shared_core(clock, 0, MS), on_a_shared_core(clock, 1, MS))
    assert comparison.kernels[0].verdict == "unsure" and comparison.gate("5%")


def test_a_baseline_without_a_yardstick_still_compares(clock, tmp_path):
    on_a_shared_core(clock, 0, MS).save(tmp_path / "old")
    [file] = tmp_path.glob("old/processes/*.json")
    del (facts := json.loads(file.read_text()))["benchmarks"][0]["yardstick_ns"]
    file.write_text(json.dumps(facts))
    [change] = kp.compare(tmp_path / "old", on_a_shared_core(clock, 0, 12 * MS // 10))
    assert (change.verdict, change.ci_low) == ("slower", pytest.approx(1.2 / np.exp(0.08)))


@pytest.mark.parametrize(
    ("params", "options", "problem"),
    [
        ({"block": [1, 2]}, {}, []),
        ({"n": [1, 2], "BLOCK_M": [1, 2], "num_warps": [1], "tileSize": [1]}, {}, ["n"]),
        ({"n": [1, 2], "b": [1, 2]}, {}, ["n", "b"]),
        ({"n": [1, 2], "b": [1, 2]}, {"problem": "n"}, ["n"]),
        ({"n": [1, 2], "b": [1, 2]}, {"flops": lambda n, b: n}, ["n"]),
        ({"blocks": [1, 2], "b": [1, 2]}, {"bytes": lambda blocks, b: blocks}, ["blocks"]),
        ({"blocked": [1, 2], "threads": [1, 2]}, {"problem": ["threads"]}, ["threads"]),
    ],
)
def test_a_sweep_tells_the_problem_from_the_settings(clock, params, options, problem):
    make = {"only": lambda **point: lambda: clock.spend(sum(point.values()) * MS)}
    found = kp.sweep(make, params, max_seconds=0.2, **options)
    assert found.problem == problem
    if len(problem) == len(params):
        assert not found.winners and "1.00 x" not in repr(found) and "problem=" in repr(found)
    for winner in found.winners:
        assert {v for k, v in winner.best.params.items() if k not in problem} == {1}
    assert len(found.winners) == (0 if len(problem) == len(params) else 2 ** len(problem))


def test_a_sweep_reports_a_tie_and_refuses_an_unknown_problem(clock):
    make = {"only": lambda block: lambda: clock.spend(max(block, 2) * MS)}
    (winner,) = kp.sweep(make, {"block": [1, 2, 3]}, max_seconds=0.2).winners
    assert {row.params["block"] for row in (winner.best, *winner.ties)} == {1, 2}
    with pytest.raises(kp.KernelprofError, match="unknown parameter 'size'"):
        kp.sweep(make, {"block": [1]}, problem="size")
