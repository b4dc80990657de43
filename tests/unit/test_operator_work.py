"""Work from shapes, against arithmetic and the published size of ResNet-50."""

import json

import pytest
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.hardware.operator_work import work_of
from kernelprof.hardware.peaks import peaks_of
from kernelprof.model.device import Device
from kernelprof.model.operator import Operator

F, H = "float", "c10::Half"
QKV = [[2, 128, 4, 64]] * 3
A100 = {"name": "NVIDIA A100-SXM4-80GB", "computeMajor": 8, "computeMinor": 0, "numSms": 108}


def work(name, shapes, types, scalars=None, strides=None):
    texts = (it and json.dumps(it) for it in (shapes, strides, types, scalars))
    found = work_of(Operator(f"aten::{name}", *texts))
    return found and (found.flops, found.bytes)


def flash(causal, window=""):
    return [*QKV, *[[]] * 10], [H] * 3 + [""] * 10, [""] * 8 + [causal, "", "", window, ""]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("mm", [[2, 3], [3, 5]], [F, F]), (60, 4 * (6 + 15 + 10))),
        (("addmm", [[5], [2, 3], [3, 5], [], []], [H, H, H, "Scalar", "Scalar"]), (60, 2 * 36)),
        (("bmm", [[7, 2, 3], [7, 3, 5]], [F, F]), (420, 7 * 124)),
        (("mv", [[4, 8], [8]], ["double"] * 2), (64, 8 * (32 + 8 + 4))),
        (("mm", [[2, 3], [3, 5]], None), (60, None)),
        (("mm", [[2, 3], [3, 5]], ["c10::complex<float>"] * 2), None),
        (("mm", None, None), None),
        (("mm", [["x"], 3], [F, F]), None),
        (("add", [[10, 1], [6], []], [H, F, "Scalar"]), (None, 20 + 24 + 240)),
        (("add_", [[10], [10], []], [F, F, "Scalar"]), (None, 120)),
        (("mul", [[10], []], [H, "double"]), (None, 20 + 8 + 20)),
        (("mul", [[10, 6], [10, 6]], [F, F], None, [[6, 1], [0, 0]]), (None, 240 + 4 + 240)),
        (("div", [[10], [10], [10]], [F, F, F]), (None, 120)),
        (("gt", [[10], []], [F, "Scalar"]), (None, 50)),
        (("copy_", [[10], [10], []], [H, F, "Scalar"]), (None, 60)),
        (("fill_", [[10], []], [F, "Scalar"]), (None, 40)),
        (("sum", [[10, 6], []], [F, "ScalarList"]), (None, 240)),
        (("index_select", [[10], [], [3]], [F, "Scalar", "long"]), None),
        (("_flash_attention_forward", *flash("False")), (4 * 2 * 4 * 128 * 128 * 64, None)),
        (("_flash_attention_forward", *flash("True")), (2 * 2 * 4 * 128 * 128 * 64, None)),
        (("_flash_attention_forward", *flash("True", window="16")), None),
        (("_flash_attention_forward", *flash("")), None),
    ],
)
def test_the_work_of_a_call(call, expected):
    assert work(*call) == expected


def test_convolutions_need_their_stride_and_count_only_the_gradients_asked_for():
    shapes, each = [[2, 6, 9, 9], [4, 3, 3, 3], [], [], []], 2 * (2 * 4 * 5 * 5) * 27
    scalars = ["", "", "[1, 1]", "[2, 2]", "[1, 1]"]
    assert work("cudnn_convolution", shapes, [F, F], scalars) == (each, None)
    assert work("cudnn_convolution", shapes, [F, F]) is None
    for mask, gradients in (("[False, True, True]", 1), ("[True, True, False]", 2)):
        scalars = [""] * 7 + ["False", "", "2", mask]
        found = work("convolution_backward", [[2, 4, 5, 5], *shapes], [F] * 3, scalars)
        assert found == (gradients * each, None)


def test_resnet_50_takes_its_published_work(data):
    """torchvision gives 4.089 billion multiply-adds an image. Here are six batches of 32."""
    rows = kp.load(data / "traces/kineto_resnet50_2021.json.gz").by("operator")
    forward = rows["aten::cudnn_convolution"].flops + rows["aten::addmm"].flops
    assert forward / 2 / (6 * 32) == pytest.approx(4.089e9, rel=0.001)
    weights = rows["aten::cudnn_convolution_backward_weight"]
    assert weights.flops == rows["aten::cudnn_convolution"].flops
    assert weights.peak_share == pytest.approx(weights.flops / weights.gpu_ns / 15_700)


@pytest.mark.parametrize(
    ("kind", "kernel", "device", "precision", "peak"),
    [
        (H, "ampere_fp16_s16816gemm_fp16_128x128", A100, "fp16", 312e12),
        (F, "ampere_sgemm_128x64_nn", A100, "fp32", 19.5e12),
        (F, "cutlass_80_tensorop_s1688gemm_128x128_tn_align4", A100, "tf32", 156e12),
        (F, "nameless", A100, None, None),
        (H, "nameless", A100 | {"numSms": 14}, "fp16", None),
        (H, "nameless", {"name": "Made-up GPU"}, "fp16", None),
    ],
)
def test_the_peak_is_that_of_the_precision_or_absent(
    tmp_path, kind, kernel, device, precision, peak
):
    t = TorchTrace()
    t.device = device
    for _ in range(3):
        with t.operator("aten::mm", [[1000, 1000], [1000, 1000]], [kind, kind]):
            t.kernel(150, kernel)
            t.kernel(50, "splitKreduce_kernel<float>()")
    (row,) = kp.load(t.save(tmp_path / "trace.json")).by("operator")
    assert (row.flops, row.flops_per_second, row.precision) == (
        6 * 10**9,
        pytest.approx(1e13),
        precision,
    )
    assert row.peak_share == (peak and pytest.approx(1e13 / peak))


def test_a_device_that_states_its_clocks_is_believed():
    peaks = peaks_of(Device(0, "Made-up GPU", (8, 9), 100, None, 5e11, 2e9))
    assert (peaks.bandwidth, peaks.flops["fp32"], "fp16" in peaks.flops) == (5e11, 51.2e12, False)
