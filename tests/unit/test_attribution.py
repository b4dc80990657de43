"""GPU time by line and by operator, against joins of the raw files that share no code with ours."""

import csv
import gzip
import io
import json
import re
import sqlite3
import subprocess
from collections import Counter, defaultdict
from dataclasses import replace
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import US, command
from support.recordings import profile_of, read
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.formats.spool.callers import Callers
from kernelprof.formats.spool.origin_records import without_secrets
from kernelprof.formats.tables import table_from_rows
from kernelprof.model import recording
from kernelprof.model.frames import Frame, users_frame
from kernelprof.model.site import region_pattern

WORK = ("kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset")
CALLS = ("cuda_runtime", "cuda_driver", "Runtime")
RESNET = "traces/kineto_resnet50_2021.json.gz"


def joined(path):
    """Each piece of work with its nanoseconds, its call, and the operators around that."""
    events = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    operators = [
        it for it in spans if it["cat"] in ("cpu_op", "Operator") and "Step#" not in it["name"]
    ]
    calls = {it["args"]["correlation"]: it for it in spans if it["cat"] in CALLS}
    around, still_open = {}, defaultdict(list)
    for it in sorted([*operators, *calls.values()], key=lambda it: (it["ts"], -it["dur"])):
        own = still_open[it["tid"]]
        own[:] = [op for op in own if op["ts"] + op["dur"] >= it["ts"] + it["dur"]]
        if it["cat"] in CALLS:
            around[it["args"]["correlation"]] = list(own)
        else:
            own.append(it)
    return operators, [
        (it, round(1000 * it["dur"]), calls.get(link), around.get(link, []))
        for it in spans
        if it["cat"] in WORK
        for link in [it["args"]["correlation"]]
    ]


@pytest.mark.parametrize(
    "name",
    [
        "resnet50_2021",
        "recsys_rank0",
        "recsys_rank1",
        "cuda_graph_replay",
        "rocm_mi250",
        "triton_driver_launch",
    ],
)
def test_operators_equal_an_independent_join(data, name):
    path = data / f"traces/kineto_{name}.json.gz"
    times, counts = Counter(), Counter()
    for _, ns, call, around in joined(path)[1]:
        is_replay = call and "GraphLaunch" in call["name"]
        row = around[-1]["name"] if around else "(graph replay)" if is_replay else "(unattributed)"
        times[row] += ns
        counts[row] += 1
    p = kp.load(path)
    assert {it.name: (it.gpu_ns, it.count) for it in p.by("operator")} == {
        row: (times[row], counts[row]) for row in counts
    }
    for rows in map(p.by, ("line", "operator", "region")):
        assert sum(row.gpu_ns for row in rows) == rows.total_ns == times.total()
    assert all(sum(it.gpu_ns for it in row.variants) == row.gpu_ns for row in p.by("operator"))


def test_resnets_lines_equal_an_independent_join(data):
    operators, work = joined(data / RESNET)

    def line(operator):
        return int(re.search(r"\((\d+)\): <module>$", operator["args"]["Call stack"])[1])

    forward = {
        it["args"]["Sequence number"]: line(it)
        for it in sorted(operators, key=lambda it: it["ts"])
        if it["args"].get("Fwd thread id") == 0
    }
    times, copied = Counter(), Counter()
    for it, ns, _, around in work:
        outermost = around[0]["args"]
        # What is no node of the backward pass counts for line 50, loss.backward().
        at = (
            line(around[-1])
            if "Call stack" in outermost
            else forward.get(outermost.get("Sequence number"), 50)
        )
        times[at] += ns
        copied[at] += it["args"]["bytes"] if it["cat"] == "Memcpy" else 0
    rows = kp.load(data / RESNET).by("line")
    assert {it.line: (it.gpu_ns, it.bytes) for it in rows} == {
        n: (times[n], copied[n]) for n in times
    }
    waits = [call for _, _, call, _ in work if call["name"] == "cudaMemcpyAsync"]
    assert rows["resnet50_profiler_api.py:44"].wait_ns >= sum(1000 * call["dur"] for call in waits)


def test_operators_in_nvtx_ranges_equal_an_independent_join(data, tmp_path):
    path = data / "traces/pytorch_nccl_2gpu.sqlite.gz"
    (plain := tmp_path / "plain.sqlite").write_bytes(gzip.decompress(path.read_bytes()))
    with sqlite3.connect(plain) as database:
        ((expected,),) = database.execute("""
            SELECT sum(k.end - k.start) FROM (
                SELECT start, end, correlationId, globalPid FROM CUPTI_ACTIVITY_KIND_KERNEL
                UNION ALL
                SELECT start, end, correlationId, globalPid FROM CUPTI_ACTIVITY_KIND_MEMSET
            ) k
            JOIN CUPTI_ACTIVITY_KIND_RUNTIME r
                ON r.correlationId = k.correlationId AND r.globalTid >> 24 = k.globalPid >> 24
            JOIN (SELECT * FROM NVTX_EVENTS WHERE text LIKE 'aten::mm,%' LIMIT -1) n
                ON n.globalTid = r.globalTid AND n.start <= r.start AND r.end <= n.end""")
    rows = kp.load(path).by("operator")
    assert rows["aten::mm"].gpu_ns == expected


def test_a_backward_pass_counts_for_the_region_that_waits_for_it(data):
    path = data / "traces/kineto_recsys_rank0.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    work = joined(path)[1]
    expected = [
        sum(ns for _, ns, call, _ in work if 0 <= call["ts"] - int(it["ts"]) <= it["dur"])
        for it in events
        if it["name"] == "## backward ##"
    ]
    regions = kp.load(path).regions
    found = [regions[f"ProfilerStep#{n}/## backward ##"].gpu.total_ns for n in (551, 552)]
    assert found == expected
    assert [round(ns / 1e6) for ns in found] == [129, 117]


def test_a_node_is_not_tied_to_an_operator_that_cannot_have_made_it(data):
    """This trace is a sample, and lacks most forward operators."""
    pairs = kp.load(data / "traces/kineto_recsys_rank0.json.gz").sql("""
        SELECT DISTINCT b.name AS node, f.name FROM operators b JOIN operators f
        ON b.forward = f.operator WHERE b.name IN ('NativeLayerNormBackward0', 'SplitBackward0')""")
    assert pairs.to_pylist() == [
        {"node": "NativeLayerNormBackward0", "name": "aten::native_layer_norm"}
    ]


def test_a_trace_with_functions_and_graphs_says_what_it_cannot_tell(data):
    rows = kp.load(data / "traces/kineto_cuda_graph_replay.json.gz").by("line")
    assert (rows[0].function, rows[1].name) == ("train_with_cuda_graph", "(unattributed)")
    printed = " ".join(repr(rows).split())
    assert "counts for the call that replayed them" in printed
    assert "each row is a whole function" in printed


@pytest.mark.parametrize(
    ("file", "named"),
    [
        (RESNET, ["line resnet50_profiler_api.py:46: 568 ms, 92%", "1. Use mixed precision"]),
        (
            "traces/kineto_recsys_rank0.json.gz",
            ["operator c10d::alltoall_base_", "337 ms at stake"],
        ),
        ("traces/cupy_power_iteration.sqlite.gz", ["region Loop/Step * to */Compute *", "*/IO *"]),
    ],
)
def test_the_first_screen_names_the_place_to_work_on(data, file, named):
    printed = " ".join(command("analyze", data / file).stdout.split())
    assert [words for words in named if words not in printed] == []


@pytest.fixture
def training(tmp_path):
    """Two rounds of: 100 us forward in model(), 40 us in main(), and 300 us backward."""
    t = TorchTrace()
    with t.function("train.py", 1, "<module>"), t.function("train.py", 10, "main"):
        for step in range(2):
            numbered = {"Sequence number": step, "Fwd thread id": 0}
            with (
                t.function("model;1.py", 3, "model"),
                t.function("torch/nn/functional.py", 9, "linear"),
                t.operator("aten::mm", [[2, 3], [3, 4]], ["float"] * 2, **numbered),
            ):
                t.kernel(100, "product")
            with t.operator("aten::copy_"):
                t.copy("HtoD", 1000, 40)
            t.thread = 99
            with (
                t.operator("MmBackward0", **numbered | {"Fwd thread id": 1}),
                t.operator("aten::mm"),
            ):
                t.kernel(300, "product")
            t.thread = 41
    return t.save(tmp_path / "trace.json")


def test_the_command_gives_a_table_json_and_csv(training, tmp_path):
    document = json.loads(command("stats", training, "--by", "line", "--format", "json").stdout)
    assert [(it["name"], it["count"], it["gpu_ns"], it["bytes"]) for it in document["by"]] == [
        ("model;1.py:3", 4, 800 * US, 0),
        ("train.py:10", 2, 80 * US, 2000),
    ]
    assert [(it["name"], it["own_ns"], it["inclusive_ns"]) for it in document["functions"]] == [
        ("model", 800 * US, 800 * US),
        ("main", 80 * US, 880 * US),
        ("<module>", 0, 880 * US),
    ]
    text = command("stats", training, "--by", "operator", "--format", "csv").stdout
    assert [it["backward_ns"] for it in csv.DictReader(io.StringIO(text))] == ["600000", "0"]
    (tmp_path / "train.py").write_text("\n" * 9 + "def main():")
    printed = command("stats", training, "--by", "line", "--source", tmp_path, "--top", "2").stdout
    assert "train.py:10  def main():" in printed
    assert "1 more take 80.0 us" in command("stats", training, "--by", "line", "--top", "1").stdout


def test_a_wrong_grouping_is_refused(training):
    with pytest.raises(kp.UnknownNameError, match="operator"):
        kp.load(training).by("operators")
    assert command("stats", training, "--by", "line", "--callers").returncode == 2


def test_flame_graphs(training, tmp_path):
    assert command("export", training, "-o", tmp_path / "out.folded").returncode == 0
    main = "<module> (train.py:1);main (train.py:10)"
    model = f"{main};model (model,1.py:3);linear (functional.py:9)"
    assert sorted((tmp_path / "out.folded").read_text().splitlines()) == [
        f"{main};aten::copy_;[CUDA memcpy Host-to-Device] 80000",
        f"{model};aten::mm;product 200000",
        f"{model};backward of aten::mm;aten::mm;product 600000",
    ]
    # The second backward kernel alone overlaps that stretch, long after its operators ended.
    last = ("--start", "0.0008", "-o", tmp_path / "out.speedscope.json")
    assert command("export", training, *last).returncode == 0
    document = json.loads((tmp_path / "out.speedscope.json").read_text())
    ((profile,), frames) = document["profiles"], document["shared"]["frames"]
    assert (profile["type"], profile["unit"], profile["weights"]) == (
        "sampled",
        "nanoseconds",
        [300 * US],
    )
    assert [frames[at].get("line") for at in profile["samples"][0]] == [
        1,
        10,
        3,
        9,
        None,
        None,
        None,
    ]


@pytest.mark.parametrize("name", ["p.kprof", "p.sqlite"])
def test_an_export_keeps_lines_and_operators(training, tmp_path, name):
    assert command("export", training, "-o", tmp_path / name).returncode == 0
    for grouping in ("line", "operator"):
        assert (
            kp.load(tmp_path / name).by(grouping).to_dict()
            == kp.load(training).by(grouping).to_dict()
        )


def test_reading_in_pieces_changes_nothing(data, monkeypatch):
    whole = kp.load(data / RESNET).by("operator")
    monkeypatch.setattr(recording, "PIECE_ROWS", 5000)
    assert len(list(read(data / RESNET).pieces("launches"))) > 1
    assert list(kp.load(data / RESNET).by("operator")) == list(whole)


def test_stacks_in_a_circle_and_repeated_origins_count_nothing_twice(training):
    given = read(training)
    stacks = [row | {"parent": row["stack"]} for row in given.stacks.to_pylist()]
    damaged = replace(
        given,
        stacks=table_from_rows(recording.STACKS, stacks),
        origins=table_from_rows(recording.ORIGINS, 2 * given.origins.to_pylist()),
    )
    assert sum(row.gpu_ns for row in profile_of(damaged).by("line")) == 880 * US


def test_a_profile_with_callers_alone_has_lines(training):
    given = read(training)
    rows = [
        row | {"caller": "a b.py:7 (f)", "library": "cupy"} for row in given.launches.to_pylist()
    ]
    bare = recording.Recording("cupti", launches=table_from_rows(recording.LAUNCHES, rows))
    (row,) = profile_of(bare).by("line")
    assert (row.file, row.line, row.function, row.gpu_ns) == ("a b.py", 7, "f", 800 * US)


@pytest.mark.parametrize(
    ("files", "users"),
    [
        (["/w/train.py", "/e/site-packages/timm/m.py", "/e/site-packages/torch/f.py"], 0),
        (
            [
                "/usr/lib/python3.12/runpy.py",
                "/e/site-packages/app/m.py",
                "/e/dist-packages/cupy/f.py",
            ],
            1,
        ),
        (
            [
                "train.py",
                "models/net.py",
                "torchvision/models/resnet.py",
                "torch/nn/f.py",
                "typing.py",
            ],
            1,
        ),
        (["C:\\w\\train.py", "C:\\Lib\\site-packages\\torch\\f.py"], 0),
        (["/w/train.py", "/tmp/torchinductor_me/ab/c.py", "/src/pytorch/torch/_ops.py"], 0),
    ],
)
def test_the_users_frame(files, users):
    assert users_frame([Frame(file, 1, "f") for file in files]).file == files[users]


def test_the_rounds_of_a_loop_are_one_region():
    assert region_pattern("ProfilerStep#7/block.12/fp8 step 3") == "block.*/fp8 step *"
    assert region_pattern("load, op_id = 4/aten::to, op_id = 5/inner") == "load"


@pytest.mark.parametrize(
    ("line", "stored"),
    [
        ('y = x.to("cuda:0")  # a note', 'y = x.to("cuda:0")'),
        ("einsum('bij,bjk->bik', a, b)", "einsum('bij,bjk->bik', a, b)"),
        ('load("org/model#1", "hf_AbC123").cuda()', 'load("***", "***").cuda()'),
        ('load(token="plain").cuda()', 'load(token="***").cuda()'),
    ],
)
def test_a_stored_line_holds_no_secret(line, stored):
    assert without_secrets(line) == stored


@pytest.mark.parametrize(
    ("python", "native", "expected"),
    [
        ([("linalg/_norms.py", "norm"), ("_math/sumprod.py", "sum")], [], "cupy.linalg.norm"),
        ([("_creation/basic.py", "ones")], [], "cupy.ones"),
        ([], ["_routines_linalg_matmul", "_ndarray_base_get"], "cupy.ndarray.get"),
        ([("_core/_gufuncs.py", "__call__")], ["_routines_linalg_matmul"], "cupy.matmul"),
        ([], ["_ndarray_base_\\d+__add__"], None),
    ],
)
def test_cupys_function_is_the_one_that_the_program_called(python, native, expected):
    """Native frames, innermost first, are addresses in the functions of the real CuPy."""
    cupy = Path(find_spec("cupy").origin).parent
    symbols = ["", ""]
    for function in native:
        (file,) = cupy.glob(f"_core/{'core' if 'ndarray' in function else '_routines_linalg'}.*.so")
        listing = subprocess.run(["nm", "-C", file], capture_output=True, text=True).stdout
        address = re.search(rf"(\w+) [tT] __pyx_\w+{function}\(.*\)\n", listing)[1]
        symbols[1] += f"{int(address, 16) + 1} {file}\n"
    for at, (file, name) in enumerate([("/w/main.py", "main"), *python]):
        symbols.append(f"{at and at + 1}\n1\n{cupy / file}\n{name}")
    symbols.append(f"1\n{len(symbols) - 1}")
    assert Callers(symbols, True).cupy_function(len(symbols) - 1) == expected
