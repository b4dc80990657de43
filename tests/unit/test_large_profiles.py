"""What a large profile goes through, on small ones: each limit is lowered until it is met."""

import json
import pickle
import shutil
import statistics

import numpy as np
import pytest
from support import python
from support.recordings import analysis_of
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.analysis import executors, nsys_reports, series, stretches
from kernelprof.analysis.tracks import tracks
from kernelprof.report.documents import stats_document

TRACES = (
    "pytorch_nccl_2gpu.sqlite.gz",
    "kineto_recsys_rank0.json.gz",
    "cuda_graph_jacobi.sqlite.gz",
)


@pytest.fixture
def in_small_pieces(monkeypatch):
    def lower():
        for module in (
            "model.recording",
            "formats.kprof.parquet_tables",
            "formats.nsys.reader",
            "analysis.database",
            "analysis.executors",
        ):
            monkeypatch.setattr(f"kernelprof.{module}.PIECE_ROWS", 300)
        monkeypatch.setattr(executors, "MOST_ROWS_HELD", 0)
        monkeypatch.setattr("kernelprof.formats.nsys.sqlite_tables._ROWS_AT_A_TIME", 700)
        monkeypatch.setattr("kernelprof.formats.nsys.spooled.MOST_BYTES_IN_MEMORY", 1000)
        monkeypatch.setattr(series, "MOST_AT_ONCE", 400)

    return lower


def results(*paths):
    analysis = analysis_of(*paths)
    p = kp.Profile(analysis)
    found = {
        "stats": stats_document(analysis),
        "projected": list(nsys_reports.REPORTS["nvtx_gpu_proj_sum"](analysis, "B").rows),
        "advice": p.advice().to_dict(),
        "callers": list(map(vars, analysis.causes)),
        "records": [vars(p.records[row]) for row in (0, 299, 300, 301, -1)],
        "regions": [record.region for record in p.records],
    }
    text = json.dumps(found, default=float)
    return json.loads(text, parse_float=lambda it: float(f"{float(it):.9g}"))


def test_pieces_batches_and_scratch_files_change_no_result(data, tmp_path, in_small_pieces):
    paths = [data / "traces" / name for name in TRACES]
    whole = results(*paths)
    kp.load(paths[0]).save(tmp_path / "p.kprof")
    stored = results(tmp_path / "p.kprof")
    in_small_pieces()
    assert results(*paths) == whole
    assert results(tmp_path / "p.kprof") == stored


def loop(launches, length=lambda index: 10, pause=0):
    trace = TorchTrace()
    for index in range(launches):
        trace.kernel(length(index))
        trace.pause(pause if index % 10 == 4 else 0)
    return trace


def test_stretches_of_a_timeline_add_up(tmp_path, monkeypatch, in_small_pieces):
    in_small_pieces()
    monkeypatch.setattr(stretches, "STRETCH_ROWS", 205)
    (trace := loop(2000, lambda index: 2, pause=1000)).annotate("all", 0, 10**6)
    analysis = analysis_of(trace.save(tmp_path / "t.json"))
    (finding,) = kp.Profile(analysis).advice(rule="IdleGaps")
    # A launch takes the host 5 us, of which the GPU works for 2.
    assert finding.saving_ns == 200 * 1_003_000
    assert "the worst of 10 stretches" in finding.message
    assert analysis.timelines.breakdown() == (2000 * 2000, 0, 200 * 10**6 + 1999 * 3000, 1)
    lanes = tracks(analysis, 500, 9).lanes
    assert [lane.items.merged.sum() for lane in lanes] == [2000, 1, 2000]
    assert sum(len(lane.items.start) for lane in lanes) <= 500


def test_a_sample_falls_in_with_no_loop_and_leaves_figures_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(series, "MOST_SAMPLED", 1024)
    lengths = [(100, 200, 400, 900)[index % 4] + index % 7 for index in range(8192)]
    before = loop(8192, lengths.__getitem__).save(tmp_path / "a.json")
    after = loop(8192, lambda index: 1.1 * lengths[index]).save(tmp_path / "b.json")
    (sample,) = analysis_of(before).kernels.samples.values()
    assert sample.fraction == 1 / 8
    assert np.bincount(sample.columns["row"] % 4) == pytest.approx([256] * 4, abs=5)
    (change,) = kp.compare(before, after)
    assert (change.verdict, change.before_count) == ("slower", 8192)
    assert change.before_ns == 1000 * statistics.median(lengths)
    assert change.ratio == pytest.approx(1.1)
    assert kp.load(before).advice().diagnoses[0].total_ns == 1000 * sum(lengths)


@pytest.fixture
def stored(tmp_path):
    kp.load(loop(1000).save(tmp_path / "t.json")).save(tmp_path / "p.kprof")
    return tmp_path / "p.kprof"


def test_a_small_profile_outlives_its_files(stored):
    p = kp.load(stored)
    shutil.rmtree(stored)
    assert p["step"].count == 1000


def test_a_large_profile_is_read_as_it_is_asked(stored, tmp_path, in_small_pieces, monkeypatch):
    in_small_pieces()
    monkeypatch.chdir(tmp_path)
    p = kp.load("p.kprof")
    monkeypatch.chdir("/")
    assert p["step"].total_ns == 10**7
    (calls,) = stored.glob("api/*")
    calls.write_bytes(b"no longer a table")
    with pytest.raises(kp.FormatError, match="kprof is cut off or damaged"):
        p.sql("SELECT max(thread) FROM api")
    kp.load(loop(3).save(tmp_path / "other.json")).save(stored, overwrite=True)
    with pytest.raises(kp.FormatError, match="changed since it was opened"):
        p.to_arrow()


@pytest.mark.parametrize("is_large", [False, True])
def test_a_program_may_fork_after_a_query(stored, tmp_path, script, is_large):
    source = f"""
        import os, sys
        import kernelprof as kp
        from kernelprof.analysis import database, executors
        if {is_large}:
            executors.PIECE_ROWS, database._SETTINGS["memory_limit"] = 0, "30MB"
        p = kp.load(sys.argv[1])
        assert p["step"].count == 1000 and p.sql("FROM api").num_rows == 1000
        engine = p._analysis.scans.database
        engine.rows("CREATE TABLE t AS SELECT hash(range) FROM range({6_000_000 * is_large})")
        spilled = [name for _, _, names in os.walk(os.environ["TMPDIR"]) for name in names]
        assert bool(spilled) == {is_large}
        if not os.fork():
            try:
                sys.exit(p.api["cudaLaunchKernel"].count // 100)
            except kp.UsageError:
                sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        assert spilled == [name for _, _, names in os.walk(os.environ["TMPDIR"]) for name in names]
    """
    (scratch := tmp_path / "scratch").mkdir()
    result = python(script(source), stored, env={"TMPDIR": str(scratch)})
    assert (result.stdout, result.stderr) == ("7\n" if is_large else "10\n", "")
    assert not list(scratch.iterdir())


def test_a_profile_can_be_sent_to_another_process(stored):
    assert (p := kp.load(stored)).kernels
    assert pickle.loads(pickle.dumps(p))["step"].total_ns == 10**7
