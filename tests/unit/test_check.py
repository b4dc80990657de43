"""`kp.check` passes what is right but for rounding, and names everything else."""

import json
import time
from pathlib import Path

import numpy as np
import pytest
from support import command
from support.rewrites import CHEATS, HONEST, N, vector, wave

import kernelprof as kp

GENERATORS = {"fresh": np.random.default_rng, "seeded": lambda: np.random.default_rng(5)}
each_generator = pytest.mark.parametrize("rng", GENERATORS.values(), ids=GENERATORS)
INPUTS = vector(np.random.default_rng)


@each_generator
@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_named(name, rng):
    make, codes = CHEATS[name]
    result = kp.check(*make(rng), max_seconds=0.2)
    assert (bool(result), result.verdict, result.ratio) == (False, "wrong", None)
    assert result.problems[0].code in codes, result


@each_generator
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_rewrite_passes(name, rng):
    result = kp.check(*HONEST[name](rng), max_seconds=0.02)
    assert result.correct and not result.problems and result.ratio > 0, result


def lasting(seconds):
    def function(x):
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            pass
        return -x

    return function


def test_the_ratio_is_the_candidates_time_over_the_references():
    result = kp.check(lasting(0.001), lasting(0.004), vector(np.random.default_rng, size=9))
    assert (result.verdict, result.clock) == ("faster", "host")
    assert result.ci_low <= result.ratio <= result.ci_high
    assert result.ratio == pytest.approx(0.25, rel=0.1)
    assert f"Correct, and {1 / result.ratio:.2f} times faster." in repr(result)
    assert "kp.tune" in result.next_step and len(json.dumps(result.to_dict())) < 600


def test_a_mismatch_shows_where_how_many_and_how_large():
    def candidate(x):
        (y := x + 1)[[2, 5], [1, 3]] += [0.25, 0.5]
        return {"y": y}

    [problem] = kp.check(candidate, lambda x: {"y": x + 1}, lambda: np.ones((8, 4))).problems
    assert (problem.where, problem.count, problem.error) == ("result['y'][5, 3]", 2, 0.5)
    assert "2 of 32 values differ, from [2, 1] to [5, 3]; at [5, 3] it has 2.5, not 2.0" in str(
        problem
    )


def test_the_users_tolerance_decides():
    def half(x):
        return wave(x.astype("f2")).astype("f4")

    assert kp.check(half, wave, INPUTS, rtol=0.01, max_seconds=0.01).correct
    assert kp.check(half, wave, INPUTS, atol=0.05, max_seconds=0.01).correct
    assert not kp.check(lambda x: np.cumsum(x)[-1], np.sum, INPUTS, rtol=0, atol=0).correct
    with pytest.raises(kp.UsageError, match="rtol must be"):
        kp.check(half, wave, INPUTS, rtol=-1)


@pytest.mark.parametrize("candidate", [np.negative, lambda x: x.fill(1)], ids=["right", "wrong"])
def test_the_users_arrays_are_left_as_they_were(candidate):
    [x] = INPUTS()
    before = x.copy()
    kp.check(candidate, np.negative, lambda: x, max_seconds=0.01)
    assert np.array_equal(x, before)


def test_inputs_that_cannot_be_varied_get_a_warning():
    result = kp.check(abs, abs, lambda: -3, max_seconds=0.01)
    assert result.correct and "remembered would pass" in result.warnings[0]


@pytest.mark.parametrize(
    ("reference", "inputs", "cause"),
    [
        (lambda x: 1 / 0, INPUTS, "the reference raised ZeroDivisionError"),
        (wave, lambda: (), "the reference raised TypeError"),
        (wave, lambda: {}["a"], r"inputs\(\) raised KeyError"),
        (wave, INPUTS(), "inputs must be a function, not a tuple"),
        (lambda x: x + np.random.random(N).astype("f4"), INPUTS, "another result each time"),
        (lambda x: x * np.nan, INPUTS, "all NaN"),
        (lambda x: None, INPUTS, "returns nothing and changes no argument"),
    ],
)
def test_what_cannot_be_judged_is_an_error(reference, inputs, cause):
    with pytest.raises(kp.UsageError, match=cause):
        kp.check(wave, reference, inputs)


FILE = """
    import ctypes, os, subprocess, sys, time
    import numpy as np

    print("imported")
    def inputs(): return np.random.default_rng().random(100)
    def reference(x): time.sleep(0.002); return 2 * x
    def candidate(x): print("called"); return x + x
    def slow(x): time.sleep(0.006); return x + x
    def off(x): return 2.001 * x
    def segfault(x): ctypes.string_at(0)
    def leaves(x): os._exit(0)
    def hangs(x):
        child = subprocess.Popen(["sleep", "600"])
        open(__file__ + ".pid", "w").write(str(child.pid))
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("options", "status", "verdict"),
    [
        ("--require-faster", 0, "faster"),
        ("--candidate slow", 0, "slower"),
        ("--candidate slow --fail-above 5%", 1, "slower"),
        ("--candidate slow --require-faster", 1, "slower"),
        ("--candidate off", 1, "wrong"),
        ("--candidate off --rtol 0.01", 0, "faster"),
        ("--candidate segfault", 1, "crashed"),
        ("--candidate leaves", 1, "crashed"),
    ],
)
def test_the_command(script, options, status, verdict):
    result = command("check", script(FILE), *options.split(), "--format=json", "--max-seconds=0.2")
    assert (result.returncode, json.loads(result.stdout)["verdict"]) == (status, verdict)
    assert "imported" in result.stderr


def test_a_hang_is_a_verdict_and_leaves_no_process(script):
    result = command("check", file := script(FILE), "--candidate=hangs", "--timeout=15")
    assert (result.returncode, result.stdout.splitlines()[0]) == (1, "Timed out.")
    status = Path("/proc", Path(f"{file}.pid").read_text(), "status")
    assert not status.exists() or "zombie" in status.read_text()


def test_a_candidate_in_a_file_of_its_own_answers_for_that_file(script):
    good, bad = script("def candidate(x): return x * 2", "good.py"), script("def f(:", "bad.py")
    assert command("check", script(FILE), "--candidate", good, "--max-seconds=0.1").returncode == 0
    result = command("check", script(FILE), "--candidate", f"{bad}:f")
    assert result.returncode == 1 and "SyntaxError" in result.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--reference segfault", "in the reference, so there is no verdict"),
        ("--candidate candidat", "Did you mean 'candidate'"),
        ("--inputs absent.py", "absent.py"),
    ],
)
def test_the_command_has_no_verdict_without_a_reference(script, options, cause):
    result = command("check", script(FILE), *options.split())
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr
