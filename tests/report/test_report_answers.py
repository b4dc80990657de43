"""What each kind of page answers in a browser, and the terminal and JSON with it."""

import csv
import gzip
import json
import shutil
import sqlite3

import numpy as np
import pytest
from playwright.sync_api import expect
from support import command
from support.browser import page_data
from support.recordings import profile_of
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.common.units import duration
from kernelprof.formats.tables import table_from_rows
from kernelprof.hardware.metric_units import unit_of
from kernelprof.model.cpu import NUMBA, SCALAR_FLOAT, UNITS, CpuProfile, Site
from kernelprof.model.device import Device
from kernelprof.model.recording import LAUNCHES, REGIONS, Recording
from kernelprof.model.samples import Samples
from kernelprof.report.html import glossary

TIMELINE, MS = "#timeline-chart", 10**6
ATTENTION = "ncu/rtx5090-flash-attention-full.ncu-rep"


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize("has_cupti", [True, False])
def test_each_unit_follows_the_suffix_and_no_series_is_summed(data, show, monkeypatch, has_cupti):
    if not has_cupti:
        monkeypatch.setattr(glossary, "_catalog", lambda capability: None)
    tab = show(kp.load(data / ATTENTION))
    tab("#counters summary").click()
    cells = """(rows) => rows.map((row) =>
        [...row.cells].map((it) => it.dataset.value ?? it.textContent))"""
    rows = tab("#counter-table tbody tr").evaluate_all(cells)
    assert tab("#no-cupti").is_hidden() == has_cupti
    seen = dict.fromkeys(["percent", "second", "cycle"], 0)
    for name, value, unit, _ in rows:
        last = name.rpartition(".")[2]
        if last.startswith("pct"):
            assert unit == "percent", name
        elif last == "per_second" or last.startswith("per_cycle") or last == "peak_sustained":
            basis = "second" if last == "per_second" else "cycle"
            assert unit.endswith((f"/{basis}", f"per {basis}")), name
        elif last in ("sum", "avg", "min", "max"):
            assert unit in ("", "ratio", "percent") or "average_" in name or unit.isalpha(), name
        if (basis := unit.replace("per ", "/").rpartition("/")[2]) in seen:
            seen[basis] += 1
        if "cycles_elapsed.avg.per_second" in name:
            assert float(value) < 20e9, name  # GDDR7 has the fastest clock
        if "avg_thread" in name or "warps_active.avg.per_cycle" in name:
            assert float(value) <= 64, name
    assert min(seen.values()) > 150


def test_units_agree_with_those_in_nsight_computes_own_exports(data):
    kinds = {"%": "percent", "byte": "byte", "sector": "sector", "inst": "instruction"}
    kinds |= {"cycle": "cycle", "byte/s": "byte/second", "inst/cycle": "instruction/cycle"}
    checked = 0
    for file in data.glob("ncu/*-raw.csv"):
        rows = csv.reader(it for it in file.read_text().splitlines() if it.startswith('"'))
        for name, stated in zip(next(rows), next(rows), strict=True):
            stated = stated.lstrip("KMGT").replace("second", "s")
            if stated in kinds and "." in name and "derived" not in name and ".ratio" not in name:
                checked += unit_of(name) == kinds[stated]
                assert unit_of(name) in (kinds[stated], ""), name
    assert checked > 700


def test_the_roofline_concludes_under_the_tensor_ceiling(data, show):
    profile = kp.load(data / ATTENTION)
    m = profile.kernels[0].metrics
    path = "sm__ops_path_tensor_op_hmma_src_bf16_dst_fp32_sparsity_off.sum"
    rate, percent = m[f"{path}.per_second"], m[f"{path}.pct_of_peak_sustained_elapsed"]
    (said,) = show(profile).texts("#roofline .conclusion")
    assert f"{rate / 1e12:.1f} TFLOP/s" in said
    assert f"{percent:.0f}% of its roof, which is the BF16 tensor ceiling" in said
    assert f"Reaching it would be {100 / percent:.1f} times faster" in said


def test_ranks_are_explained_split_and_filtered(data, show, tmp_path):
    (folder := tmp_path / "traces").mkdir()
    for file in data.glob("traces/kineto_recsys_rank*"):
        shutil.copy(file, folder)
    alone = show(kp.load(folder, rank=0)).texts("#time h3")[-1]
    assert "of 607 ms in kernels. They ran side by side, and so took 547 ms" in alone
    tables = "#kernel-table, #table-by-operator, #table-regions, #table-copies, #table-api-calls"
    figures = """(all) => all.map((it) =>
        [...it.querySelectorAll("tbody td.figure")].slice(0, 24).map((td) => td.textContent))"""
    second = show(kp.load(data / "traces/kineto_recsys_rank1.json.gz"))(tables).evaluate_all(
        figures
    )
    tab = show(kp.load(folder))
    straggler = flat(tab(".finding:has-text('Straggling Rank')").text_content())
    assert (
        "With collectives left out, the kernels of rank 1 take 272 ms, against 210 ms" in straggler
    )
    assert "With them, it is 651 ms against 607 ms" in straggler
    assert [row.split()[3] for row in tab.texts("#rank-table tbody tr")] == ["396", "379"]
    both = tab(tables).evaluate_all(figures)
    tab("#rank").select_option("rank 1")
    tab.reload()
    assert len(second) == 5 and tab(tables).evaluate_all(figures) == second != both
    assert tab.texts("#table-communication tbody td.wide") == ["GPU 1, rank 1"]
    tab.page.go_back()
    assert tab(tables).evaluate_all(figures) == both
    stats = json.loads(command("stats", folder, "--rank", "1", "--format", "json").stdout)
    assert round(sum(it["total_ns"] for it in stats["kernels"]) / MS) == 651
    refused = command("stats", folder, "--rank", "2")
    assert refused.returncode == 2 and "its ranks go from 0 to 1" in refused.stderr


def test_the_processes_of_one_file_are_split_too(data, show, tmp_path):
    file = data / "traces/pytorch_nccl_2gpu.sqlite.gz"
    (plain := tmp_path / "it.sqlite").write_bytes(gzip.decompress(file.read_bytes()))
    connection = sqlite3.connect(plain)
    query = "SELECT globalPid >> 24 & 16777215, count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL GROUP BY 1"
    expected = connection.execute(query).fetchall()
    connection.close()
    tab = show(kp.load(file))
    counts = "(all) => all.reduce((sum, it) => sum + Number(it.dataset.value), 0)"
    assert len(expected) == 2
    for pid, count in expected:
        tab("#rank").select_option(f"process {pid}")
        assert tab("#kernel-table tbody td:nth-child(4)").evaluate_all(counts) == count


def test_a_launch_names_the_region_of_its_call_not_the_one_below_it(data, show, tmp_path):
    kp.load(data / "traces/cupy_power_iteration.sqlite.gz").report(path := tmp_path / "it.html")
    lanes = page_data(path)["timeline"]["lanes"]
    (row,) = (
        y
        for y, it in enumerate(lanes)
        if abs(np.cumsum(it["step"]) - 832_776_000).min() < 1000 and it["kind"] == "kernel"
    )
    tab = show(path)
    tab.page.goto(f"{tab.page.url}#zoom=832700000_833700000")
    expect(tab("#timeline-view")).to_contain_text("1 ms in view")
    tab.page.mouse.click(*tab.spot(TIMELINE, 832_800_000, row))
    expect(tab("#timeline-choice p")).to_contain_text("at 832.77")
    assert tab.texts("#timeline-choice dd")[0] == "Loop/Step 190 to 200/Compute 190"


def test_a_launch_and_its_call_lead_to_each_other(show, tmp_path):
    t = TorchTrace(rank=3)
    t.kernel(500, "first")
    with (
        t.inside("user_annotation", "step"),
        t.function("train.py", 7, "loss"),
        t.operator("aten::mm"),
    ):
        t.kernel(100, "product", launch=50)  # called at 8, and runs from 505
    tab = show(kp.load(t.save(tmp_path / "trace.json")))
    tab.page.mouse.click(*tab.spot(TIMELINE, 30_000, 2))
    expect(tab("#timeline-choice p")).to_contain_text("product: 100 µs, at 505 µs")
    assert tab.texts("#timeline-choice dd") == [
        "step",
        "loss (train.py:7)",
        "aten::mm",
        "cudaLaunchKernel at 8 µs, 497 µs earlier. Show both",
        "Rank 3, process 40: GPU 0, stream 7",
    ]
    link = "view.model.renderers.find((it) => it.glyph.type === 'Segment').data_source.data"
    assert tab.plot(TIMELINE, f"[{link}.x0[0], {link}.x1.at(-1)]") == [8000, 505_000]


def recorded(regions=(), launches=(), toolkit="cupti", **more):
    place = {"pid": 1, "thread": 1}
    rows = [
        {"path": path, "name": path.rpartition("/")[2], "start_ns": start * MS, "host_ns": ms * MS}
        | place
        for path, start, ms in regions
    ]
    usual = {"timer": toolkit, "device": 0, "stream": 7, "replayed": False, "pid": 1}
    launches = table_from_rows(LAUNCHES, [usual | it for it in launches])
    return profile_of(
        Recording(toolkit, launches, regions=table_from_rows(REGIONS, rows), origin_ns=0, **more)
    )


@pytest.mark.parametrize("has_kernel", [True, False])
def test_a_region_that_takes_the_time_comes_first(show, tmp_path, has_kernel):
    small = [{"name": "small", "start_ns": 84 * MS, "duration_ns": 4 * MS}] * has_kernel
    profile = recorded([("all", 0, 89), ("all/load", 1, 80), ("all/run", 83, 6)], small)
    tab = show(profile)
    assert tab.texts("#time .lead") == ["89.0 ms in regions, on the host"]
    assert tab.texts("#time tr")[0] == "region all/load 89.9% 80.0 ms"
    assert tab.texts("#actions h3")[0].startswith("Look into region all/load")
    assert tab.texts("#table-regions tbody tr") == [
        "all 100.0% 89.0 ms 3.00 ms 1 89.0 ms",
        "load 89.9% 80.0 ms 80.0 ms 1 80.0 ms",
        "run 6.7% 6.00 ms 6.00 ms 1 6.00 ms",
    ]
    tab("#table-regions th:has-text('Own')").click()
    assert tab.texts("#table-regions tbody .name")[0] == "all/load"
    profile.save(saved := tmp_path / "it.kprof")
    assert "Most time is in region all/load" in command("stats", saved).stdout.splitlines()[1]
    assert "1. Look into region all/load" in command("analyze", saved).stdout
    tree = json.loads(command("stats", saved, "--format", "json").stdout)["region_tree"]
    assert [(it["depth"], it["own_ns"] / MS) for it in tree] == [(0, 3), (1, 80), (1, 6)]


def test_the_rounds_of_a_loop_are_one_branch_and_a_few_layers_are_not(show):
    steps = [
        (f"step {n}{inner}", 10 * n, ms)
        for n in range(6)
        for inner, ms in (("", 9), ("/layer 1", 2), ("/layer 2", 3))
    ]
    names = show(recorded([*steps, ("a/b", 70, 1)])).texts("#table-regions tbody tr")
    assert [" ".join(it.split()[:-8]) for it in names] == ["step *", "layer 2", "layer 1", "a/b"]
    assert names[0] == "step * 98.2% 54.0 ms 24.0 ms 6 9.00 ms"


def test_every_real_file_has_a_step_or_the_reason_for_none(data, show):
    files = [*data.glob("ncu/*.ncu-rep"), *data.glob("ncu/*.csv"), *data.glob("traces/*.gz")]
    advices = [kp.load(file).advice() for file in files]
    assert all(bool(it.steps) != bool(it.no_step) for it in advices)
    assert "no kernel, copy or region" in show(recorded()).texts("#actions")[0]


def test_steps_that_claim_the_same_time_say_so(data, show):
    profile = kp.load(data / "traces/cupy_power_iteration.sqlite.gz")
    # Its 44 gaps are its 44 waits, and the float64 kernels run outside them.
    steps = profile.advice().steps[:3]
    assert [(it.rule, it.overlaps) for it in steps] == [
        ("Float64Arrays", ()),
        ("IdleGaps", ()),
        ("SyncInLoop", (2,)),
    ]
    assert "true_divide" not in steps[0].evidence  # it has a thousandth of that time
    assert "same time as step 2" in flat(repr(profile.advice()))
    assert "same time as step 2" in show(profile).texts("#actions li:nth-child(3) .overlap")[0]


def test_the_pause_between_windows_is_marked_and_is_not_idle_time(show):
    launches = [
        {"name": "k", "start_ns": start * MS, "duration_ns": 2 * MS, "window": window}
        for window, start in ((0, 0), (0, 2), (1, 50), (1, 52))
    ]
    tab = show(recorded(launches=launches))
    pauses = (
        "view.model.renderers.find((it) => it.glyph.hatch_pattern?.value === '/').data_source.data"
    )
    assert tab.plot(TIMELINE, f"[{pauses}.left, {pauses}.right]") == [[4 * MS], [50 * MS]]
    assert "Between windows" in tab.texts("#timeline-legend")[0]
    assert "Idle 0.0% 0 ns" in tab.texts("#time")[0] and "Windows 2." in tab.texts("#trust")[0]


def test_advice_and_table_count_the_same_cpu_samples(show, tmp_path):
    def site(library, *kernels):
        return Site("scalar", None, SCALAR_FLOAT, False, library, "f", kernels, kernels)

    counts = [
        (site(NUMBA, "k"), 790),
        (site("libgomp.so", "k"), 100),
        (site(NUMBA, "k", "inner"), 40),
    ]
    cpu = CpuProfile((*counts, (site("libc.so"), 70)), "Some CPU", UNITS[:3], 10**9, 10**6)
    profile = recorded(launches=[{"name": "k", "duration_ns": MS}], toolkit="host", cpu=cpu)
    tab = show(profile)
    assert "k has 79% of the 1,000 CPU samples" in tab.texts("#actions")[0]
    assert tab.texts("#cpu-by-kernel tbody tr")[0].startswith("k 79.0% 790")
    assert "threads that wait, k has 93.0%" in tab.texts("#cpu")[0]
    assert "CPU time by kernel share samples scalar SSE AVX/AVX2 width kernel 79.0% 790" in flat(
        profile._as_text()
    )


def test_a_saved_benchmark_has_the_same_page(show, tmp_path):
    result = kp.bench(
        lambda: sum(range(999)), name="adding", bytes=8e3, flops=999, max_seconds=0.05
    )
    result.report(direct := tmp_path / "direct.html")
    result.save(tmp_path / "it.kprof")
    assert command("report", "it.kprof", cwd=tmp_path).returncode == 0
    assert (tmp_path / "it.html").read_text() == direct.read_text()
    labels = show(direct).texts("[data-benchmark] dt")
    assert labels[2:] == ["99% interval", "Noise", "Sampled until", "Rate", "Rate"]


def test_a_large_drift_counts_against_a_benchmark(show):
    def drifting(run, factor):
        times = np.linspace(1000, 1000 * factor, 101).repeat(5).tolist()
        samples = Samples("k", "cupti", "cold", "A100", run, times, list(range(505)), bytes=1100)
        return recorded(
            benchmarks=(samples,), devices=(Device(0, "A100", (8, 0), memory_bandwidth=2e9),)
        )

    steady, rising = drifting("a", 1.02), drifting("b", 1.2)
    assert "Drift" not in show(steady).texts("#trust")[0]
    tab = show(rising)  # from 1,020 in the first fifth to 1,180 in the last
    assert "took 16% longer than the first" in tab.texts("#trust .doubtful")[0]
    assert "1.00 GB/s, 50% of the DRAM's peak" in tab.texts("[data-benchmark] dd")
    assert "After, in k: The last fifth" in show(kp.compare(steady, rising)).texts("#trust")[0]


def test_a_comparison_of_two_ranks_leads_with_the_answer(data, show):
    tab = show(kp.compare(*(data / f"traces/kineto_recsys_rank{n}.json.gz" for n in (0, 1))))
    assert tab.texts("#verdict .lead")[0].startswith("44.5 ms more in all kernels")
    assert "Vanished 11 kernels, 28.2 ms" in tab.texts("#verdict")[0]
    assert tab.texts("#table-kernels .amount")[:4] == [
        "+33.8 ms",
        "+22.7 ms",
        "+19.9 ms",
        "-17.1 ms",
    ]
    expect(tab("#table-kernels tbody tr").nth(2)).to_be_in_viewport()
    assert "## backward ##" in tab("#table-regions").text_content()
    intervals = tab("#table-kernels tbody td:nth-child(7)").all_text_contents()
    assert "too wide to tell" in intervals and max(map(len, intervals)) < 20


def test_a_sweep_and_a_tuning_name_their_winner(show):
    def make(block):
        return lambda: sum(range(block))

    sweep = kp.sweep({"sum": make}, {"block": [30_000, 300]}, max_seconds=0.05)
    tab = show(sweep)
    assert tab.texts("#verdict p")[0].startswith("block=300, ")
    slow, fast = (tab.texts(f"#row-table tbody tr:nth-child({n}) td") for n in (1, 2))
    assert float(slow[4].split()[0]) > 10 and fast[4].startswith("1.00")
    low, high = (duration(it).replace("us", "µs") for it in sweep[0].benchmark.ci_ns)
    assert slow[3].startswith(f"{low} to {high}")
    tab = show(kp.tune(make, {"block": [30_000, 300]}, max_seconds=1))
    assert "block=300" in tab.texts("#verdict .lead")[0]
    assert tab.texts("#table-candidates tbody .badge") == ["best", "slower"]


def test_a_stretch_has_its_own_part_of_the_regions_around_it(data, show, tmp_path):
    file, stretch = (
        data / "traces/cupy_power_iteration.sqlite.gz",
        ("--start", "0.8325", "--end", "0.84"),
    )
    command("report", file, *stretch, "-o", tmp_path / "it.html")
    tab = show(tmp_path / "it.html")
    profile = kp.load(file)
    origin = profile._analysis.facts.origin_ns
    (called,) = profile.sql(
        f"""SELECT min(a.start_ns) - {origin} FROM launches l JOIN api a USING (correlation)
        WHERE l.start_ns + l.duration_ns >= {origin + 832_500_000}"""
    )[0].to_pylist()
    loop = tab.texts("#table-regions tbody tr")[0]
    assert loop.startswith(f"Loop 100.0% {840 - called / MS:.1f} ms")
    assert "Look into" not in tab.texts("#actions")[0]
    assert "Loop/Step 190 to 200/Compute 190" in [
        it[0] for it in page_data(tmp_path / "it.html")["timeline"]["askers"]
    ]
    command("export", file, *stretch, "-o", tmp_path / "it.kprof")
    assert kp.load(tmp_path / "it.kprof").advice().dominant_region is None
    empty = command("report", file, "--start", "50", "-o", tmp_path / "none.html")
    assert empty.returncode == 2 and "in that stretch" in empty.stderr


def test_time_in_no_region_is_not_put_down_to_one(show):
    profile = recorded([("tiny", 0, 10), ("last", 510, 2)], toolkit="host")
    assert [(it.title, it.at_stake_ns) for it in profile.advice().steps] == [
        ("Measure the rest", 500 * MS)
    ]
    assert "500 ms passes in none" in show(profile).texts("#time")[0]
    assert "Most time is in" not in profile._as_text()
    (step,) = (
        recorded([("load", 0, 5), ("load", 5, 200), ("load", 205, 5)], toolkit="host")
        .advice()
        .steps
    )
    assert "One of its 3 entries takes 200 ms" in step.evidence
