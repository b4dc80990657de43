"""Taichi's interface, on launches with symbols like those that Taichi generates."""

import re
import time

import pytest
from support import MS, US

import kernelprof as kp
from kernelprof import taichi

BLOCKS = taichi.CuptiMetric("sm__ctas_launched.sum", " blocks ", "{:6.1f} dozen", 1 / 12)


@pytest.fixture(autouse=True)
def _enabled(gpu):
    taichi.enable()
    yield
    taichi.disable()


def table(capsys, mode):
    """The rows printed, each by column header."""
    taichi.print_kernel_profiler_info(mode)
    title, *lines = capsys.readouterr().out.splitlines()
    headers, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines)
    return title, [dict(zip(headers, row, strict=True)) for row in rows if len(row) == len(headers)]


def test_a_python_name_finds_its_tasks_and_no_other_kernels(gpu):
    for ms in (1, 5):
        gpu.spin(ms * MS, name="spin_fill_c76_0_kernel_0_serial")
        gpu.spin((7 - ms) * MS // 2, name="spin_fill_c76_0_kernel_1_range_for")
        gpu.spin(10 * MS, name="spin_fill_more_c78_0_kernel_0_range_for")
    for _ in range(2):
        result = taichi.query_kernel_profiler_info("spin_fill")
        assert result.counter == 2
        assert (result.min, result.avg, result.max) == pytest.approx((4, 5, 6), rel=0.01)
    assert taichi.get_kernel_profiler_total_time() == pytest.approx(0.030, rel=0.01)
    for wrong in ("spin_fil", "spin_.*"):
        with pytest.raises(KeyError, match="'spin_fill'"):
            taichi.query_kernel_profiler_info(wrong)


def test_the_count_table(gpu, capsys):
    for name, ms in (("spin", 10), ("spin_other", 40), ("spin", 30), ("spin_other", 80)):
        gpu.spin(ms * MS, name=name)
    title, rows = table(capsys, "count")
    assert title == f"Kernel Profiler(count, cupti) @ CUDA on {gpu.name}"
    assert [(row["Kernel name"], row["%"], row["count"]) for row in rows] == [
        ("spin_other", "75.0%", "2x"),
        ("spin", "25.0%", "2x"),
    ]
    assert float(rows[1]["avg"].removesuffix(" ms")) == pytest.approx(20, rel=0.01)


def test_the_trace_table_keeps_gaps(gpu, capsys):
    gpu.launch("tile", (5, 4, 1), (32, 2, 1), 4)
    gpu.synchronize()
    time.sleep(0.05)
    gpu.spin(US)
    _, (first, second) = table(capsys, "trace")
    assert (first["grid size"], first["block size"], first["shared mem"]) == (
        "20",
        "64",
        "4100 bytes",
    )
    assert float(second["start.time"].removesuffix(" ms")) > 49


def test_the_metrics_block_keeps_records_and_restores_metrics(gpu, capsys):
    taichi.set_kernel_profiler_metrics([BLOCKS])
    gpu.launch("nothing", (12, 1, 1))
    with pytest.raises(ZeroDivisionError), taichi.collect_kernel_profiler_metrics() as profiler:
        gpu.launch("nothing", (24, 1, 1))
        assert profiler.query_info("nothing").counter == 2
        raise ZeroDivisionError
    for _ in range(7):
        gpu.launch("nothing", (30, 1, 1))
    _, rows = table(capsys, "trace")
    assert [row["blocks"] for row in rows] == ["1.0 dozen", "-"] + ["2.5 dozen"] * 7
    assert [row["global.R&W"].endswith("MB") for row in rows] == [False, True] + [False] * 7


def test_clearing_keeps_the_metrics(gpu, capsys):
    gpu.spin(US)
    taichi.set_kernel_profiler_metrics([BLOCKS])
    gpu.launch("nothing")
    taichi.clear_kernel_profiler_info()
    gpu.launch("nothing", (6, 1, 1))
    assert [row["blocks"] for row in table(capsys, "trace")[1]] == ["0.5 dozen"]


def test_a_wrong_toolkit_or_metric_changes_nothing(gpu):
    with pytest.warns(UserWarning, match="keeping the cupti toolkit"):
        assert not taichi.set_kernel_profiler_toolkit("cuda")
    with pytest.raises(KeyError, match="dram__bytes"):
        taichi.set_kernel_profiler_metrics([taichi.CuptiMetric("dram__byte.sum")])
    gpu.spin(US)
    assert taichi.query_kernel_profiler_info("spin").counter == 1


def test_metrics_under_events_warn():
    assert taichi.set_kernel_profiler_toolkit("event")
    with pytest.warns(UserWarning, match="only the cupti toolkit"):
        taichi.set_kernel_profiler_metrics([BLOCKS])


def test_a_profile_may_run_meanwhile(gpu):
    gpu.spin(US)
    with kp.profile() as p:
        gpu.spin(US)
    gpu.spin(US)
    assert (p["spin"].count, taichi.query_kernel_profiler_info("spin").counter) == (1, 3)
