"""What was not measured, or only once, is not given as a number."""

import io
import re
import time

import pytest
from support import MS, US, command, stats, warned
from support.traces import TorchTrace, strings, write_export

import kernelprof as kp

THREAD = (1 << 48) | (100 << 24) | 100
RAW_CSV = """"ID","Kernel Name","Grid Size","Block Size","CC","gpu__time_duration.sum",\
"sm__throughput.avg.pct_of_peak_sustained_elapsed","dram__bytes_read.sum"
"","","","","","nsecond","%","byte"
"0","lost","(1000, 1, 1)","(256, 1, 1)","9.0","nan","nan","nan"
"""


def kernel_row(start, end, correlation):
    names = {"demangledName": 0, "shortName": 0, "globalPid": THREAD >> 24 << 24}
    place = {"deviceId": 0, "streamId": 7, "correlationId": correlation}
    return {"start": start, "end": end} | names | place


def call_row(correlation, name=1, result=0):
    times = {"start": 10 * correlation, "end": 10 * correlation + 5, "returnValue": result}
    return times | {"globalTid": THREAD, "correlationId": correlation, "nameId": name}


def test_a_pytorch_kernel_without_timestamps_has_no_time(tmp_path):
    trace = TorchTrace()
    for _ in range(3):
        trace.kernel(100)
    trace.events[3] |= {"ts": 0, "dur": 0}
    trace.events[5] |= {"dur": -4}
    path = trace.save(tmp_path / "t.json")
    p = kp.load(path)
    assert (p["step"].count, p["step"].launches, p["step"].min_ns) == (1, 3, 100 * US)
    assert warned(p, "2 of the records have no time")
    assert stats(path)["warnings"] == p.warnings


def test_an_exported_kernel_without_timestamps_has_no_time(tmp_path):
    rows = [kernel_row(1000, 1500, 1), kernel_row(0, 0, 2), kernel_row(3000, 2000, 3)]
    p = kp.load(write_export(tmp_path / "t.sqlite", StringIds=strings("k"), KERNEL=rows))
    assert (p["k"].count, p["k"].launches, p["k"].mean_ns) == (1, 3, 500)
    assert warned(p, "2 of the records have no time")


def export_with_calls(path, calls, kernels=()):
    names = strings(
        *("k", "cudaLaunchKernel_v7000", "cudaMemcpy_v3020"),
        *("cudaStreamBeginCapture_v10000", "cudaStreamEndCapture_v10000"),
    )
    tables = {"KERNEL": list(kernels)} if kernels else {}
    return write_export(path, StringIds=names, RUNTIME=calls, **tables)


def test_calls_with_no_gpu_record_make_it_incomplete(tmp_path):
    calls = [call_row(1, name=2), *map(call_row, (2, 3, 4))]
    path = export_with_calls(tmp_path / "t.sqlite", calls)
    p = kp.load(path)
    assert not p.complete and warned(p, "3 launches and 1 copy have no GPU record")
    assert stats(path)["complete"] is False
    assert "no CUDA work" not in command("stats", path, "--callers").stdout


def test_one_lost_launch_among_recorded_ones_is_counted(tmp_path):
    path = export_with_calls(
        tmp_path / "t.sqlite", [call_row(1), call_row(2)], [kernel_row(100, 200, 1)]
    )
    assert warned(kp.load(path), "1 launch has no GPU record")


def test_a_refused_or_captured_launch_needs_no_record(tmp_path):
    calls = [call_row(1), call_row(2, result=9), call_row(3, 3), call_row(4), call_row(5, 4)]
    assert kp.load(export_with_calls(tmp_path / "t", calls, [kernel_row(100, 200, 1)])).complete


def test_counters_that_are_all_nan_are_a_failed_measurement(tmp_path):
    (path := tmp_path / "r.csv").write_text(RAW_CSV)
    text = command("analyze", path).stdout
    assert "The measurement failed in lost" in text and "--set full" not in text


def test_nested_cpu_kernels_share_the_time_once():
    inner = kp.kernel(lambda: time.sleep(0.02), name="inner")
    outer = kp.kernel(lambda: inner(), name="outer")
    with kp.profile("host") as p:
        outer(), outer()
    both, within = p["outer"].total_ns, p["inner"].total_ns
    assert within > 40 * MS
    assert (p["outer"].own_ns, p["inner"].own_ns) == (both - within, within)
    p.summary(file=(text := io.StringIO()))
    share = re.search(r"inner +([\d.]+)%", text.getvalue())[1]
    assert float(share) == pytest.approx(100 * within / both, abs=0.1)


def test_a_recursive_cpu_kernel_counts_its_time_once():
    down = kp.kernel(lambda n: down(n - 1) if n else time.sleep(0.01), name="down")
    with kp.profile("host") as p:
        down(9)
    assert p["down"].own_ns == p["down"].max_ns


def test_with_no_gpu_kernel_no_rule_is_listed_as_skipped():
    with kp.profile("host") as p:
        kp.kernel(abs)(1)
    assert str(p.advice()) == "Nothing was checked: no GPU kernel was recorded."
