"""Lines and operators of the real PyTorch and CuPy, on a GPU."""

import pytest
from support import command

import kernelprof as kp

TORCH = """\
import torch
import kernelprof as kp
a = torch.ones(1024, 2048, device="cuda", dtype=torch.half)
w = torch.ones(2048, 4096, device="cuda", dtype=torch.half, requires_grad=True)
for _ in range(5):
    y = a @ w
    with kp.region("backward"):
        y.float().sum().backward()
x, graph = a * 2, torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    torch.sin(x)
for _ in range(7):
    graph.replay()
y.sum().item()
"""
CUPY = """\
import cupy
a = cupy.ones((1024, 1024), cupy.float32)
b = a @ a
b = b * a
n = cupy.linalg.norm(b)
b.get()
"""


def record(source, tmp_path):
    (script := tmp_path / "program.py").write_text(source)
    result = command("run", "-q", "-o", tmp_path / "out.kprof", script)
    assert result.returncode == 0, result.stderr
    p = kp.load(tmp_path / "out.kprof")
    return p, {row.line: row for row in p.by("line")}, p.by("operator")


def test_pytorch(tmp_path):
    pytest.importorskip("torch")
    p, lines, operators = record(TORCH, tmp_path)
    assert None not in lines
    assert operators["aten::mm"].flops == 10 * 2 * 1024 * 2048 * 4096
    assert 0.1 < operators["aten::mm"].peak_share <= 1.1
    assert lines[6].backward_ns == pytest.approx(lines[6].gpu_ns / 2, rel=0.5)
    assert p.regions["backward"].gpu.total_ns > lines[6].backward_ns
    assert (lines[11].count, lines[11].replay_ns, operators["aten::sin"].count) == (7, 0, 7)
    assert lines[14].wait_ns > 0


def test_cupy(tmp_path):
    pytest.importorskip("cupy")
    _, lines, operators = record(CUPY, tmp_path)
    assert sorted(lines) == [2, 3, 4, 5, 6]
    assert lines[6].bytes == operators["cupy.ndarray.get"].bytes == 4 << 20
    assert {"cupy.ones", "cupy.multiply", "cupy.linalg.norm"} <= {row.name for row in operators}
    assert any("matmul" in row.name for row in operators)
