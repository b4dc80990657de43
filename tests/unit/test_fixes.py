"""The advice on real kernels whose fix, and its gain, are known."""

import json
from pathlib import Path

import pytest
from support import command, python

import kernelprof as kp

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def scored(data):
    return json.loads(python(ROOT / "benchmarks/fixes.py", data / "fixes", "--json").stdout)


@pytest.fixture
def advice(data):
    return lambda name, **choice: kp.load(next(data.glob(f"*/{name}.ncu-rep*"))).advice(**choice)


@pytest.mark.parametrize("constants", ["score", "left_out"])
def test_the_score_holds(scored, constants):
    score = scored[constants]
    assert (score["pairs"], score["large"], score["small"]) == (40, 16, 21)
    assert score["error_of_a_constant"] == pytest.approx(19.8, abs=0.05)  # as the data's README has
    assert score["named"] >= 15 and score["led"] >= 12
    assert score["error"] <= 5
    assert score["false_promises"] <= 1
    assert score["in_range"] >= 0.79 * score["ranged"] and score["median_width"] <= 25


@pytest.mark.parametrize(
    ("report", "kernel", "change", "words"),
    [
        ("rtx3080-sgemm-naive", "*", "data_reuse", "__shared__"),
        ("rtx3080-sgemm-tile16", "*", "data_reuse", "sums in registers"),
        ("t4-wmma-gemm-basic", "wmma_gemm", "data_reuse", "__shared__"),
        ("gtx1660s-dot-product-full", "dot_prod_naive", "atomics", "shared memory"),
        ("rtx3080-reduce-v3", "*", "barriers", "__shfl_down_sync"),
        ("v100-weather-divide", "compute_tendencies_x*", "division", "1 / d"),
        ("h100-wgmma-5-stages", "*", "occupancy", "blocks of 384 threads"),
        ("rtx3080-sgemm-vs-cublas-full", "Kernel*", "tensor_cores", "16-bit"),
    ],
)
def test_the_next_step_is_an_experts(advice, report, kernel, change, words):
    diagnosis = advice(report, kernel=kernel).diagnoses[0]
    assert (diagnosis.change, diagnosis.done) == (change, False)
    assert words in diagnosis.fix


def test_idle_warps_are_not_divergence(advice):
    def fix(name):
        (finding,) = advice(name, rule="ThreadDivergence")
        return finding.change

    assert (fix("rtx3080-reduce-v0"), fix("rtx3080-reduce-v3")) == ("divergence", None)


def test_a_kernel_at_the_limit_of_dram_is_done(advice):
    found = advice("rtx3080-reduce-v7")
    assert found.diagnoses[0].done and "It is done" in found.diagnoses[0].headline
    assert found.steps == []


def test_a_debug_build_leads_and_nothing_else_is_trusted(advice):
    found = advice("rtx3080-gemv-plain-debug")
    assert [(it.change, it.expected_gain_percent > 50) for it in found.diagnoses] == [
        ("debug", True)
    ]
    assert {finding.change for finding in found} == {"debug", None}
    # Triton's cubins have debugging information too, and are optimised.
    assert "debug" not in {finding.change for finding in advice("gh200-triton-silu-full")}


def test_the_instructions_alone_show_a_debug_build(data):
    def change(name):
        metrics = kp.load(data / f"fixes/{name}.ncu-rep.xz").records[0].metrics
        counts = {name: value for name, value in metrics.items() if name.startswith("sass__")}
        return kp.rules.evaluate(counts, (8, 6)).diagnoses[0].change

    assert (change("rtx3080-gemv-shared-debug"), change("rtx3080-relu-scalar")) == ("debug", None)


def test_a_saved_report_keeps_what_its_cubin_and_opcodes_told(data, tmp_path):
    profile = kp.load(data / "fixes/rtx3080-gemv-plain-debug.ncu-rep.xz")
    profile.save(tmp_path / "p.kprof")
    assert kp.load(tmp_path / "p.kprof").advice().to_dict() == profile.advice().to_dict()


def test_tensor_cores_are_suggested_only_where_there_are_some(advice):
    changes = [
        {it.change for it in advice(f"{gpu}-sgemm-naive")} for gpu in ("rtx3080", "gtx1660s")
    ]
    assert ["tensor_cores" in it for it in changes] == [True, False]


def test_atomics_that_take_the_time_leave_other_fixes_little(advice):
    found = advice("rtx3050-clahe-8x8", kernel="calculate_hist*")
    # Blocks of 256 threads were measured to be 2% slower.
    assert max(it.expected_gain_percent for it in found if it.change == "block_size") < 15


@pytest.mark.parametrize(
    ("report", "kernel", "precision", "operations", "peak_share"),
    [
        # The shares are those that the reports state, or for the H100 its tensor pipe's load.
        ("rtx5090-flash-attention-full", "*", "bf16", 8_858_370_048, 0.412),
        ("t4-wmma-gemm-full", "wmma_gemm", "fp16", 2 * 4096**3, 0.0586),
        ("h100-wgmma-5-stages", "*", "bf16", 2 * 8192**3, 0.349),
        ("h100-sgemm-2d", "*", "fp32", 2 * 8192**3, 0.385),
    ],
)
def test_work_is_held_against_its_own_ceiling(
    advice, report, kernel, precision, operations, peak_share
):
    (it,) = advice(report, kernel=kernel).diagnoses
    assert it.precision == precision
    assert it.flops_per_second * it.total_ns / it.launches / 1e9 == pytest.approx(
        operations, rel=0.01
    )
    assert it.peak_share == pytest.approx(peak_share, rel=0.02)
    assert it.peak_share <= it.roof_share <= 1


def test_counts_by_opcode_agree_with_the_hardwares_own(data):
    for report, precision, path in (
        ("rtx5090-flash-attention-full", "bf16", "bf16_dst_fp32"),
        ("t4-wmma-gemm-full", "fp16", "fp16_bf16_tf32_dst_fp32"),
    ):
        metrics = kp.load(data / f"ncu/{report}.ncu-rep").records[-1].metrics
        counted = metrics[f"sm__ops_path_tensor_src_{path}.sum"]
        assert metrics[f"derived__kernelprof_tensor_operations_{precision}"] == counted > 0


def test_a_trace_of_libraries_gets_one_screen_for_their_caller(data):
    path = data / "traces/kineto_resnet50_2021.json.gz"
    brief, full = (command("analyze", path, *more).stdout for more in ((), ("--all",)))
    assert len(brief.splitlines()) <= 40
    assert "1. Use mixed precision: at most" in brief and "torch.autocast" in brief
    assert not any(it in full for it in ("__launch_bounds__", "maxrregcount", "Nsight Compute's"))
    assert full.count('metrics="auto"') == 1 and "record more counters" not in full
    found = kp.load(path).advice()
    assert {it.library for it in found.diagnoses} == {"cuBLAS", "cuDNN", "PyTorch"}
    assert {it.change for it in found} <= {
        None,
        "tensor_cores",
        "fusion",
        "graph",
        "grid_size",
        "other",
    }


def test_work_in_a_graph_is_not_told_to_use_one(data):
    found = kp.load(data / "traces/kineto_cuda_graph_replay.json.gz").advice()
    # One kernel of the trace is launched by calls of its own, 16 times.
    assert [it.launches for it in found.diagnoses if it.change == "graph"] == [16]
    assert sum(it.next_step == "fuse it with its neighbours" for it in found.diagnoses) > 5
