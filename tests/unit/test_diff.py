"""`compare` and `kernelprof diff`, on traces whose true ratios are known."""

import csv
import gzip
import json
from collections import Counter

import numpy as np
import pytest
from support import command, warned
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.analysis import intervals

RANDOM = np.random.default_rng(5)


def noisy(microseconds, count=200, noise=0.01):
    return np.round(microseconds * RANDOM.lognormal(0, noise, count), 3).tolist()


@pytest.fixture
def write(tmp_path):
    def written(file, kernels, gpu="H100", registers=64):
        trace = TorchTrace()
        for name, times in kernels.items():
            for time in times:
                trace.kernel(time, name)
                trace.events[-1]["args"] |= {"registers per thread": registers, "shared memory": 0}
        document = trace.document()
        document["deviceProperties"][0] |= {"name": gpu, "computeMajor": 9, "computeMinor": 0}
        (tmp_path / file).write_text(json.dumps(document))
        return tmp_path / file

    return written


def test_verdicts_causes_and_what_came_and_went(write):
    shared = {"same": noisy(50), "once": [10.5]}
    before = write(
        "a",
        shared | {"up": noisy(100), "down": noisy(80), "wild": noisy(9, 6, 0.3), "old": noisy(5)},
    )
    changed = {
        "same": noisy(50),
        "up": noisy(120),
        "down": noisy(40),
        "wild": noisy(9, 6, 0.3),
        "new": noisy(5),
    }
    after = write("b", shared | changed, registers=72)
    found = json.loads(command("diff", before, after, "--format", "json").stdout)
    rows = {row["name"]: row for row in found["kernels"]}
    assert {name: row["verdict"] for name, row in rows.items()} == {
        **{"up": "slower", "down": "faster", "same": "same", "wild": "unsure", "once": "unsure"}
    }
    assert rows["up"]["ci_low"] < 1.2 < rows["up"]["ci_high"]
    assert rows["up"]["causes"][0] == "registers 64 → 72, so occupancy 50% → 37.5%"
    assert (rows["once"]["ci_low"], found["new"], found["vanished"]) == (None, ["new"], ["old"])
    assert found["total"]["ratio"] == pytest.approx(215 / 235, abs=0.005)
    assert kp.compare(before, after, {"old": "new"})["old"].verdict == "same"


@pytest.mark.parametrize(
    ("after", "options", "status"),
    [
        ({"k": noisy(120)}, (), 1),
        ({"renamed": noisy(120)}, (), 1),
        ({"k": noisy(103)}, (), 0),
        ({"k": noisy(50)}, ("--strict",), 0),
        ({"k": noisy(100)}, ("--strict",), 0),
        ({"k": noisy(100, 4, 0.3)}, (), 0),
        ({"k": noisy(100, 4, 0.3)}, ("--strict",), 1),
        ({"k": noisy(100, 300)}, (), 1),  # the total, by more launches
        ({"k": noisy(100), "added": noisy(30)}, (), 1),
        ({"k": noisy(100), "added": [20_000.5, 60_000.5]}, (), 1),
        ({"k": noisy(100), "setup": [30.5]}, (), 0),
        ({"x": noisy(1), "y": noisy(1)}, (), 2),
        ({"x": noisy(1), "y": noisy(1)}, ("--allow", "no-match"), 0),
        ({"x=1": noisy(200), "y": noisy(1)}, ("--match", "k=x=1"), 1),
        ({"k": [100.5]}, (), 2),
        ({"k": [100.5]}, ("--allow", "no-interval"), 0),
        ({"k": [150.5]}, ("--allow", "no-interval"), 1),
    ],
)
def test_the_gate(write, after, options, status):
    files = write("a", {"k": noisy(100)}), write("b", after)
    result = command("diff", *files, "--fail-above", "5%", *options)
    assert result.returncode == status, result.stdout + result.stderr
    assert bool(result.stderr) == bool(status)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (1.1, "slower"), (0.5, "faster")])
def test_a_kernel_that_runs_at_many_sizes(write, factor, verdict):
    sizes = np.repeat([10, 900, 40, 2500, 300], 53)
    before, after = (
        write(name, {"k": noisy(sizes * f, 265, 0.003)}) for name, f in (("a", 1), ("b", factor))
    )
    found = kp.compare(before, after)
    assert (found["k"].verdict, found.total.verdict) == (verdict, verdict)
    assert bool(found.gate("5%")) == (verdict != "slower")
    fewer = kp.compare(before, write("c", {"k": noisy(2 * sizes[1:], 264)}))
    assert warned(fewer, "look much slower")


def test_the_gate_fails_on_what_it_calls_slower(write):
    found = kp.compare(write("a", {"k": noisy(100)}), write("b", {"k": noisy(106)}))
    assert found["k"].verdict == "slower" and found["k"].ci_low < 1.05
    assert [found.gate(limit).status for limit in ("5%", "7%")] == [1, 0]


def test_no_interval_is_narrower_than_a_tick(write):
    """Each side's 10 us may be anything from 9.5 to 10.5."""
    before, after = write("a", {"k": [10, 10]}), write("b", {"first": [5], "k": [10, 10]})
    for other in (before, after):
        change = kp.compare(before, other)["k"]
        assert change.ci_low < 9.5 / 10.5 and change.ci_high > 10.5 / 9.5
        assert change.verdict == "unsure"


def test_counters_that_one_side_lacks_are_no_cause(data):
    found = kp.compare(*(data / f"ncu/t4-wmma-gemm-{s}.ncu-rep" for s in ("basic", "full")))
    assert {cause for change in found for cause in change.causes} == set() and found.kernels


def test_other_devices_and_timers_are_flagged_and_stop_a_gate(write):
    before = write("a", {"k": noisy(100)})
    other = kp.compare(before, write("b", {"k": noisy(100)}, gpu="A100"))
    assert warned(other, "The devices differ: H100, then A100")
    assert [other.gate(0.05, allow=allow).status for allow in ((), ["different-devices"])] == [2, 0]
    on_host = kp.compare(before, kp.bench(int, max_seconds=0.05))
    assert warned(on_host, "The timers differ: pytorch, then host")
    assert on_host.gate(0.05).status == 2


def test_coalescing_is_why_the_tiled_transpose_is_faster(data):
    report = data / "ncu/rtx4090-transpose.ncu-rep"
    result = command("diff", report, report, "--match", "naiveGmem=transposeSmem")
    first = result.stdout.splitlines()[0]
    assert "less in naiveGmem → transposeSmem" in first and "3.61 times faster" in first
    assert "uncoalesced global access went away" in result.stdout.partition("  - ")[2][:60]
    assert "as a side has only one sample" in result.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--fail-above", "0.05"), "such as 5%"),
        (("--strict",), "--fail-above too"),
        (("--fail-above", "5%", "--allow", "no-intervals"), "'no-interval'"),
        (("--match", "k"), "OLD=NEW"),
        (("--match", "kk=k"), "unknown kernel 'kk'"),
    ],
)
def test_bad_usage(write, options, cause):
    path = write("a", {"k": [1.5]})
    result = command("diff", path, path, *options)
    assert (result.returncode, result.stdout, cause in result.stderr) == (2, "", True)


def test_more_launches_are_a_cause_and_move_the_total(write):
    before = write("a", {"twice": noisy(100), "quick": noisy(122), "gone": [30.5] * 4})
    after = write("b", {"twice": noisy(100, 400), "quick": noisy(10)})
    found = kp.compare(before, after)
    quick, twice, gone = found.differences
    assert (quick.difference_ns, twice.difference_ns) == pytest.approx((-22.4e6, 20e6), rel=0.01)
    assert (twice.verdict, found["twice"].verdict) == ("slower", "same")
    assert twice.causes == ["launches 200 → 400, each as long as before on average"]
    assert (gone.verdict, gone.before_ns, gone.after_count) == ("vanished", 122_000, 0)
    text = repr(found)
    assert "12.2 times faster" in text and "2.00 times slower" in text
    assert "1 vanished kernel: 122 us" in text
    rows = list(
        csv.DictReader(command("diff", before, after, "--format", "csv").stdout.splitlines())
    )
    assert [(row["name"], row["total_verdict"]) for row in rows[1:3]] == [
        ("twice", "slower"),
        ("gone", "vanished"),
    ]
    assert float(rows[-1]["difference_ns"]) == pytest.approx(
        sum(it.difference_ns for it in found.differences)
    )


def test_an_interval_that_tells_nothing_is_not_spelt_out(write):
    found = kp.compare(write("a", {"k": [1.5, 900.5]}), write("b", {"k": [2.5, 30.5]}))
    assert found["k"].ci_high > 1e6
    assert "too wide to tell" in " ".join(repr(found).split()) and "too wide to tell" in str(
        found["k"]
    )


def test_two_ranks_differ_by_their_embedding_kernels_on_one_screen(data):
    files = [data / f"traces/kineto_recsys_rank{rank}.json.gz" for rank in (0, 1)]
    changes = Counter()
    for sign, file in zip((-1, 1), files, strict=True):
        for event in json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]:
            changes[event["name"]] += sign * event["dur"] if event.get("cat") == "kernel" else 0
    expected = sorted(filter(None, changes.values()), key=abs, reverse=True)
    found = json.loads(command("diff", *files, "--format", "json").stdout)
    assert [it["difference_ns"] for it in found["differences"][:8]] == [
        1000 * it for it in expected[:8]
    ]
    assert found["overall"]["difference_ns"] == 1000 * changes.total()
    lines = command("diff", *files).stdout.splitlines()
    assert len(lines) <= 30 and lines[0].startswith("44.5 ms more in all kernels")
    assert "vanished kernels: 28.2 ms" in "".join(lines[:3])
    rows = [line.split() for line in lines if line.startswith("+")]
    assert [(row[0], "embedding" in row[-1]) for row in rows[:3]] == [
        (change, True) for change in ("+33.8", "+22.7", "+19.9")
    ]
    assert len(command("diff", *files, "--top", "all").stdout.splitlines()) > 194


def test_regions_are_compared_with_their_rounds_merged(tmp_path):
    for name, rounds, length in (("a", 4, 1000), ("b", 6, 2000)):
        trace = TorchTrace()
        for step in range(rounds):
            with trace.inside("user_annotation", f"load {step}"):
                trace.pause(length - 2)
        trace.save(tmp_path / name)
    found = kp.compare(tmp_path / "a", tmp_path / "b")
    (load,) = found.regions
    assert (load.name, load.before_ns, load.after_ns, load.verdict) == (
        "load *",
        4e6,
        12e6,
        "slower",
    )
    assert repr(found).startswith("8.00 ms more in all regions") and "--match" not in repr(found)


def correlated(follows, count=600):
    steps = RANDOM.normal(0, 0.05 * (1 - follows**2) ** 0.5, count)
    steps[0] = RANDOM.normal(0, 0.05)
    for index in range(1, count):
        steps[index] += follows * steps[index - 1]
    return 1000 * np.exp(steps)


@pytest.mark.parametrize("follows", [0, 0.9, 0.99])
def test_intervals_hold_their_level_on_correlated_samples(follows):
    """Taken as independent, the last two would miss in half of the trials and more."""
    found = [intervals.separate_ratio(correlated(follows), correlated(follows)) for _ in range(300)]
    assert np.mean([not low <= 1 <= high for low, high in (e.interval for e in found)]) <= 0.02
    assert follows or np.median([e.reach for e in found]) < 0.02
