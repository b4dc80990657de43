"""Kernels as people write them. Each expected excess follows from the strides by arithmetic."""

import json
import warnings

import cupy
import cupyx.jit
import numpy as np
import pytest
from numba import cuda, float32
from support import command

import kernelprof as kp

SQUARE = np.empty((1024, 1024), np.float32)
FLAT = SQUARE.ravel()


def excesses(result, space="global"):
    return sorted((it.kind, it.excess) for it in result.accesses if it.space == space)


def steps(result):
    return [(it.change, it.step) for it in result.findings]


@cuda.jit
def by_columns(a, b):
    x, y = cuda.grid(2)
    b[x, y] = a[x, y]


@cuda.jit
def copy(a, b):
    i = cuda.grid(1)
    if i < a.size:
        b[i] = a[i]


@pytest.mark.parametrize(
    ("order", "block", "excess", "step"),
    [
        (("C", "C"), (32, 8), (8, 8), "swap the thread indices"),
        (("C", "C"), (16, 16), (4, 4), "swap the thread indices"),
        (("C", "C"), None, (8, 8), "swap the thread indices"),
        (("F", "F"), (16, 16), (1, 1), None),
        (("F", "C"), (32, 8), (1, 8), "stage it through a tile"),
        (("F", "F"), (2, 64), (4, 4), "widen the block"),
        (("C", "C"), (1, 64), (1, 1), None),
    ],
)
def test_order_and_block(order, block, excess, step):
    result = kp.inspect(by_columns, [np.asarray(SQUARE, order=it) for it in order], block=block)
    assert excesses(result) == [("load", excess[0]), ("store", excess[1])]
    assert steps(result) == [("coalesce", step)] * bool(step)


def test_a_finding_is_in_the_users_terms():
    (found,) = kp.inspect(by_columns[(32, 128), (32, 8)], (SQUARE, SQUARE)).findings
    assert (found.file, found.source) == (__file__, "    b[x, y] = a[x, y]")
    assert found.message == (
        "Neighbouring threads are 4,096 bytes apart in `a` and `b`, so a warp reads and writes 8 "
        "times what it needs. A launch asks for 67.1 MB here, where 8.39 MB would do."
    )


@pytest.mark.parametrize(
    ("view", "excess", "step"),
    [
        (FLAT, 1, None),
        (FLAT[1:], 1.25, None),
        (FLAT[::-1], 1, None),
        (np.broadcast_to(FLAT[:1], 4096), 1, None),
        (FLAT[::4], 4, "give each field an array"),
        (SQUARE[:, 0], 8, "put neighbouring threads on neighbouring elements"),
    ],
)
def test_views(view, excess, step):
    result = kp.inspect(copy, (view, FLAT))
    assert excesses(result) == [("load", excess), ("store", 1)]
    assert steps(result) == [("coalesce", step)] * bool(step)


def test_records_waste_only_if_fields_go_unused():
    points = np.zeros(4096, np.dtype([(it, "f4") for it in "xyzw"], align=True))

    @cuda.jit
    def one(points, out):
        out[cuda.grid(1)] = points[cuda.grid(1)].x

    @cuda.jit
    def each(points, out):
        p = points[cuda.grid(1)]
        out[cuda.grid(1)] = p.x + p.y + p.z + p.w

    results = [kp.inspect(it, (points, FLAT)) for it in (one, each)]
    assert [excesses(it) for it in results] == [[("load", 4), ("store", 1)]] * 2
    assert [steps(it) for it in results] == [[("coalesce", "give each field an array")], []]


@cuda.jit(device=True)
def element(a, row, column):
    return a[row, column]


def test_loops_device_functions_and_three_dimensions():
    @cuda.jit
    def row_sums(a, out):
        for i in range(cuda.grid(1), a.shape[0], cuda.gridsize(1)):
            total = float32(0)
            for k in range(a.shape[1]):
                total += element(a, i, k)
            out[i] = total

    @cuda.jit
    def fill(a):
        x, y, z = cuda.grid(3)
        a[z, y, x] = 1

    (found,) = (
        it for it in kp.inspect(row_sums, (SQUARE, FLAT)).findings if it.change == "coalesce"
    )
    assert (found.source.strip(), found.step) == (
        "return a[row, column]",
        "let a warp share each row",
    )
    cube = np.empty((64, 64, 64), np.float32)
    assert excesses(kp.inspect(fill, (cube,), block=(8, 2, 8))) == [("store", 1)]
    assert excesses(kp.inspect(fill, (cube,), block=(4, 2, 8))) == [("store", 2)]


def test_channels_chunks_and_wrapping_round():
    @cuda.jit
    def invert(image):
        x, y = cuda.grid(2)
        for channel in range(image.shape[2]):
            image[y, x, channel] = 255 - image[y, x, channel]

    @cuda.jit
    def chunks(a, out):
        for k in range(16):
            out[cuda.grid(1)] += a[16 * cuda.grid(1) + k]

    @cuda.jit
    def shift(a, out):
        out[cuda.grid(1)] = a[(cuda.grid(1) - 32) % a.size]

    assert steps(kp.inspect(invert, (np.empty((999, 999, 3), "u1"),), block=(16, 16))) == []
    assert steps(kp.inspect(chunks, (FLAT, FLAT))) == [("coalesce", "let a warp share each row")]
    assert excesses(kp.inspect(shift, (FLAT[:3200], FLAT))) == [("load", 1), ("store", 1)]


def test_an_address_from_data_is_never_guessed():
    @cuda.jit
    def gather(a, index, counts):
        i = cuda.grid(1)
        j = index[i]
        cuda.atomic.add(counts, j, a[j * 1024])
        if a[i] > 0:
            cuda.atomic.add(counts, 0, float32(1))

    result = kp.inspect(gather, (FLAT, np.zeros(4096, np.int32), FLAT))
    assert [(it.kind, it.excess) for it in result.accesses] == [
        *(("load", 1), ("load", None), ("atomic", None), ("load", 1), ("atomic", 1))
    ]
    assert result.findings == []


def test_a_signature_says_what_it_assumes():
    result = kp.inspect(by_columns, "void(float32[:, :], float32[:, ::1])")
    assert result.assumptions == [
        *("blocks are 32 by 8 threads", "a is 1,024 by 1,024 and contiguous", "b is 1,024 by 1,024")
    ]
    assert "That assumes that a is 1,024 by 1,024" in result.findings[0].message


TILE = """
__global__ void transpose(const float* in, float* out, int width) {
  __shared__ float tile[SIDE][SIDE + PAD];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x ^ (y & SWIZZLE)] = in[(blockIdx.y * SIDE + y) * width + blockIdx.x * SIDE + x];
  __syncthreads();
  out[(blockIdx.x * SIDE + y) * width + blockIdx.y * SIDE + x] = tile[x][y ^ (x & SWIZZLE)];
}
"""


@pytest.mark.parametrize(
    ("side", "pad", "swizzle", "load", "store", "is_found"),
    [
        (32, 0, 0, 32, 1, True),
        (32, 1, 0, 1, 1, False),
        (32, 0, 31, 1, 1, False),
        (32, 2, 0, 2, 1, True),
        (16, 0, 0, 8, 1, True),
        (16, 1, 0, 2, 2, False),
    ],
)
def test_tiles(side, pad, swizzle, load, store, is_found):
    options = (f"-DSIDE={side}", f"-DPAD={pad}", f"-DSWIZZLE={swizzle}")
    result = kp.inspect(cupy.RawKernel(TILE, "_Z9transposePKfPfi", options), block=(side, side))
    assert excesses(result, "shared") == [("load", load), ("store", store)]
    assert excesses(result) == [("load", 1), ("store", 1)]
    assert steps(result) == [("bank_conflicts", "pad the tile")] * is_found


FILE = """
#include <mma.h>
__global__ void vectors(const float4* in, float4* out) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void columns(float* a, int width) { a[threadIdx.x * width] = 1; }
__global__ void blas(float* a, int incx) { a[threadIdx.x * incx] = 1; }
__global__ void counts(int* total, const int* a) { atomicAdd(total, a[threadIdx.x]); }
__global__ void sums(float* total, const float* a) { atomicAdd(total, a[threadIdx.x]); }
__global__ void chases(int* next, int i) { for (i = threadIdx.x * 99; i;) i = next[i]; *next = 0; }
__global__ void locks(int* lock) { while (atomicCAS(lock, 0, 1)) {} }
__global__ void fragments(const half* a, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0), load_matrix_sync(left, a, 1024), load_matrix_sync(right, a + 16, 1024);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, 1024, mem_row_major);
}
__global__ void sines(float* a) { a[threadIdx.x] = sinf(a[threadIdx.x]); }
__global__ void reduces(float* a) {
  __shared__ float s[256];
  s[threadIdx.x] = a[threadIdx.x];
  for (unsigned d = 1; d < blockDim.x; d *= 2) {
    __syncthreads();
    if (2 * d * threadIdx.x < blockDim.x) s[2 * d * threadIdx.x] += s[2 * d * threadIdx.x + d];
  }
  if (!threadIdx.x) *a = s[0];
}
"""


def test_cuda_with_and_without_its_sizes(script):
    result = kp.inspect(path := script(FILE, "all.cu"))
    assert {it.kernel: it.step for it in result.findings} == {
        "columns": "put neighbouring threads on neighbouring elements",
        "sums": "combine values in the warp before the atomics",
        "reduces": "put neighbouring threads on neighbouring words",
    }
    assert "assumes that width is 1,024" in result["columns"].findings[0].message
    assert [(it.width, it.excess) for it in result["vectors"].accesses] == [(16, 1)] * 2
    assert excesses(result["blas"]) == [("store", None)]
    assert excesses(result["chases"]) == [("load", None), ("store", 1)]
    assert excesses(result["sines"]) == [("load", 1), ("store", 1)]
    for width, excess in ((1, 1), (3, 3)):
        printed = command(
            "inspect", f"{path}:columns", "--argument", f"width={width}", "--format", "json"
        )
        assert json.loads(printed.stdout)["accesses"][0]["excess"] == excess
    with pytest.raises(kp.UnknownNameError, match="width"):
        kp.inspect(path, kwargs={"widht": 3}, name="columns")


def test_a_huge_kernel_is_cut_short(script, monkeypatch):
    monkeypatch.setattr("kernelprof.compiled.warps.machine.MOST_STEPS", 30)
    result = kp.inspect(script(FILE, "all.cu"), name="reduces", block=256, grid=1)
    assert result.accesses[0].excess == 1 and result.accesses[-1].excess is None
    assert not any(it.transactions for it in result.accesses)


def test_the_shared_cases(data, monkeypatch):
    monkeypatch.syspath_prepend(cases := data.parent / "cases")
    import numba_cases as it

    pixels, states = np.zeros((2, 3), "u1"), np.zeros(4096, it.xoroshiro128p_dtype)
    for kernel, args, block, expected in [
        (it.grey, (pixels, pixels[0]), 256, ["float64"]),
        (it.with_f64_stat, (FLAT, FLAT, np.zeros(1)), 256, ["float64"]),
        (it.mc_pi, (states, 10, FLAT), 256, []),
        (it.mm, (SQUARE,) * 3, (16, 16), ["coalesce"]),
        (it.one_atomic, (FLAT, FLAT), 256, ["atomics"]),
    ]:
        assert [f.change for f in kp.inspect(kernel, args, block=block).findings] == expected
    (found,) = kp.inspect(cases / "header_kernel/main.cu").findings
    assert (found.file, found.line) == (str(cases / "header_kernel/damp.cuh"), 3)
    assert "0.3" in found.source
    template = kp.inspect(cases / "template_with_host_header.cu", name="scale<float>")
    assert template.mix["fp32"] == 1


def test_float64_that_comes_from_or_goes_to_memory_is_meant():
    @cuda.jit
    def mixed(wide, narrow, out):
        i = cuda.grid(1)
        out[i] = wide[i] * narrow[i] * 0.3
        wide[i] = narrow[i] * 0.7 + 0.1

    assert kp.inspect(mixed, (np.zeros(4096), FLAT, FLAT)).findings == []


def test_cupys_elementwise_kernel():
    kernel = cupy.ElementwiseKernel("T x, T y, T by", "T z", "z = x * by + y * 0.25", "blend")
    assert excesses(kp.inspect(kernel, (SQUARE, SQUARE[0], 2))) == [("load", 1)] * 2 + [
        ("store", 1)
    ]
    found = kp.inspect(kernel, (SQUARE.T, SQUARE, 2)).findings
    assert [it.change for it in found] == ["coalesce", "float64"]
    assert all(it.file == __file__ and "blend" in it.source for it in found)
    assert "apart in `x`" in found[0].message
    with pytest.raises(kp.UsageError, match=r"needs example arguments for \(x, y, by\)"):
        kp.inspect(kernel)
    with pytest.raises(kp.UsageError, match="cannot take these arguments"):
        kp.inspect(kernel, (SQUARE, FLAT, 2))


@pytest.mark.parametrize(
    ("view", "axis", "excess"), [(SQUARE, 0, 1), (SQUARE, 1, 1), (FLAT[::8], None, 8)]
)
def test_cupys_reduction_kernel(view, axis, excess):
    kernel = cupy.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "length")
    result = kp.inspect(kernel, (view,), {"axis": axis})
    assert excesses(result)[0] == ("load", excess)
    assert [it.source.count("length") for it in result.findings] == [1] * (excess > 1)


def test_cupys_fuse_and_jit():
    @cupy.fuse()
    def fused(x, y):
        return cupy.sum(x * y, axis=1)

    with warnings.catch_warnings(action="ignore"):

        @cupyx.jit.rawkernel()
        def jitted(a, b):
            i = cupyx.jit.grid(1)
            if i < a.shape[0]:
                b[i] = a[i, 0]

    assert kp.inspect(fused, (SQUARE, SQUARE)).findings == []
    (found,) = kp.inspect(fused, (SQUARE, SQUARE.T)).findings
    assert (found.source.strip(), "ascontiguousarray" in found.fix) == ("def fused(x, y):", True)
    (found,) = kp.inspect(jitted, (SQUARE, FLAT)).findings
    assert (found.file, found.source.strip()) == (__file__, "b[i] = a[i, 0]")


def test_a_triton_function_with_example_arguments(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({"size": 512}, num_warps=2)], key=[])
    @triton.jit
    def gather(x, out, n, stride, size: tl.constexpr):
        i = tl.program_id(0) * size + tl.arange(0, size)
        values = tl.load(x + i * stride, mask=i < n)
        tl.store(out + i, values, mask=i < n)

    good, bad = (kp.inspect(gather, (FLAT, FLAT, 1 << 16, stride)) for stride in (1, 16))
    assert (good.block, good.findings) == (64, [])
    assert [(it.width, it.excess) for it in good.accesses] == [(16, 1)] * 2
    assert excesses(bad)[0] == ("load", 8)
    assert "contiguous" in bad.findings[0].fix and "tl.load" in bad.findings[0].source
    assert kp.inspect(gather.fn, (FLAT, FLAT, 64, 1), {"size": 128, "num_warps": 1}).block == 32
    with pytest.raises(kp.UsageError, match="needs example arguments"):
        kp.inspect(gather.fn, (FLAT,))


SCRIPT = """
import cupy
from numba import cuda

code = 'extern "C" __global__ void k(float* a, int n) { a[n * threadIdx.x] = 0; }'
raw = cupy.RawKernel(code, "k")
double = cupy.ElementwiseKernel("T x", "T y", "y = x + x", "twice")

@cuda.jit
def jitted(a):
    a[cuda.grid(1), 0] = 0
"""


def test_the_commands_arguments_go_to_the_kernels_that_have_them(script):
    def found(*options):
        result = command("inspect", script(SCRIPT), *options, "--format", "json")
        kernels = json.loads(result.stdout)["kernels"]
        return {it["name"]: it["accesses"][-1]["excess"] for it in kernels}

    assert found("--signature", "void(float32[::1, :])") == {"k": 8, "jitted": 1}
    examples = (f"--argument={it}" for it in ("n=2", "a=float32[512x4]", "x=float32[99999]"))
    assert found(*examples) == {"k": 2, "twice": 1, "jitted": 4}
    assert "parameter" in command("inspect", script(SCRIPT), "--argument", "m=1").stderr
