"""Gains, headlines and ranking, and `kernelprof analyze`'s options."""

import json
import sys
from pathlib import Path

import pytest
from support import command, python
from support.counters import DURATION, ISSUE_RATE, WAVES, elapsed, found, sectors, throughputs

import kernelprof as kp

ROOT = Path(__file__).resolve().parents[2]
STRIDED = sectors("ld", 3200, 100, 4)  # seven eighths are waste


def smooth_gain(after, before, waits_left):
    """The model of docs/advice.md, where no unit's ceiling is reached."""
    waits = 1 - sum(load**4 for load in before)
    return 100 * (1 - (sum(load**4 for load in after) + waits * waits_left**4) ** 0.25)


@pytest.fixture(scope="module")
def transposes(data):
    return data / "ncu/rtx4090-transpose.ncu-rep"


@pytest.mark.parametrize(
    ("loads", "gain"),
    [
        # An eighth of L2's work is left, and of the waits for it, which have 6400 of 6425 parts.
        (
            elapsed(lts__t_sectors=80) | throughputs(5, 80),
            smooth_gain([0.1, 0.05], [0.8, 0.05], 1 - 7 / 8 * 6400 / 6425),
        ),
        # The schedulers' work stays, and takes half the time that they can be kept busy for.
        (elapsed(lts__t_sectors=80, sm__issue_active=45) | throughputs(45, 80), 50),
        (elapsed(lts__t_sectors=40, gpu__dram_throughput=90) | throughputs(5, 90), 0),
        (elapsed(lts__t_sectors=80) | throughputs(5, 80) | {DURATION: 2500}, 20),
        (elapsed(lts__t_sectors=80), None),
    ],
)
def test_a_gain_respects_the_limits_that_the_fix_leaves(loads, gain):
    (finding,) = found("UncoalescedGlobalAccess", STRIDED | loads)
    assert finding.expected_gain_percent == pytest.approx(gain)


@pytest.mark.parametrize(
    ("waves", "gain"),
    [
        (0.9, 0),
        (1.25, smooth_gain([0.45] * 2, [0.45] * 2, 1 / 1.25)),
        (10, smooth_gain([0.45] * 2, [0.45] * 2, 1 / 4)),
    ],
)
def test_more_occupancy_helps_only_blocks_that_wait(waves, gain):
    metrics = throughputs(45, 45) | {ISSUE_RATE: 0.2, WAVES: waves}
    metrics |= {
        f"launch__occupancy_limit_{n}": 2 for n in ("blocks", "registers", "shared_mem", "warps")
    }
    (finding,) = found(
        "TheoreticalOccupancy", metrics | {"smsp__maximum_warps_avg_per_active_cycle": 4}
    )
    assert finding.expected_gain_percent == pytest.approx(gain)


@pytest.mark.parametrize(
    ("metrics", "bound", "start"),
    [
        (throughputs(20, 85), "memory", "at the memory limit"),
        (throughputs(70, 20), "compute", "compute-bound"),
        (throughputs(20, 30) | {WAVES: 9}, "latency", "latency-bound"),
        (throughputs(20, 30) | {WAVES: 0.1}, "launch", "launch-bound (the grid fills 10.0%"),
        (throughputs(20, 30) | {DURATION: 3000}, "launch", "launch-bound (only 3.00 us"),
        (elapsed(gpu__dram_throughput=20), None, "bound unknown"),
    ],
)
def test_the_headline_names_the_bound(metrics, bound, start):
    advice = kp.rules.evaluate(metrics, (9, 0))
    assert advice.diagnoses[0].bound == bound
    assert repr(advice).startswith(start)
    assert "Next: " in repr(advice).splitlines()[0]


@pytest.mark.parametrize(
    ("language", "words"),
    [("numba", "cuda.grid(2)"), ("cupy", "cupy."), ("triton", "tl.arange"), ("cuda", "__shared__")],
)
def test_the_fix_is_in_the_kernels_language(language, words):
    assert words in kp.rules.evaluate(STRIDED, (9, 0), language=language)[0].fix


def test_a_report_tells_triton_from_cuda(data):
    diagnoses = kp.load(data / "ncu/gh200-triton-silu-full.ncu-rep").advice().diagnoses
    languages = {diagnosis.kernel[:4]: diagnosis.language for diagnosis in diagnoses}
    assert languages == {"silu": "triton", "dist": "cuda"}


def test_gains_are_close_to_what_the_fixed_twins_gained(transposes):
    p = kp.load(transposes)
    advice = p.advice()

    def gained(before, after):
        return 100 * (1 - p[after].total_ns / p[before].total_ns)

    assert (advice[0].kernel, advice[0].rule) == ("naiveGmem", "UncoalescedGlobalAccess")
    coalescing = gained("naiveGmem", "transposeSmem")
    assert advice[0].expected_gain_percent == pytest.approx(coalescing, abs=5)
    (conflicts,) = (finding for finding in advice if finding.rule == "SharedMemoryConflicts")
    padding = gained("transposeSmem", "transposeSmemPad")
    assert conflicts.expected_gain_percent == pytest.approx(padding, abs=5)
    headlines = {diagnosis.kernel: diagnosis.headline for diagnosis in advice.diagnoses}
    assert "Next: coalesce the global stores" in headlines["naiveGmem"]
    assert headlines["copyGmem"].startswith("at the memory limit")


def test_findings_are_ranked_by_the_time_of_all_launches_and_merged(tmp_path):
    names = ["ID", "Kernel Name", "Block Size", DURATION, *throughputs(0, 0)]
    launches = [("rare", 1, 50), *[("often", 48, 40)] * 10]
    rows = [
        f'{i},{name},"({threads}, 1, 1)",{us},45,45'
        for i, (name, threads, us) in enumerate(launches)
    ]
    (tmp_path / "a.csv").write_text("\n".join([",".join(names), ",,,us,%,%", *rows, ""]))
    advice = kp.load(tmp_path / "a.csv").advice(rule="LaunchConfiguration")
    # A quarter of the lanes idle in one, and 31 of 32 in the other.
    assert [finding.kernel for finding in advice] == ["often"] * 10 + ["rare"]
    loads = [0.45, 0.45]
    assert advice[0].saving_ns == pytest.approx(4000 * smooth_gain(loads, loads, 3 / 4))
    assert advice[-1].saving_ns == pytest.approx(500 * smooth_gain(loads, loads, 1 / 32))
    assert repr(advice).count("Block Size") == 2
    assert "Found in 10 launches" in repr(advice)


def test_kernel_and_rule_narrow_the_advice(transposes):
    options = ("--kernel", "transposeSmem*", "--rule", "cpistall", "--format", "json")
    document = json.loads(command("analyze", transposes, *options).stdout)
    assert {(f["rule"], f["launch"]) for f in document["findings"]} == {
        ("CPIStall", n) for n in (2, 3, 4)
    }
    assert len(document["diagnoses"]) == 3


def test_all_explains_the_minor_findings(transposes):
    brief, full = (
        command("analyze", transposes, *more).stdout for more in (("--kernel", "*"), ("--all",))
    )
    assert "Drain Stalls" in brief
    assert "at their exit" not in brief and "at their exit" in full


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (("--fail-on", "optimization"), 1, "or worse"),
        (("--fail-on", "warning"), 0, ""),
        (("--fail-on", "optimization", "--kernel", "copy*", "--rule", "ThreadDivergence"), 0, ""),
        (
            ("--fail-on", "error", "--rule", "WorkloadImbalance,CPIStall"),
            2,
            "for WorkloadImbalance",
        ),
        (("--kernel", "naivGmem"), 2, "naiveGmem"),
        (("--rule", "CPIStal"), 2, "CPIStall"),
        (("--language", "rust"), 2, "numba"),
    ],
)
def test_exit_status(transposes, options, status, message):
    result = command("analyze", transposes, *options)
    assert result.returncode == status
    assert message in result.stderr


def test_minor_findings_fail_only_if_their_rule_is_named(data):
    path = data / "ncu/rtx4090-transpose.ncu-rep"
    found = [f for f in kp.load(path).advice(kernel="copyGmem") if f.severity == "optimization"]
    assert found and all(finding.minor for finding in found)
    gate = ("analyze", path, "--kernel", "copyGmem", "--fail-on", "optimization")
    assert [command(*gate, *more).returncode for more in ((), ("--rule", found[0].rule))] == [0, 1]


def test_auto_finds_the_full_sets_lead_with_a_third_of_its_passes(data):
    result = python(ROOT / "benchmarks/passes.py", data / "ncu", "--json")
    measured = json.loads(result.stdout)
    assert len(measured["kernels"]) > 15
    assert measured["agreement"] >= 0.9
    assert measured["cost"] <= 1 / 3


def test_the_manual_of_the_rules_is_current():
    assert python(ROOT / "docs/write_rules.py").stdout == (ROOT / "docs/rules.md").read_text(), (
        f"run: {sys.executable} docs/write_rules.py > docs/rules.md"
    )


def test_explain_with_no_gpu_calls_once_and_says_so():
    source = "import kernelprof as kp; print(kp.explain(print, ('called',)))"
    result = python("-c", source, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.stdout.startswith("called\nNothing was checked")
