"""Each rule for callers of libraries, on a program that has its fault and on one that has not."""

import pytest
from support import MS
from support.traces import TorchTrace

import kernelprof as kp

F, H = "float", "c10::Half"
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, {}>(int)"
HALF_PRODUCT = "ampere_fp16_s16816gemm_fp16_128x128_nn"
PRODUCT = "aten::mm", [[512, 512]] * 2, [H, H], HALF_PRODUCT, 1000


def elementwise(name, size, length, kind=H):
    return f"aten::{name}", [[size]], [kind], ELEMENTWISE.format(f"{name}<{kind}>"), length


def copy(parent, types):
    return (parent, "aten::copy_"), [[64], [64]], types, "void at::native::copy_kernel(int)", 200


def advice(tmp_path, *calls, major=8, rounds=10):
    """Each call is made from a function of its own, at lines 10, 20 and so on."""
    t = TorchTrace()
    t.device = {"name": "Made-up GPU", "computeMajor": major, "computeMinor": 0}
    for _ in range(rounds):
        for line, (name, shapes, types, kernel, length) in enumerate(calls, 1):
            outer, inner = ("wrapper", name) if isinstance(name, str) else name
            with (
                t.function("net.py", 10 * line, "f"),
                t.operator(outer),
                t.operator(inner, shapes, types),
            ):
                t.kernel(length, kernel)
    return kp.load(t.save(tmp_path / "trace.json")).advice()


def found(*arguments, **options):
    findings = advice(*arguments, **options)
    return [(it.title, it.line, it.saving_ns) for it in findings if it.scope == "callers"]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([elementwise("relu", 64, 200)], None),
        ([elementwise("relu", 64, 200), elementwise("mul", 32, 200)], None),
        (
            [elementwise("relu", 64, 300), elementwise("mul", 64, 200)],
            ("Chain of Elementwise Kernels", 30, 2 * MS),
        ),
        (
            [("aten::mm", [[8, 8]] * 2, [F, F], "ampere_sgemm_128x64_nn", 500)],
            ("Float32 Products", 20, 5 * MS),
        ),
        (
            [("aten::mm", [[64, 50], [50, 64]], [H, H], HALF_PRODUCT, 500)],
            ("Misaligned Sizes", 20, 5 * MS),
        ),
        ([("aten::mm", [[50, 64], [64, 64]], [H, H], HALF_PRODUCT, 500)], None),
        ([elementwise("exp", 64, 400, "double")], ("Float64 Arrays", 20, 4 * MS)),
        ([("aten::mul", [[64], []], [H, "double"], ELEMENTWISE.format("mul<double>"), 400)], None),
        ([copy("aten::_to_copy", [H, F])], ("Casts in a Loop", 20, 2 * MS)),
        ([copy("aten::clone", [H, H])], ("Layout Changes in a Loop", 20, 2 * MS)),
    ],
)
def test_a_fault_is_found_at_its_line(tmp_path, calls, expected):
    assert found(tmp_path, PRODUCT, *calls) == [expected] * bool(expected)


def test_one_cast_is_no_loop_and_a_gpu_without_tensor_cores_is_not_told_to_use_them(tmp_path):
    assert found(tmp_path, copy("aten::_to_copy", [H, F]), rounds=1) == []
    product = "aten::mm", [[8, 8]] * 2, [F, F], "maxwell_sgemm_128x64_nn", 500
    assert found(tmp_path, product, major=6) == []
    (step,) = advice(tmp_path, product).steps
    assert "torch.set_float32_matmul_precision" in step.fix
    assert "net.py:10" in step.evidence


def test_cupys_kernels_tell_a_chain_a_cast_and_a_promotion(tmp_path):
    t = TorchTrace()
    for step in range(10):
        with t.inside("user_annotation", f"round {step}"):
            t.kernel(100, "cupy_copy__float16_float32")
            t.kernel(300, "cupy_multiply__float32_float64_float64")
    findings = kp.load(t.save(tmp_path / "trace.json")).advice()
    fixes = {it.title: (it.saving_ns, it.fix) for it in findings if it.scope == "callers"}
    assert {title: ns for title, (ns, _) in fixes.items()} == {
        "Float64 Arrays": 3 * MS,
        "Casts in a Loop": 1 * MS,
        "Chain of Elementwise Kernels": 3.7 * MS,
    }
    assert "cupy.fuse" in fixes["Chain of Elementwise Kernels"][1]


def test_the_line_that_synchronises(tmp_path):
    t = TorchTrace()
    for _ in range(20):
        with t.function("net.py", 10, "step"):
            t.kernel(1000)
        with (
            t.function("net.py", 20, "log"),
            t.operator("aten::item"),
            t.operator("aten::_local_scalar_dense"),
        ):
            t.wait()
        t.pause(300)
    (finding,) = kp.load(t.save(tmp_path / "trace.json")).advice(rule="SyncInLoop")
    assert (finding.file, finding.line) == ("net.py", 20)
    assert "aten::item at log (net.py:20)" in finding.message
