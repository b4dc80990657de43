"""The report's numbers, against arithmetic and against what the real files say in other ways."""

import dataclasses
import json
import re

import numpy as np
import pytest
from support.browser import page_data, words
from support.recordings import analysis_of, profile_of
from support.traces import TorchTrace, strings, write_export

import kernelprof as kp
from kernelprof.analysis import durations
from kernelprof.analysis.tracks import tracks
from kernelprof.common import columns
from kernelprof.formats.tables import table_from_rows
from kernelprof.hardware import roofline
from kernelprof.model.compiled import CompiledKernel, SourceLine
from kernelprof.model.cpu import NUMBA, SCALAR_FLOAT, UNITS, CpuProfile, Site
from kernelprof.model.device import Device
from kernelprof.model.notice import Notice
from kernelprof.model.recording import LAUNCHES, Recording
from kernelprof.report.html import source
from kernelprof.rules import loads

RATE = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum.per_cycle_elapsed"
PEAK = "sm__sass_thread_inst_executed_op_{}fma_pred_on.sum.peak_sustained"


@pytest.fixture
def written(tmp_path):
    """A profile's page: its text, and its data."""

    def write(profile):
        profile.report(path := tmp_path / "report.html", overwrite=True)
        return words(path.read_text()), page_data(path)

    return write


@pytest.fixture(scope="module")
def reports(data):
    return [kp.load(file) for file in sorted(data.glob("ncu/*.ncu-rep"))]


def test_every_real_csv_and_trace_makes_a_page(data, written):
    files = [*data.glob("ncu/*.csv"), *data.glob("traces/*.gz")]
    assert len(files) >= 20
    for file in files:
        text, page = written(profile := kp.load(file))
        assert len(page["kernels"]) == len(profile.kernels), file
        shown = " ".join([text, *(words(view["html"]) for view in page["kernels"])])
        assert not re.search(r"\b(nan|inf|None)\b(?!\.| ##)", shown), file


def test_the_rooflines_points_follow_from_the_real_counters(reports, written):
    """By totals over the launch, where the page goes by rates."""
    checked, tensor = 0, set()
    for profile in reports:
        for chart in written(profile)[1]["rooflines"]:
            for point in chart["points"]:
                m = profile.records[point["launch"]].metrics
                if point["kind"].endswith("tensor"):
                    path = f"sm__ops_path_tensor_src_{point['kind'][:4].lower()}"
                    rates = (v for n, v in m.items() if re.match(rf"{path}\w+\.sum\.per_second", n))
                    assert point["flops"] == pytest.approx(max(rates), rel=0.002)
                    tensor.add(point["kind"])
                    continue
                letter = {"FP32": "f", "FP64": "d"}[point["kind"]]
                add, mul, fma = (m[RATE.format(letter + op)] for op in ("add", "mul", "fma"))
                seconds = m["gpu__time_duration.sum"] / 1e9
                done = (add + mul + 2 * fma) * m["smsp__cycles_elapsed.avg.per_second"] * seconds
                moved = sum(
                    m.get(f"dram__bytes_{way}.sum", m.get(f"dram__bytes_op_{way}.sum"))
                    for way in ("read", "write")
                )
                assert point["flops"] == pytest.approx(done / seconds, rel=0.002)
                assert point["intensity"] == pytest.approx(done / moved, rel=0.002)
                # Under a roof, the share is the larger of the two loads that the file states.
                of_dram = m["dram__bytes.sum.per_second"] / chart["bandwidth"]
                of_peak = (add + mul + 2 * fma) / (2 * m[PEAK.format(letter)])
                assert point["share"] == pytest.approx(max(of_dram, of_peak), rel=0.1)
                assert point["share"] <= 1
                checked += 1
    assert checked >= 10 and tensor == {"BF16 tensor", "FP16 tensor"}


def test_a_real_matrix_multiply_does_two_n_cubed_operations(data, written):
    profile = kp.load(data / "ncu/rtx3080-sgemm-vs-cublas-full.ncu-rep")
    (chart,) = written(profile)[1]["rooflines"]
    (point,) = chart["points"]
    assert point["flops"] * profile["Kernel"].total_ns / 1e9 == pytest.approx(2 * 1024**3, rel=0.01)
    # The data sheet: 8,704 FP32 lanes, a 64th as many of FP64, and 760 GB/s.
    clock = profile["Kernel"].metrics["sm__cycles_elapsed.avg.per_second"]
    assert chart["peaks"] == pytest.approx({"FP32": 2 * 8704 * clock, "FP64": 2 * 136 * clock})
    assert chart["bandwidth"] == pytest.approx(760e9, rel=0.05)


def test_the_table_of_lanes_and_the_fallback_clock_agree_with_the_real_counters(reports):
    chips = set()
    for profile in reports:
        device, m = profile.devices[0], profile.records[0].metrics
        if PEAK.format("f") in m:
            peaks = roofline.device_ceilings(dataclasses.replace(device, clock_hz=1)).flops
            assert peaks == {"FP32": 2 * m[PEAK.format("f")], "FP64": 2 * m[PEAK.format("d")]}
            chips.add(device.compute_capability)
        if (
            clock := m.pop("sm__cycles_elapsed.avg.per_second", 0)
        ) and "sm__cycles_elapsed.sum" in m:
            assert roofline.clock_hz(m, device) == pytest.approx(clock, rel=0.02)
    assert len(chips) >= 5


def on_an_a100(rows, **more):
    device = Device(0, "A100", (8, 0), 108, 40 << 20, 1555e9, 1.41e9)
    usual = {"name": "k", "timer": "cupti", "device": 0, "replayed": False, "duration_ns": 10**6}
    launches = table_from_rows(LAUNCHES, [usual | row for row in rows])
    return profile_of(Recording("cupti", launches, devices=(device,), **more))


def test_declared_work_stands_under_the_data_sheets_ceilings(written):
    (chart,) = written(on_an_a100([{"bytes": 1e9, "flops": 4e9}]))[1]["rooflines"]
    assert chart["peaks"] == pytest.approx({"FP32": 19.5e12, "FP64": 9.7e12}, rel=0.005)
    (point,) = chart["points"]
    assert (point["intensity"], point["flops"]) == (4, 4e12)
    assert point["share"] == pytest.approx(1000 / 1555)


def test_the_occupancy_curves_pass_through_the_real_reports_own_figure(reports, written):
    for profile in reports[:6]:
        for kernel, view in zip(profile.kernels, written(profile)[1]["kernels"], strict=True):
            stated = {
                record.metrics.get("sm__maximum_warps_per_active_cycle_pct")
                for record in profile.records
                if record.name == kernel.name
            }
            for curve in view["occupancy"].values() if None not in stated else ():
                own = curve["y"][curve["x"].index(curve["at"])]
                assert any(own == pytest.approx(figure) for figure in stated), kernel.name


def test_stalls_add_up_and_levels_agree_with_the_files_rates(data):
    m = kp.load(data / "ncu/h100-rmsnorm-full.ncu-rep").records[0].metrics
    assert sum(stall.percent for stall in loads.stall_shares(m)) == pytest.approx(100, abs=10)
    l1, l2, dram = loads.memory_levels(m)
    assert (l1.written, dram.read) == (
        m["l1tex__m_l1tex2xbar_write_bytes.sum"],
        m["dram__bytes_read.sum"],
    )
    assert l2.bytes_per_second == pytest.approx(32 * m["lts__t_sectors.sum.per_second"])
    assert (l1.hit_percent, dram.hit_percent) == (m["l1tex__t_sector_hit_rate.pct"], None)


def test_what_was_not_measured_is_left_out_with_its_flag(data, written):
    text, page = written(kp.load(data / "ncu/t4-wmma-gemm-basic.ncu-rep"))
    shown, _, missing = words(page["kernels"][0]["html"]).partition("Not measured")
    assert "Speed of light" in shown and "Stall reasons" not in shown
    assert "Stall reasons ncu --section WarpStateStats" in missing
    assert not page["rooflines"] and "SpeedOfLight_RooflineChart" in text
    assert "idle time is not known" in text and page["timeline"] is None
    view = written(on_an_a100([{}]))[1]["kernels"][0]
    assert "Memory traffic kernelprof run --metrics memory" in words(view["html"])


def test_no_moment_counts_twice(tmp_path):
    def on(stream, start, end, **more):
        return {"start": start, "end": end, "deviceId": 0, "streamId": stream, **more}

    kernel = {"shortName": 0, "demangledName": 0}
    path = write_export(
        tmp_path / "t.sqlite",
        StringIds=strings("k"),
        KERNEL=[on(1, 100, 400, **kernel), on(2, 300, 500, **kernel), on(1, 900, 1100, **kernel)],
        MEMCPY=[on(3, 450, 650, bytes=8, copyKind=1)],
    )
    assert analysis_of(path).timelines.breakdown() == (600, 150, 250, 1)


def test_gaps_are_not_called_idle_if_records_were_dropped(written):
    rows = [{"start_ns": 0}, {"start_ns": 3 * 10**6}]
    assert "Idle 50.0% 2.00 ms" in written(on_an_a100(rows))[0]
    throttled = "The GPU was throttled by its power cap."
    text = written(on_an_a100(rows, dropped_records=7, notices=(Notice("throttled", throttled),)))[
        0
    ]
    assert "idle time is not known" in text and "7 records; totals are too low" in text
    assert f"Throttling {throttled}" in text and "GPU 0: A100" in text


def test_copies_that_take_the_time_come_before_a_small_kernel(data, written):
    text, _ = written(kp.load(data / "traces/streams_vector_add.sqlite.gz"))
    assert "What to do Copy less at most 2.12 s at stake" in text


def test_merging_keeps_every_interval_and_its_time(data):
    analysis = analysis_of(data / "traces/pytorch_nccl_2gpu.sqlite.gz")
    whole, merged = tracks(analysis, 10**6, 99), tracks(analysis, 2000, 99)
    assert not whole.merged_below_ns
    assert sum(len(lane.items.start) for lane in merged.lanes) <= 2000
    on_gpu = [lane.items for lane in merged.lanes if lane.track.startswith("GPU")]
    work = [columns.read(analysis.table(name)["duration_ns"]) for name in ("launches", "copies")]
    assert sum(items.merged.sum() for items in on_gpu) == 3442 + 926
    assert sum(items.busy.sum() for items in on_gpu) == np.concatenate(work).sum()
    for exact, coarse in zip(whole.lanes, merged.lanes, strict=True):
        long = exact.items.start[exact.items.busy >= merged.merged_below_ns]
        assert set(long) <= set(coarse.items.start[coarse.items.merged == 1])


def test_ranks_get_their_own_lanes_and_share_a_limit_fairly(tmp_path):
    for rank in range(3):
        (trace := TorchTrace(rank)).kernel(10)
        trace.annotate("outer", 990, 100), trace.annotate("inner", 995, 20)
        (tmp_path / f"{rank}.json").write_text(json.dumps(trace.document()))
    analysis = analysis_of(tmp_path)
    assert [lane[1:3] for lane in tracks(analysis, 99, 99).lanes[:4]] == [
        ("GPU 0, stream 7", 0),
        ("Regions, thread 41", 0),
        ("Regions, thread 41", 1),
        ("API calls, thread 41", 0),
    ]
    few = tracks(analysis, 99, 3)
    assert [lane.process[:6] for lane in few.lanes] == ["Rank 0", "Rank 1", "Rank 2"]
    assert few.omitted_tracks == 6


def test_a_long_track_nests_as_a_short_one_does(data, monkeypatch):
    analysis = analysis_of(data / "traces/cupy_power_iteration.sqlite.gz")
    packed = tracks(analysis, 10**6, 99).lanes
    monkeypatch.setattr("kernelprof.analysis.tracks._MOST_PACKED", 0)
    for lane, other in zip(packed, tracks(analysis, 10**6, 99).lanes, strict=True):
        assert np.array_equal(lane.items.start, other.items.start)


def test_distribution_and_drift():
    ticks = np.tile(np.arange(100, 200) * 32.0, 7)
    counts = durations.histogram(ticks).counts
    assert sum(counts) == 700 and len(set(counts[:-1])) == 1  # no comb from the timer's ticks
    assert durations.histogram(np.array([5.0, 5.0])).counts == [2]
    assert sum(durations.histogram(np.array([0, 1, 1e9])).counts) == 3
    rising = np.arange(1.0, 1002)
    drift = durations.drift(rising)
    assert (drift.first, drift.last) == (drift.low, drift.high)
    assert drift.median == [
        (low + high) / 2 for low, high in zip(drift.low, drift.high, strict=True)
    ]
    assert (drift.last[-1], durations.trend(rising)) == (1001, 901.5 / 100.5)


def test_a_cpu_kernel_shows_its_vector_units_and_what_to_do(written):
    scalar = Site("scalar", None, SCALAR_FLOAT, False, NUMBA, "k", ("step", "k"), ("k",))
    wide = Site("avx", 256, "FMA", False, "libm.so", "exp", ("step",))
    cpu = CpuProfile(((scalar, 300), (wide, 100)), "Some CPU", UNITS[:3], 10**9, 10**6)
    text, page = written(on_an_a100([{"timer": "host", "device": None}], cpu=cpu))
    assert "AVX/AVX2 25.0% used 256-bit 25.0%; FMA 25.0%" in text
    assert "AVX-512 0.0% not available" in text and "step 100.0% 400 75.0% 0.0% 25.0%" in text
    assert "What to do Let Numba vectorise the loop k" in text
    assert "300 samples of CPU time in its own code scalar 100.0%" in words(
        page["kernels"][0]["html"]
    )


def test_source_lines_carry_their_instructions_and_findings(written):
    lines = (
        SourceLine("k.py", 3, "    i = cuda.grid(1)", {"integer": 2}),
        SourceLine("k.py", 4, "    y[i] = 0.5 * x[i]", {"fp64": 3, "load": 1}),
    )
    code = CompiledKernel("k", "k", "sm_80", "numba", "k.py", 2, 16, 0, 0, lines)
    view = written(on_an_a100([{}], compiled={"k": code}))[1]["kernels"][0]
    assert "4 y[i] = 0.5 * x[i] 4 3 fp64, 1 load" in words(view["html"])
    ((_, shown),) = source.listing(
        code, [kp.Finding(title="Float64", scope="code", file="k.py", line=4)]
    )
    assert [line.findings for line in shown] == [[], ["Float64"]]
