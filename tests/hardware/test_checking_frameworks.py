"""`check` and `tune` on each framework's own arrays and kernels."""

import functools

import numpy as np
import pytest

import kernelprof as kp

SIZE = 1 << 22
SOURCE = """extern "C" __global__ void twice(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}"""


def test_cupy():
    cupy = pytest.importorskip("cupy")
    twice = cupy.RawKernel(SOURCE, "twice")

    def candidate(x, n=SIZE, block=256):
        twice((-(-SIZE // block),), (block,), (x, y := cupy.zeros_like(x), np.int32(n)))
        return y

    def inputs():
        return cupy.random.random(SIZE, "f4") + 1

    def reference(x):
        return x + x

    assert kp.check(candidate, reference, inputs).clock == "gpu"
    assert (
        kp.check(functools.partial(candidate, n=SIZE - 1), reference, inputs).problems[0].count == 1
    )
    x = inputs()
    found = kp.tune(
        lambda block: lambda: candidate(x, block=block),
        {"block": [1, 128, 256, 2048]},
        reference=lambda: x + x,
    )
    assert found.best["block"] in (128, 256) and found.rejected[0].params == {"block": 2048}


def test_numba_in_place():
    from numba import cuda

    @cuda.jit
    def twice(x, y):
        y[cuda.grid(1)] = 2 * x[cuda.grid(1)]

    def inputs():
        return cuda.to_device(np.random.random(SIZE)), cuda.device_array(SIZE)

    assert kp.check(twice[SIZE // 256, 256], twice[SIZE // 8, 8], inputs).verdict == "faster"
    assert not kp.check(twice[SIZE // 256 - 1, 256], twice[SIZE // 8, 8], inputs)


def test_torch_and_tf32(monkeypatch):
    torch = pytest.importorskip("torch")

    def product(a, b, tf32=False):
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", tf32)
        return a @ b

    def inputs():
        return [*torch.rand(2, 1024, 1024, device="cuda")]

    assert kp.check(lambda a, b: product(b.T, a.T).T, product, inputs).correct
    result = kp.check(functools.partial(product, tf32=True), product, inputs)
    assert result.problems[0].code == "lower-precision"


def test_triton():
    torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
    global tl
    tl = triton.language

    @triton.jit
    def twice(x, y, tile: tl.constexpr):
        places = tl.program_id(0) * tile + tl.arange(0, tile)
        tl.store(y + places, 2 * tl.load(x + places))

    x, y = torch.rand(2, SIZE, device="cuda")

    def make(tile):
        return lambda: (twice[(SIZE // tile,)](x, y, tile), y)[1]

    found = kp.tune(make, {"tile": [4, 1000, 1024]}, reference=lambda: 2 * x)
    assert (found.best, found.rejected[0].params) == ({"tile": 1024}, {"tile": 1000})
    configs = [triton.Config({"tile": tile}) for tile in (4, 1024)]
    tuned = triton.autotune(configs, key=[], do_bench=kp.do_bench)(twice)
    tuned[lambda meta: (SIZE // meta["tile"],)](x, y)
    assert tuned.best_config.kwargs == {"tile": 1024}
