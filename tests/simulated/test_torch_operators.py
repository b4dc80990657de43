"""Operators of the real PyTorch, live. Its build for the CPU makes the same calls to observers."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import US, command, python

import kernelprof as kp

PACKAGES = Path(sys.prefix, "torch-packages")
PROGRAM = """\
import threading, torch
import kernelprof as kp
from support.torch_on_standin import gpu, launch_in, stream
a, w = torch.ones(4, 8), torch.ones(8, 16, requires_grad=True)
def forward():
    return (a @ w).sum()
for _ in range(3):
    with kp.region("forward"):
        loss = forward()
    with kp.region("backward"):  # on a GPU, PyTorch has a thread of its own for this
        (thread := threading.Thread(target=loss.backward)).start(), thread.join()
with torch.no_grad(), gpu.capture(stream) as graph:
    torch.ones(2, 3, dtype=torch.half) @ torch.ones(3, 5, dtype=torch.half)
for _ in range(7):
    graph.launch(stream)
launch_in("_conv_depthwise2d", lambda x, *_: x, lambda *_: 50_000)
images, weight = torch.ones(2, 3, 9, 9), torch.ones(3, 1, 3, 3)
torch.ops.aten._conv_depthwise2d(images, weight, [3, 3], None, [2, 2], [1, 1], [1, 1])
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as theirs:
    a + a
print([event.name for event in theirs.events()])
nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)])
print((nested + nested).unbind()[1].tolist(), w.grad.sum().item())
"""


@pytest.fixture(scope="module")
def with_torch():
    if not PACKAGES.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs PyTorch")
    return {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), str(PACKAGES)])}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, with_torch):
    folder = tmp_path_factory.mktemp("torch")
    (script := folder / "program.py").write_text(PROGRAM)
    result = command("run", "-q", "-o", folder / "out.kprof", script, env=with_torch)
    assert result.returncode == 0, result.stderr
    return script, kp.load(folder / "out.kprof"), result.stdout


def test_operators_have_their_shapes_types_and_work(recorded):
    variants = recorded[1].by("operator")["aten::mm"].variants
    found = {
        (json.dumps(it.shapes), it.types[0], it.forward): (it.count, it.flops) for it in variants
    }
    assert found == {
        ("[[4, 8], [8, 16]]", "float", None): (3, 3 * 2 * 4 * 8 * 16),
        ("[[8, 4], [4, 16]]", "float", "aten::mm"): (3, 3 * 2 * 8 * 4 * 16),
        # It was called once, to be captured, and ran seven times.
        ("[[2, 3], [3, 5]]", "c10::Half", None): (7, 7 * 2 * 2 * 3 * 5),
    }


def test_a_convolutions_work_follows_its_stride(recorded):
    row = recorded[1].by("operator")["aten::_conv_depthwise2d"]
    assert row.flops == 2 * (2 * 3 * 5 * 5) * 9


def test_a_backward_pass_counts_for_the_forward_line_and_the_region_that_waits(recorded):
    script, p, _ = recorded
    row, each = p.by("line")[f"{script}:6"], 3 * 512 * US
    assert (row.gpu_ns, row.backward_ns, row.text) == (2 * each, each, "return (a @ w).sum()")
    assert [p.regions[name].gpu.total_ns for name in ("forward", "backward")] == [each, each]
    assert [record.region for record in p.records[:2]] == ["forward", "backward"]
    assert p.by("line")[f"{script}:13"].gpu_ns == 7 * 30 * US


def test_the_program_and_its_own_profiler_work_as_they_did(recorded):
    assert recorded[2].splitlines() == ["['aten::add']", "[2.0, 2.0, 2.0] 384.0"]
    assert recorded[1].complete


def test_profiles_in_a_row_a_late_import_and_a_fork(script, with_torch):
    source = """
    import os
    import kernelprof as kp
    from support.gpu import Gpu
    Gpu()
    counts = []
    for calls in (1, 2):
        with kp.profile("cupti", callers=True) as p:
            from support.torch_on_standin import torch
            a = torch.ones(2, 2)
            for _ in range(calls):
                a @ a
            if not (child := os.fork()):
                os._exit(int((a + a).sum()))
        a @ a
        counts += [p.by("operator")["aten::mm"].count, os.waitpid(child, 0)[1] >> 8]
    print(counts)
    """
    result = python(script(source), env=with_torch)
    assert result.stdout == "[1, 8, 2, 8]\n", result.stderr
