"""PyTorch traces and Nsight Systems exports as they are really found, and broken ones."""

import gzip
import json

import pytest
from support import command, stats
from support.traces import TorchTrace, strings, write_export

import kernelprof as kp
from kernelprof.formats.kineto import json_events

PID = (1 << 24 | 40) << 24


@pytest.fixture
def trace():
    made = TorchTrace(rank=3)
    for step in range(30):
        made.annotate("step", made.host, 10)
        made.kernel(1.001 + step, f"void ns::fill<{step % 2}>(float*)")
        made.copy("HtoD", 100, 2)
    return made


SAVED_AS = {
    "gzip": lambda d: gzip.compress(json.dumps(d).encode()),
    "indented, sorted, CRLF": lambda d: (
        json.dumps(d, indent=2, sort_keys=True).replace("\n", "\r\n").encode()
    ),
    "compact": lambda d: json.dumps(d, separators=(",", ":")).encode(),
    "BOM": lambda d: json.dumps(d).encode("utf-8-sig"),
    "UTF-16": lambda d: json.dumps(d).encode("utf-16"),
    "events first": lambda d: json.dumps(dict(reversed(d.items()))).encode(),
}


@pytest.mark.parametrize("block", [300, 1 << 20])
@pytest.mark.parametrize("how", SAVED_AS)
def test_however_a_trace_is_saved_and_cut_into_blocks(tmp_path, trace, how, block, monkeypatch):
    monkeypatch.setattr(json_events, "BLOCK_CHARACTERS", block)
    trace.events[2]["args"]["nested"] = [{"a": 1}, {"b": '}, {"ph": "X"'}]
    (tmp_path / "trace").write_bytes(SAVED_AS[how](trace.document()))
    p = kp.load(tmp_path / "trace")
    assert [r.duration_ns for r in p.records] == [1001 + 1000 * step for step in range(30)]
    assert {(r.name, r.rank, r.region) for r in p.records} == {("fill", 3, "step")}
    assert (p["fill"].count, p["void ns::fill<1>(float*)"].count) == (30, 15)
    assert p.copies["HtoD"].bytes == 3000


@pytest.mark.parametrize("block", [700, 1 << 20])
@pytest.mark.parametrize(
    "name", [rb"C:\Users\me\train.py(3): f", b'<lambda>("a", "b")', b"two\nlines\x01", b"caf\xe9"]
)
def test_the_invalid_json_that_pytorch_has_written(tmp_path, trace, name, block, monkeypatch):
    monkeypatch.setattr(json_events, "BLOCK_CHARACTERS", block)
    stack = {"ph": "X", "cat": "python_function", "name": "NAME", "pid": 1, "ts": 0, "dur": 1}
    trace.events[:0] = [stack]
    trace.events.insert(40, stack)
    text = json.dumps(trace.document() | {"traceName": "PATH"}).encode()
    (tmp_path / "t.json").write_bytes(
        text.replace(b"NAME", name).replace(b"PATH", rb"C:\me\t.json")
    )
    assert kp.load(tmp_path / "t.json")["fill"].count == 30


def test_a_base_time_after_the_events_keeps_every_nanosecond(tmp_path):
    (tmp_path / "t.json").write_text(
        '{"schemaVersion": 1, "traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", '
        '"ts": 7888888888888.123, "dur": 0.289}], "baseTimeNanoseconds": 1759300074000000001}'
    )
    (record,) = kp.load(tmp_path / "t.json").records
    assert (record.start_ns, record.duration_ns) == (1759300074000000001 + 7888888888888123, 289)


def test_times_that_cannot_be_are_left_out_and_counted(tmp_path, trace):
    for event in trace.events:
        event["ts"] += 1_700_000_000_000_000
    trace.events[2] |= {"ts": 0, "dur": 0}
    trace.events[7]["dur"] = -1
    trace.events[4]["args"]["memory bandwidth (GB/s)"] = float("inf")
    trace.events[1]["args"] = None
    found = stats(path := trace.save(tmp_path / "t.json"))
    assert sum(kernel["count"] for kernel in found["kernels"].values()) == 28
    assert "2 of the records have no time" in found["warnings"][0]
    assert all((finding.saving_ns or 0) < 10**9 for finding in kp.load(path).advice())
    kernels = [{"start": 5, "end": end, "demangledName": 0} for end in (0, 9)]
    found = stats(write_export(tmp_path / "t.sqlite", StringIds=strings("k"), KERNEL=kernels))
    assert (found["kernels"]["k"]["total_ns"], found["warnings"][0][:8]) == (4, "1 of the")


def test_a_training_step_has_its_backward_pass(data):
    found = stats(data / "traces/kineto_resnet50_2021.json.gz")
    steps = sum(step["gpu"]["total_ns"] for step in found["regions"].values())
    work = sum(row["total_ns"] for table in ("kernels", "copies") for row in found[table].values())
    assert steps == pytest.approx(work, rel=0.01)


def test_a_folder_of_ranks_counts_each_once(tmp_path, trace):
    trace.save(tmp_path / "rank3.json")
    (tmp_path / "rank3.json.gz").write_bytes(SAVED_AS["gzip"](trace.document()))
    trace.rank = 4
    trace.save(tmp_path / "rank4.pt.trace.json")
    (tmp_path / "config.json").write_text('{"lr": 0.1}')
    found = stats(tmp_path)
    assert [kernel["count"] for kernel in found["kernels"].values()] == [30, 30]
    assert found["regions"]["step"]["gpu"]["count"] == 60
    assert "config.json is not a trace" in found["warnings"][0]


def test_copies_of_unknown_size_have_none(data):
    assert stats(data / "traces/kineto_rocm_mi250.json.gz")["copies"]["HtoD"]["bytes"] is None


def test_the_least_of_an_export(tmp_path):
    kernels = [{"start": -5, "end": end, "demangledName": 1} for end in (0, 2, 10, 95)]
    path = write_export(
        tmp_path / "a b?#.db", StringIds=strings("-", "void k<2>()"), KERNEL=kernels
    )
    kernel = stats(path)["kernels"]["void k<2>()"]
    assert (kernel["total_ns"], kernel["median_ns"], kernel["min_ns"]) == (127, 11, 5)
    assert kernel["std_ns"] == pytest.approx(
        (sum((d - 31.75) ** 2 for d in (5, 7, 15, 100)) / 3) ** 0.5
    )
    assert (kp.load(path).records[0].name, kp.load(path).records[0].grid) == ("k", None)


def test_ranges_own_only_the_calls_of_their_own_thread_and_process(tmp_path):
    other = PID + (1 << 24)
    calls = [(PID + 1, 1, 20), (PID + 2, 2, 20), (other + 1, 1, 20), (PID + 1, 3, 95)]
    path = write_export(
        tmp_path / "t.sqlite",
        StringIds=strings("k", "cudaLaunchKernel_v7000"),
        RUNTIME=[
            {"start": at, "end": at + 10, "nameId": 1, "globalTid": thread, "correlationId": call}
            for thread, call, at in calls
        ],
        KERNEL=[
            {"start": 200, "end": 200 + 10**i, "demangledName": 0, "correlationId": call}
            | {"globalPid": thread >> 24 << 24}
            for i, (thread, call, _) in enumerate(calls)
        ],
        NVTX_EVENTS=[
            {"start": 0, "eventType": 75, "text": "lib", "globalTid": PID + 1, "domainId": 1},
            {
                "start": 10,
                "end": 100,
                "eventType": 59,
                "text": "a",
                "globalTid": PID + 1,
                "domainId": 1,
            },
            {"start": 5, "eventType": 59, "text": "open", "globalTid": PID + 1, "domainId": 0},
            {"start": 300, "eventType": 34, "text": "mark", "globalTid": PID + 1, "domainId": 0},
        ],
    )
    regions = stats(path)["regions"]
    assert {name: (r["host"]["total_ns"], r["gpu"]["total_ns"]) for name, r in regions.items()} == {
        "open": (295, 1001),
        "open/lib:a": (90, 1),
    }


def test_optix_needs_no_api_call_and_whole_graphs_are_owned_up_to(tmp_path):
    path = write_export(
        tmp_path / "t.sqlite",
        StringIds=strings("NVIDIA internal", "raygen__pinhole"),
        KERNEL=[{"start": 0, "end": 9, "demangledName": i, "correlationId": 0} for i in (0, 1)],
        **{"CUPTI_ACTIVITY_KIND_GRAPH_TRACE": [{"start": 0, "end": 5}]},
    )
    found = stats(path, "--callers")
    assert (len(found["kernels"]), found["gpu_use"]) == (2, "ran kernels")
    assert "--cuda-graph-trace=node" in found["warnings"][0]


def test_graphics_work_is_not_denied(data):
    found = stats(data / "traces/opengl_voxel.sqlite.gz", "--callers")
    assert found["gpu_use"] == "has no CUDA work on record"
    assert "126 rows of OPENGL_WORKLOAD" in found["warnings"][0]


BROKEN = {
    "my run.nsys-rep": (lambda whole: b"\0" * 99, "nsys export --type sqlite 'my run.nsys-rep'"),
    "cut.json": (lambda whole: whole[:-200], "cut off or damaged"),
    "cut.json.gz": (lambda whole: gzip.compress(whole)[:-30], "cut off or damaged"),
    "typed.json": (lambda whole: whole.replace(b'"dur": 5', b'"dur": []'), "cut off or damaged"),
    "other.json": (lambda whole: b'{"a": 1}', "not a PyTorch trace"),
    "legacy.json": (lambda whole: b'[{"ph": "X", "name": "add", "ts": 1}]', "legacy"),
    "cut.sqlite": (lambda whole: b"SQLite format 3\0" + whole[:3000], "cut off or damaged"),
    "empty": (lambda whole: b"", "Nor is it a .kprof"),
    "x.kprof.zip": (lambda whole: b"PK\3\4" + whole, "cut off or damaged"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_bad_files_get_one_line_that_names_the_cause(tmp_path, trace, name):
    spoil, cause = BROKEN[name]
    (tmp_path / name).write_bytes(spoil(json.dumps(trace.document()).encode()))
    result = command("stats", name, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"people": [{"name": "x"}]}, "no export of Nsight Systems"),
        ({"StringIds": strings("k"), "KERNEL": [{"start": 1}]}, "has no column end"),
        ({"StringIds": strings("k"), "KERNEL": [{"start": 1, "end": 2.5}]}, "not always a whole"),
    ],
)
def test_other_databases(tmp_path, tables, cause):
    with pytest.raises(kp.FormatError, match=cause):
        kp.load(write_export(tmp_path / "t.sqlite", **tables))
