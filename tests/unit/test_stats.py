"""Merging, clusters, and what `stats` prints."""

import csv
import io
import json
import shutil
import statistics

import numpy as np
import pyarrow as pa
import pytest
from support import command, stats, write_script
from support.traces import TorchTrace

from kernelprof.analysis import series
from kernelprof.analysis.database import Database


@pytest.mark.parametrize("batch", [1, 7, 1 << 22])
@pytest.mark.parametrize("spread", [5, 10**6, 2**62])
def test_a_series_of_pieces_has_the_statistics_of_all_the_values(batch, spread, monkeypatch):
    monkeypatch.setattr(series, "MOST_AT_ONCE", batch)
    random = np.random.default_rng(spread)
    names, parts, everything = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJ"), [], {}
    for size in (0, 1, 50, 50, 3) if spread > 2**40 else (0, 1, 500, 300, 3):
        random.shuffle(names)
        codes, values = random.integers(-1, len(names), size), random.integers(-2, spread, size)
        parts.append(
            series.Piece(codes, [(name,) for name in (*names, None)], pa.table({"ns": values}))
        )
        for code, value in zip(codes.tolist(), values.tolist(), strict=True):
            everything.setdefault(names[code] if code >= 0 else None, []).append(value)
    del everything[None]
    merged = series.Series(Database(), {"ns": pa.int64()}, parts).statistics(
        "ns", lambda key: key[0]
    )
    assert merged.keys() == everything.keys()
    for name, values in everything.items():
        found = merged[name]
        assert (found.count, found.total_ns) == (len(values), sum(values))
        assert (found.min_ns, found.max_ns) == (min(values), max(values))
        assert found.median_ns == pytest.approx(statistics.median(values), rel=1e-15)
        assert found.std_ns == pytest.approx(statistics.stdev(values) if values[1:] else 0)


@pytest.fixture
def ranks(tmp_path):
    """The median of the ranks' medians is 10 us, and that of all launches 2.5 us."""
    for rank, lengths in enumerate([(1, 1, 1, 2, 2, 3), (4, 16), (20,), ()]):
        trace = TorchTrace(rank)
        for length in (*lengths, *(3,) * (rank == 3)):
            trace.kernel(length)
        trace.save(tmp_path / f"{rank}.json")
    return tmp_path


def test_ranks_merge_exactly(ranks):
    step = stats(ranks)["kernels"]["step"]
    assert (step["count"], step["median_ns"], step["total_ns"]) == (10, 2500, 53_000)
    assert stats(*sorted(ranks.iterdir()), ranks / "0.json") == stats(ranks)


RULES = """
    import kernelprof as kp

    @kp.rule(metrics=["launch__grid_size"])
    def one_block(metrics):
        return "One block." if metrics["launch__grid_size"] == 1 else None
"""


def rounded(number):
    return f"{float(number):.9g}"


def test_a_dask_cluster_gives_the_same(ranks, tmp_path_factory, data):
    from distributed import LocalCluster

    stored = tmp_path_factory.mktemp("stored") / "job.kprof"
    command("export", ranks, "-o", stored)
    real = tmp_path_factory.mktemp("real")
    for file in data.glob("traces/kineto_recsys_rank*"):
        shutil.copy(file, real)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        on_cluster = ("--scheduler", cluster.scheduler_address)
        assert stats(".", *on_cluster, "--callers", cwd=ranks) == stats(ranks, "--callers")
        assert stats(stored, *on_cluster) == stats(stored)
        assert cluster.scheduler.n_tasks >= 4 + 5
        rules = write_script(stored.with_name("rules.py"), RULES)
        for arguments in (
            ("analyze", real, "--rules", rules),
            ("analyze", stored),
            ("diff", *sorted(real.iterdir())),
        ):
            tasks = cluster.scheduler.n_tasks
            results = (command(*arguments, "--format", "json", *more) for more in (on_cluster, ()))
            spread, local = (json.loads(result.stdout, parse_float=rounded) for result in results)
            assert spread == local and cluster.scheduler.n_tasks > tasks
        pages = [stored.with_name(name) for name in ("spread.html", "local.html")]
        for page, more in zip(pages, (on_cluster, ()), strict=True):
            command("report", real, "-o", page, *more)
        assert pages[0].read_text() == pages[1].read_text()
        (ranks / "0.json").write_text('{"traceEvents": [')
        result = command("stats", ranks, *on_cluster)
    assert result.returncode == 2
    assert "0.json is cut off" in result.stderr


def test_template_instances_stay_apart(data):
    report = data / "ncu/t4-wmma-gemm-full.ncu-rep"
    assert all("(" in name for name in stats(report)["kernels"])
    expected = data / "traces/expected/pytorch_nccl_2gpu_cuda_gpu_kern_sum.csv"
    theirs = {row["Name"]: int(row["Instances"]) for row in csv.DictReader(expected.open())}
    ours = stats(data / "traces/pytorch_nccl_2gpu.sqlite.gz")["kernels"]
    assert {name: kernel["count"] for name, kernel in ours.items()} == theirs


def test_the_trace_report(tmp_path):
    trace = TorchTrace()
    trace.copy("HtoD", 4_194_304, 661.398)
    trace.kernel(7.072, "k(int)")
    path = trace.save(tmp_path / "t.json")
    lines = command("stats", path, "-r", "cuda_gpu_trace", "--format", "csv").stdout.splitlines()
    assert lines == [
        "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),"
        "DymSMem (MB),Bytes (MB),Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name",
        # nsys printed this rate for a copy of this size and time.
        "5000,661398,1,,,,,,,,,,4.194,6337.593,Pinned,Device,Made-up GPU (0),,,7,"
        "[CUDA memcpy Host-to-Device]",
        "666398,7072,3,1000,1,1,256,1,1,,,,,,,,Made-up GPU (0),,,7,k(int)",
    ]
    document = json.loads(command("stats", path, "-r", "gputrace", "--format", "json").stdout)
    assert document["cuda_gpu_trace"][0]["Bytes (MB)"] == 4.194


@pytest.mark.parametrize(
    ("copies", "verdict"),
    [(["HtoD"], "only uploaded data"), (["HtoD", "DtoH"], "only copied data")],
)
def test_uploading_is_told_from_computing(tmp_path, copies, verdict):
    trace = TorchTrace()
    for direction in copies:
        trace.copy(direction, 100, 2)
    assert (
        f"The program {verdict}."
        in command("stats", "--callers", trace.save(tmp_path / "t")).stdout
    )


def test_names_stay_text(tmp_path):
    trace = TorchTrace()
    trace.kernel(1, '=HYPERLINK("x")')
    trace.kernel(1, "\x1b[31m[bold]red")
    path = trace.save(tmp_path / "t.json")
    for extra in ((), ("--callers",), ("-r", "cuda_gpu_kern_sum")):
        assert "\x1b" not in command("stats", path, *extra).stdout
    assert "\\x1b[31m[bold]red" in command("stats", path).stdout
    rows = csv.DictReader(io.StringIO(command("stats", path, "--format", "csv").stdout))
    assert '\'=HYPERLINK("x")' in [row["Name"] for row in rows]


def test_a_narrow_terminal_cuts_no_figure_or_name(tmp_path):
    (trace := TorchTrace()).kernel(123456789.123, "a_long_name_" * 5)
    narrow = {"FORCE_COLOR": "1", "COLUMNS": "80"}
    path = trace.save(tmp_path / "t.json")
    output = command("stats", path, "-r", "cuda_gpu_kern_sum", env=narrow).stdout
    assert (output.count("123456789123"), "a_long_name_" * 5 in output) == (5, True)


def test_long_work_shows_progress(capsys, monkeypatch):
    import time

    from kernelprof.report.terminal import progress

    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.05)
    with progress.ProgressLine("reading") as advance:
        advance(3, 256)
        time.sleep(0.5)
    assert capsys.readouterr().err.startswith("kernelprof: reading: 3 of 256 done")
