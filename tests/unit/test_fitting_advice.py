"""A fix must be able to work for this launch, and for whoever can change it."""

import json

import pytest
from support import command
from support.counters import ACTIVE, DURATION, ISSUE_RATE, WAVES, elapsed, found, throughputs
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.hardware.opcode_counts import contribution
from kernelprof.model.library import library_kernel

H100 = {"id": 0, "name": "H100", "numSms": 132, "computeMajor": 9, "computeMinor": 0}
SHAPE = {"launch__grid_size": 1000, "launch__block_size": 256, "gpc__cycles_elapsed.max": 800_000}
SHAPE |= {"device__attribute_multiprocessor_count": 100}  # 10,000 cycles a warp


@pytest.fixture
def traced(tmp_path):
    """The advice on kernels that each have a name, a start, a length and further arguments."""

    def advise(*kernels):
        events = [
            {
                "ph": "X",
                "cat": "kernel",
                "name": name,
                "pid": 0,
                "tid": 7,
                "ts": start,
                "dur": length,
            }
            | {"args": {"device": 0, "stream": n, "correlation": n, "block": [256, 1, 1]} | args}
            for n, (name, start, length, args) in enumerate(kernels, 1)
        ]
        document = {"schemaVersion": 1, "deviceProperties": [H100], "traceEvents": events}
        (path := tmp_path / "t.json").write_text(json.dumps(document))
        return kp.load(path).advice()

    return advise


def resources(blocks, registers=32, shared=0, threads=256):
    shape = {"grid": [blocks, 1, 1], "block": [threads, 1, 1]}
    return shape | {"registers per thread": registers, "shared memory": shared}


def stalled(**cycles):
    named = {
        f"smsp__average_warps_issue_stalled_{r}_per_issue_active.ratio": n
        for r, n in cycles.items()
    }
    return named | {"smsp__average_warp_latency_per_inst_issued.ratio": 10, ISSUE_RATE: 0.3}


def opcodes(**per_warp):
    return {
        f"sass__inst_executed_per_opcode[{op}]": 8000 * n
        for op, n in (per_warp | {"EXIT": 1}).items()
    }


def test_bytes_and_a_time_give_a_bound(tmp_path):
    values = {
        "dram__bytes_read.sum": 420e6,
        "dram__bytes_write.sum": 0,
        DURATION: 300_000,
        "device__attribute_memory_clock_rate": 1_215_000,
        "device__attribute_global_memory_bus_width": 5120,
        WAVES: 3.2,
    }
    rows = ["ID,Kernel Name", ",", "0,k"]
    cells = values, ["byte", "byte", "nsecond", "", "", ""], map(str, values.values())
    lines = [",".join([row, *more]) for row, more in zip(rows, cells, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join([*lines, ""]))
    (diagnosis,) = kp.load(tmp_path / "a.csv").advice().diagnoses
    assert diagnosis.limit_percent == pytest.approx(100 * 420e6 / 300e-6 / 1555.2e9)
    assert diagnosis.headline.startswith("at the memory limit") and diagnosis.change == "fusion"


def test_a_section_without_the_throughputs_gives_a_bound():
    metrics = {f"sm__pipe_fp64_cycles_active{ACTIVE}": 95}
    metrics |= {"sm__cycles_active.avg": 900, "gpc__cycles_elapsed.max": 1000}
    (diagnosis,) = kp.rules.evaluate(metrics, (9, 0)).diagnoses
    assert (diagnosis.bound, diagnosis.limit_percent) == ("compute", pytest.approx(85.5))


@pytest.mark.parametrize(
    ("waves", "change"), [(0.5, "grid_size"), (1.5, None), (9, "more_work_per_thread")]
)
def test_only_a_grid_of_many_waves_is_told_to_shrink(waves, change):
    metrics = {f"sm__warps_active{ACTIVE}": 48, "sm__maximum_warps_per_active_cycle_pct": 100}
    (finding,) = found("AchievedOccupancy", metrics | throughputs(5, 62) | {WAVES: waves})
    assert finding.change == change
    assert ("fewer blocks" in (finding.fix or "")) == (waves == 9)


@pytest.mark.parametrize(
    ("second_start", "small"), [(1000, set()), (5000, {"a", "b"}), (9000, {"a", "b"})]
)
def test_grids_that_share_the_gpu_are_not_small(traced, second_start, small):
    advice = traced(("a", 1000, 5000, resources(20)), ("b", second_start, 5000, resources(112)))
    assert {it.kernel for it in advice if it.title == "Small Grid"} == small
    assert any(it.change == "grid_size" for it in advice.diagnoses) == bool(small)


@pytest.mark.parametrize(("blocks", "change"), [(1056 + 100, "grid_size"), (4 * 1056 + 900, None)])
def test_a_small_tail_is_no_next_step(traced, blocks, change):
    assert traced(("k", 0, 900, resources(blocks))).diagnoses[0].change == change


@pytest.mark.parametrize(
    ("demand", "words"),
    [
        # Two blocks of 12 warps leave 65,536 / 768 registers each, and half of 228 KiB less 1.
        ((168, 210_000, 384), "80 registers a thread instead of 168, and 115,712 bytes"),
        ((72, 0, 256), "-maxrregcount=64, or __launch_bounds__(256, 4)"),
        ((136, 0, 256), "-maxrregcount=128"),
        ((255, 0, 256), "only with 128 registers a thread instead of 255"),
        ((16, 0, 32), "Blocks of 256 threads"),
    ],
)
def test_more_occupancy_takes_this_kernels_numbers(traced, demand, words):
    advice = traced(("k", 0, 900, resources(10**5, *demand)))
    (finding,) = (it for it in advice if it.rule == "TheoreticalOccupancy")
    assert words in finding.fix
    assert ("maxrregcount" in finding.fix) == ("maxrregcount" in words)


@pytest.mark.parametrize(
    ("counts", "fixable"),
    [
        ({"FADD": 9, "FMUL": 9}, True),
        ({"FADD": 9, "FMUL": 9, "FFMA": 9}, False),
        ({"FADD": 9}, False),
    ],
)
def test_what_the_compiler_could_not_fuse_is_left(counts, fixable):
    (finding,) = found("FPInstructions", opcodes(**counts))
    assert (bool(finding.fix), finding.minor) == (fixable, not fixable)


@pytest.mark.parametrize(("copies", "has_gain"), [({"LDGSTS": 9}, True), ({"UTMALDG": 9}, False)])
def test_a_tiled_product_that_waits_is_told_to_pipeline(copies, has_gain):
    metrics = elapsed(sm__pipe_tensor_cycles_active=30, l1tex__data_pipe_lsu_wavefronts=30)
    metrics["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed"] = 25
    metrics |= throughputs(30, 30) | SHAPE | stalled(long_scoreboard=5) | opcodes(**copies)
    fixes = {it.change: it.expected_gain_percent for it in kp.rules.evaluate(metrics, (9, 0))}
    waits = 1 - 2 * 0.3**4  # a quarter of which go
    expected = 100 * (1 - (2 * 0.3**4 + waits * 0.75**4) ** 0.25)
    assert fixes["pipelining"] == (pytest.approx(expected) if has_gain else None)


@pytest.mark.parametrize(("conversions", "titles"), [(0, ["Float64 Division"]), (4, [])])
def test_a_live_profile_tells_divisions_from_conversions(conversions, titles):
    """Each warp has 500 special instructions and 4,000 float64 multiply-adds."""
    rate = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum.per_cycle_elapsed"
    metrics = {rate.format("dfma"): 1280, rate.format("conversion"): 40 * conversions}
    metrics |= elapsed(
        sm__inst_executed_pipe_xu=10, sm__pipe_fp64_cycles_active=80, sm__issue_active=30
    )
    findings = found("SlowArithmetic", metrics | SHAPE | throughputs(80, 5))
    assert [it.title for it in findings] == titles
    assert all(
        "500 a thread" in it.message and "88% of its float64" in it.message for it in findings
    )


def test_contention_in_shared_memory_and_local_traffic():
    wavefronts = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum"
    metrics = {wavefronts: 800, f"{wavefronts}.pct_of_peak_sustained_elapsed": 60}
    metrics |= {"smsp__inst_executed_op_shared_atom.sum": 100}
    sectors = "l1tex__t_sectors_pipe_lsu_mem_{}.sum"
    metrics |= {sectors.format(it): 100 for it in ("local_op_ld", "local_op_st", "global_op_ld")}
    messages = {it.change: it.message for it in kp.rules.evaluate(metrics, (9, 0))}
    assert "takes 8.0 wavefronts" in messages["atomics"]
    assert messages["spills"].startswith("67% of the sectors")


@pytest.mark.parametrize(
    ("instruction", "precision", "operations"),
    [
        ("HMMA.1688.F32.TF32", "tf32", 2 * 16 * 8 * 8),
        ("IMMA.16832.S8.S8", "int8", 2 * 16 * 8 * 32),
        ("DMMA.884", "fp64", 2 * 8 * 8 * 4),
        ("QGMMA.64x256x32.F32.E4M3.E4M3", "fp8", 2 * 64 * 256 * 32 / 4),
        # Four products of 8 by 8 by 4, in four steps with float32 sums and in two with float16.
        ("HMMA.884.F32.F32.STEP0", "fp16", 4 * 2 * 256 / 4),
        ("HMMA.884.F16.F16.STEP1", "fp16", 4 * 2 * 256 / 2),
    ],
)
def test_a_tensor_instruction_does_its_shapes_work(instruction, precision, operations):
    name, amount = contribution(instruction)
    assert (name.rpartition("_")[2], amount) == (precision, operations)


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("ampere_sgemm_128x64_nn", "cuBLAS"),
        ("turing_fp16_s1688gemm_fp16_128x128_ldg8_f2f_nn", "cuBLAS"),
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT", "cuBLAS"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc", "cuDNN"),
        ("volta_scudnn_128x64_relu_interior_nn_v1", "cuDNN"),
        ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "NCCL"),
        (
            "void at::native::(anonymous namespace)::cunn_SoftMaxForward<4, float>(float*)",
            "PyTorch",
        ),
        ("triton_poi_fused_add_0", "PyTorch"),
        ("cupy_add__float32_float32_float32", "CuPy"),
        ("void cub::CUB_200600_NS::DeviceScanKernel<int>(int*)", "CUB"),
        ("sgemm_128x64(float*)", None),
        ("ampere_sgemm(float*)", None),
        ("my_cudnn_like_conv(float*)", None),
        ("void mine<float>(at::GenericPackedTensorAccessor<float>, cub::Sum, thrust::pair)", None),
        ("gemv_kernel(double*)", None),
    ],
)
def test_a_library_is_told_by_its_kernels_name(name, library):
    assert getattr(library_kernel(name), "library", None) == library


def test_a_library_gets_no_fix_of_its_code_and_fused_work_is_left(traced):
    hungry = resources(10**5, registers=168)
    names = (
        "mine",
        "triton_poi_fused_add_0",
        "void at::native::vectorized_elementwise_kernel<4>()",
    )
    advice = traced(*((name, 1000 * n, 1000, hungry) for n, name in enumerate(names)))
    assert {it.full_name: it.change for it in advice.diagnoses} == dict(
        zip(names, ("occupancy", None, "fusion"), strict=True)
    )
    assert [it.fix.count("torch.compile") for it in advice.steps if it.change == "fusion"] == [1]


def test_one_change_in_the_caller_is_one_step(traced):
    advice = traced(*((f"ampere_sgemm_128x{n}_nn", 100 * n, n, resources(10**5)) for n in (32, 64)))
    (step,) = (it for it in advice.steps if it.scope == "launch")
    assert (len(step.kernels), step.at_stake_ns, step.saving_ns) == (2, 96_000, None)


def test_the_screen_shows_a_users_finding_that_has_no_fix(tmp_path, script):
    (trace := TorchTrace()).kernel(900)
    source = """
        import kernelprof as kp

        @kp.rule(metrics=["launch__grid_size"])
        def house_style(metrics):
            return "Grids must be powers of two."
    """
    shown = command("analyze", trace.save(tmp_path / "t.json"), "--rules", script(source)).stdout
    assert "house_style in step. Grids must be powers of two." in shown


def test_a_change_must_be_one_of_the_kinds():
    with pytest.raises(kp.KernelprofError, match="mean 'coalesce'"):
        kp.rules.Fix("step", "How.", change="coalesc")
