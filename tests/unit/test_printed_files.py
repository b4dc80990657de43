"""What tools print by default, and what locales do to it."""

import bz2
import json
import lzma
import re

import pyarrow as pa
import pytest
from support import US, command
from support.traces import TorchTrace

import kernelprof as kp

PAGE = """==PROF== Connected to process 77 (./solver)
the program's own output
[77] solver@127.0.0.1
  void relax<double>(double *, int) (2048, 2, 1)x(128, 1, 1), Context 1, Stream 13, Device 0, CC 9.0
    Section: GPU Speed Of Light Throughput
    ----------------------- ----------- ------------
    Metric Name             Metric Unit Metric Value
    ----------------------- ----------- ------------
    Elapsed Cycles                cycle    2,475,000
    Memory Throughput                 %        91.50
    DRAM Throughput                   %        91.50
    Duration                         ms         1.25
    Compute (SM) Throughput           %        10.00
    L2 Cache Throughput               %      (!) n/a
    ----------------------- ----------- ------------

    INF   Some advice, which is none of ours.

    Section: Launch Statistics
    -------------------- --------------- ------------
    Metric Name              Metric Unit Metric Value
    -------------------- --------------- ------------
    Registers Per Thread register/thread           40
    -------------------- --------------- ------------
"""
PAGE_OF_2021 = """[77] solver@127.0.0.1
  relax(double *, int), 2021-Mar-04 10:11:12, Context 1, Stream 13
    Section: GPU Speed Of Light
    ------------------------- --------------- ------------------------------
    Duration                          usecond                          17.50
    ------------------------- --------------- ------------------------------
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_page_that_ncu_prints(tmp_path, encoding, newline):
    pasted = PAGE.replace(" ", "\xa0")
    (path := tmp_path / "out.log").write_text(PAGE + pasted, encoding, newline=newline)
    p = kp.load(path)
    assert [(r.name, r.duration_ns) for r in p.records] == [("relax", 1250 * US)] * 2
    launch = p.records[1]
    assert (launch.grid, launch.block, launch.stream) == ((2048, 2, 1), (128, 1, 1), 13)
    assert launch.registers_per_thread == 40
    assert launch.metrics["gpc__cycles_elapsed.max"] == 2_475_000
    assert "at the memory limit (DRAM at 92% of peak)" in str(p.advice())


def test_the_page_of_older_versions(tmp_path):
    (path := tmp_path / "out.log").write_text(PAGE_OF_2021)
    assert [(r.name, r.duration_ns) for r in kp.load(path).records] == [("relax", 17_500)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PAGE[: PAGE.index("    Duration")], "cut off"),
        (PAGE[PAGE.index("    Section") :], "names the kernel"),
        (PAGE.replace("Duration", "Duration "), "out of line"),
        (re.sub(" +", " ", PAGE), "out of line|no metrics"),
        (
            "Time (%),Total Time (ns),Instances,Avg (ns),Name\n100.0,500,2,250.0,relax\n",
            "`nsys stats`.*nsys export --type sqlite",
        ),
        ("==7== NVPROF is profiling process 7, command: ./solver\n", "nvprof.*kernelprof run"),
        ("Name  Self CPU %  Self CPU  CPU total %\n", "torch.profiler.*export_chrome_trace"),
    ],
)
def test_what_holds_no_launches_is_refused_in_a_line(tmp_path, text, cause):
    (path := tmp_path / "out.txt").write_text(text)
    result = command("stats", path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert re.search(cause, result.stderr)


@pytest.mark.parametrize(
    ("packer", "compress"),
    [("bzip2", bz2.compress), ("zstd", pa.Codec("zstd").compress)],
)
def test_a_compression_that_is_not_read_is_named(tmp_path, packer, compress):
    (path := tmp_path / "page").write_bytes(compress(PAGE.encode()))
    with pytest.raises(kp.FormatError, match=f"Unpack it with: {packer} -dk"):
        kp.load(path)


def test_xz_is_read_like_gzip(tmp_path):
    (path := tmp_path / "page").write_bytes(packed := lzma.compress(PAGE.encode()))
    (plain := tmp_path / "plain").write_text(PAGE)
    assert kp.load(path).records[0] == kp.load(plain).records[0]
    for damaged in (packed[:-40], packed[:60] + bytes(20) + packed[80:]):
        path.write_bytes(damaged)
        with pytest.raises(kp.FormatError, match="cut off or damaged"):
            kp.load(path)


def test_a_trace_with_decimal_commas(tmp_path):
    trace = TorchTrace()
    trace.kernel(12.5, "void rows<1,2>(int)"), trace.kernel(7.25, "void rows<1,2>(int)")
    (path := tmp_path / "t.json").write_text(
        re.sub(r"(\d)\.", r"\1,", json.dumps(trace.document()))
    )
    assert [(r.full_name, r.duration_ns, r.grid) for r in kp.load(path).records] == [
        ("void rows<1,2>(int)", ns, (1000, 1, 1)) for ns in (12_500, 7_250)
    ]


def test_only_the_gpus_that_were_used_are_listed(tmp_path):
    trace = TorchTrace()
    trace.kernel(10)
    document = trace.document() | {"deviceProperties": [{"id": 0}, {"id": 1, "name": "Idle"}]}
    (path := tmp_path / "t.json").write_text(json.dumps(document))
    assert command("stats", path).stdout.startswith("GPU 0: not recorded. Recorded by")
