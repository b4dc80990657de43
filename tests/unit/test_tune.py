"""`kp.tune` on CPU functions that take a known time, and its race on made-up noise."""

import itertools
import time

import numpy as np
import pytest
from support import command, warned

import kernelprof as kp
from kernelprof.benchmarking.racing import Race

X = np.arange(1, 100, dtype="f4")


def spin(us):
    until = time.perf_counter() + us / 1e6
    while time.perf_counter() < until:
        pass


def lasting(us, **_):
    return lambda: spin(us)


@pytest.fixture
def exactly(monkeypatch):
    """Like `lasting`, but the timer sees no other process's turn on the core."""
    spent = [0]
    monkeypatch.setattr("kernelprof.benchmarking.host_timer.perf_counter_ns", lambda: spent[0])

    def call(us):
        spin(us)
        spent[0] += 1000 * us

    return lambda us, **_: lambda: call(us)


def test_the_fastest_wins_and_the_slow_get_little_time(exactly):
    found = kp.tune(exactly, {"us": [4000, 560, 500, 3000]})
    assert (found.best, found.ties, found.rejected) == ({"us": 500}, [], [])
    table = found.to_pandas().set_index("us")
    assert table.ratio[560] == pytest.approx(1.12, abs=0.03)
    assert table.samples[4000] < table.samples[500] and table.standing[4000] == "slower"
    assert warned(found, "No result was checked") and "Best: us=500" in repr(found)


def test_equal_candidates_tie(exactly):
    found = kp.tune(exactly, {"us": [300, 900], "twin": ["a", "b", "c"]})
    assert sorted(it["twin"] for it in [found.best, *found.ties] if it["us"] == 300) == [*"abc"]
    assert len(found.ties) == 2


def test_failures_are_rejected_with_their_reasons():
    out, calls = np.zeros_like(X), itertools.count()

    def make(kind):
        if kind == "uncompilable":
            raise SyntaxError("no such tile")

        def call():
            if kind == "raising" or (kind == "tiring" and next(calls) > 6):
                raise RuntimeError("too many resources")
            spin(500 * (kind == "right"))
            count = {"partial": -1, "idle": 0}.get(kind)
            np.multiply(X[:count], 3 if kind == "wrong" else 2, out=out[:count])
            return out

        return call

    kinds = ["right", "partial", "idle", "wrong", "raising", "uncompilable", "tiring"]
    found = kp.tune(make, {"kind": kinds}, reference=lambda: 2 * X)
    reasons = {params["kind"]: reason for params, reason in found.rejected}
    assert (found.best, sorted(reasons)) == ({"kind": "right"}, sorted(kinds[1:]))
    assert "it is wrong: 1 of 99 values differ" in reasons["partial"]
    assert "SyntaxError: no such tile" in reasons["uncompilable"]
    assert "while it was timed, it raised RuntimeError" in reasons["tiring"]
    assert not out.any()


def test_a_winner_that_goes_wrong_later_gives_way():
    def make(us):
        calls = itertools.count()
        return lambda: (spin(us), X * (us > 400 or next(calls) < 6))[1]

    found = kp.tune(make, {"us": [400, 480]}, reference=X.copy)
    assert found.best == {"us": 480} and "after many calls" in found.rejected[0].reason


def test_with_no_candidate_left_there_is_no_best():
    found = kp.tune(lambda k: lambda: k * X, {"k": [2, 3]}, reference=X.copy)
    assert found.best is None and repr(found).startswith("No candidate could be timed. 2 rejected.")


def test_inputs_are_restored_if_the_time_depends_on_them():
    def make(us):
        pending = np.ones(100)
        return lambda: (spin(us if pending[0] else 1000 - us), pending.fill(0))

    assert kp.tune(make, {"us": [200, 800]}).best == {"us": 200}


@pytest.mark.parametrize("compiling", [0, 0.1], ids=["racing", "compiling"])
def test_it_keeps_to_its_time(compiling, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr("kernelprof.benchmarking.host_timer.perf_counter_ns", lambda: now[0] * 1e9)

    def passing(seconds):
        now[0] += seconds

    def make(n):
        passing(compiling)
        return lambda: passing(0.002)

    found = kp.tune(make, {"n": range(40)}, max_seconds=1)
    assert found.best and now[0] <= 1
    assert ("untried" in set(found.to_pandas().standing)) == bool(compiling)


@pytest.mark.parametrize("after", [7, 16, 30], ids=["making", "starting", "racing"])
def test_ctrl_c_gives_the_best_so_far(after):
    calls = itertools.count()

    def make(us):
        def call():
            if next(calls) >= after:
                raise KeyboardInterrupt
            time.sleep(us / 1e6)

        return call

    found = kp.tune(make, {"us": [90_000, 1000, 60_000, 1001, 1002, 1003]}, max_seconds=None)
    assert found.best["us"] < 2000 and warned(found, "interrupted")


def test_it_saves_and_has_a_page(tmp_path):
    params = {"us": [100, 900], "type": [np.float32], "tile": [(8, 4)], "note": ["<b>"]}
    (found := kp.tune(lasting, params)).save(tmp_path / "t.kprof")
    again = kp.load(tmp_path / "t.kprof").tuning
    assert again.best == {"us": 100, "type": str(np.float32), "tile": [8, 4], "note": "<b>"}
    assert [it.ratio for it in again.candidates] == [it.ratio for it in found.candidates]
    command("report", tmp_path / "t.kprof", "-o", tmp_path / "t.html")
    assert (
        "Best: us=100" in (page := (tmp_path / "t.html").read_text()) and "note=&lt;b&gt;" in page
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((lambda n: n, {"n": [1]}), "must return the call"),
        ((lasting, {"us": 5}), "needs a list"),
        ((None, {}), "make_call must be a function"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(kp.UsageError, match=cause):
        kp.tune(*arguments)


def test_the_race_finds_the_best_in_noise_that_drifts():
    random, means = np.random.default_rng(0), np.log([1.5, 1.04, 1, 1, 2, 3, 1.1, 1.2])
    outcomes = []
    for _ in range(100):
        drift = random.normal(0, 0.02, 2000).cumsum()
        turns = means[:, None] + drift + random.exponential(0.08, (8, 2000))
        race = Race(list(range(8)))
        while not race.is_confirmed:
            race.look(turns[race.alive, : race.next_look])
        outcomes.append((race.best in (2, 3), {race.best, *race.ties} >= {2, 3}))
    assert (np.mean(outcomes, axis=0) >= 0.95).all()


def test_tritons_autotuner_takes_the_timer():
    import triton
    from triton.runtime.autotuner import Autotuner

    class Kernel:
        """A launch needs PyTorch on a GPU, so this one spins."""

        @staticmethod
        def fn(us):
            pass

        def run(self, us, **_):
            spin(us)

    configs = [triton.Config({"us": us}) for us in (900, 300, 600)]
    tuner = Autotuner(Kernel(), [], configs, [], None, None, do_bench=kp.do_bench)
    tuner.run()
    assert tuner.best_config.kwargs == {"us": 300}
    median, low, high = tuner.configs_timings[tuner.best_config]
    assert 0.3 <= low <= median <= high and median < 0.4
