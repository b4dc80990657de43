"""Measured lines of the frameworks that launch only on a GPU."""

import linecache

import pytest
from support import python

import kernelprof as kp

cupy = pytest.importorskip("cupy")

THREADS = 1 << 21

CODE = """
extern "C" __global__ void gather(const float* values, float* out) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    float loaded = values[i * 32];
    out[i] = loaded * loaded;
}
"""


def cause(p):
    line = p.lines("gather*").kernels[0].by_cause()[0]
    assert linecache.getline(line.file, line.line).rstrip() == line.text
    return line.file, line.text.strip(), line.sectors


@pytest.fixture
def arrays():
    return cupy.ones(32 * THREADS, "float32"), cupy.empty(THREADS, "float32")


@pytest.mark.parametrize("loaded_before", [False, True])
def test_a_raw_kernel_that_is_not_kept(arrays, loaded_before):
    def launch():
        kernel = cupy.RawKernel(f"{CODE} // {loaded_before}", "gather")
        kernel((THREADS // 256,), (256,), arrays)

    if loaded_before:
        launch()
    with kp.profile(lines=True) as p:
        for _ in range(4):
            launch()
    assert cause(p) == (__file__, "float loaded = values[i * 32];", THREADS)


def test_an_elementwise_kernel(arrays):
    operation = """
        float fetched = values[i * 32];
        out = fetched * fetched;
    """
    kernel = cupy.ElementwiseKernel("raw float32 values", "float32 out", operation, "gather_each")
    with kp.profile(lines=True) as p:
        for _ in range(4):
            kernel(*arrays)
    assert cause(p)[:2] == (__file__, "float fetched = values[i * 32];")


TRITON = """
import torch, triton, triton.language as tl
import kernelprof as kp

@triton.jit
def gather(values, out):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + i, tl.load(values + i * 32) * 2)

values, out = torch.ones(1 << 26, device="cuda"), torch.empty(1 << 21, device="cuda")
with kp.profile(lines=True) as p:
    for _ in range(4):
        gather[(1 << 13,)](values, out)
print(p.lines("gather").kernels[0].by_cause()[0].text, p.warnings)
"""


@pytest.mark.parametrize("without_lines", ["0", "1"])
def test_triton(script, without_lines):
    pytest.importorskip("triton")
    result = python(script(TRITON), env={"TRITON_DISABLE_LINE_INFO": without_lines})
    assert "tl.load(values + i * 32)" in result.stdout, result.stdout + result.stderr
