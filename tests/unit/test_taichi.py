"""Taichi's interface, as far as it needs no GPU."""

import time

import pytest

import kernelprof as kp
from kernelprof import taichi


@pytest.fixture
def enabled():
    taichi.enable("host")
    yield
    taichi.disable()


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (taichi.print_kernel_profiler_info, None),
        (lambda: taichi.query_kernel_profiler_info("add"), None),
        (taichi.get_kernel_profiler_total_time, 0.0),
        (taichi.set_kernel_profiler_toolkit, False),
    ],
)
def test_before_enable_calls_warn(call, answer):
    with pytest.warns(UserWarning, match="enable"):
        assert call() == answer


def test_units_and_exact_names(enabled):
    kp.kernel(time.sleep, name="add")(0.002)
    kp.kernel(time.sleep, name="add_bias")(0.003)
    add, bias = map(taichi.query_kernel_profiler_info, ("add", "add_bias"))
    assert (add.counter, add.min, add.max) == (1, add.avg, add.avg)
    assert 2 <= add.avg < 2000
    assert taichi.get_kernel_profiler_total_time() == pytest.approx((add.avg + bias.avg) / 1e3)
    taichi.clear_kernel_profiler_info()
    assert taichi.get_kernel_profiler_total_time() == 0


@pytest.mark.parametrize(("mode", "footer"), [("count", "results: 0"), ("trace", "records: 0")])
def test_printing_no_records(enabled, capsys, mode, footer):
    taichi.print_kernel_profiler_info(mode)
    assert footer in capsys.readouterr().out


def test_a_wrong_mode(enabled):
    with pytest.raises(ValueError, match="'count' or 'trace'"):
        taichi.print_kernel_profiler_info("all")


def test_suites():
    shared = {m.header: m.name for m in taichi.get_predefined_cupti_metrics("shared_access")}
    assert shared["shared.trans.R"].endswith("op_ld.sum")
    assert shared["bank.conflict.W"].endswith("op_st.sum")
    total, rate, *_ = taichi.get_predefined_cupti_metrics("global_access")
    assert total.val_format.format(2e6 * total.scale) == "2.000 MB"
    assert rate.val_format.format(2e9 * rate.scale) == "2.000 GB/s"
    with pytest.warns(UserWarning, match="cache_hit_rate"):
        assert taichi.get_predefined_cupti_metrics("cache") is None
