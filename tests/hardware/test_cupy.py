"""The real CuPy, which launches only on a GPU."""

import uuid

import numpy as np
import pytest
from support import MS, US
from support.gpu import FIRST_CALL_LIMIT, SOURCE, lasting

import kernelprof as kp

cupy = pytest.importorskip("cupy")
jit = pytest.importorskip("cupyx.jit")
pytestmark = pytest.mark.filterwarnings("ignore:.*experimental")


def uncached(source):
    return f"{source} /* {uuid.uuid4()} */"


def test_a_raw_kernels_first_call_excludes_compilation(toolkit, gpu):
    spin = kp.kernel(cupy.RawKernel(uncached(SOURCE), "spin"))
    with kp.profile(toolkit) as p:
        spin((2,), (64,), (np.int64(MS),), shared_mem=100)
    (record,) = p.records
    assert 0.99 * MS < record.duration_ns < FIRST_CALL_LIMIT
    assert (record.name, record.grid, record.block) == ("spin", (2, 1, 1), (64, 1, 1))
    assert (record.registers_per_thread, record.shared_bytes) == (spin.num_regs, 100)


def test_a_non_blocking_stream(toolkit, gpu):
    module = cupy.RawModule(code=SOURCE, name_expressions=["demo::spin_template<float>"])
    spin = kp.kernel(module.get_function("demo::spin_template<float>"))
    spin((1,), (1,), (np.int64(US),))
    with kp.profile(toolkit) as p, cupy.cuda.Stream(non_blocking=True) as stream:
        gpu.keep_busy(stream.ptr)
        spin((1,), (1,), (np.int64(5 * MS),))
    assert p["spin_template"].total_ns == lasting(5 * MS, toolkit)


def test_large_shared_memory_through_an_attribute_write(toolkit, gpu):
    spin = kp.kernel(cupy.RawKernel(SOURCE, "spin"))
    spin.max_dynamic_shared_size_bytes = 60_000
    with kp.profile(toolkit) as p:
        spin((1,), (32,), (np.int64(US),), shared_mem=60_000)
    blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(spin.kernel.ptr, 32, 60_000)
    assert (p.records[0].shared_bytes, p.records[0].active_blocks_per_sm) == (60_000, blocks)


def test_array_kernels_keep_their_results_and_exclude_compilation(toolkit, gpu):
    double = kp.kernel(cupy.ElementwiseKernel("T x", "T y", uncached("y = 2 * x;"), "twice"))
    total = kp.kernel(cupy.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total"))

    @kp.kernel
    @cupy.fuse
    def fused(x):
        return x * x + 1

    @kp.kernel
    @jit.rawkernel()
    def fill(x):
        x[jit.threadIdx.x] = 3

    x = cupy.ones(1000, np.float32)
    with kp.profile(toolkit) as p:
        for _ in range(3):
            fill[1, 1000](x)
            results = [total(double(x)), total(fused(x))]
            double(x[:0])
    assert [float(result) for result in results] == [6000, 10_000]
    launches = {name: p[name].launches for name in ("fill", "twice", "fused", "total")}
    assert launches == {"fill": 3, "twice": 3, "fused": 3, "total": 6}
    assert all(p[name].max_ns < FIRST_CALL_LIMIT for name in launches), p.kernels


def test_copies_through_the_runtime_api_get_their_region(gpu):
    host = np.ones(1 << 20, np.uint8)
    device = cupy.asarray(host)
    with kp.profile("cupti") as p, kp.region("transfer"):
        device.set(host)
        device.data.memset(0, 1000)
        device.get()
    copies = p.to_arrow("copies").select(["kind", "bytes", "region"]).to_pylist()
    assert [tuple(copy.values()) for copy in copies] == [
        ("HtoD", 1 << 20, "transfer"),
        ("memset", 1000, "transfer"),
        ("DtoH", 1 << 20, "transfer"),
    ]


def test_replay_leaves_results_alone_and_counts_known_bytes(gpu):
    increment = cupy.RawKernel(SOURCE, "increment")
    blocks = 10 * cupy.cuda.Device().attributes["L2CacheSize"] // 1024
    values = cupy.zeros(256 * blocks, np.float32)
    with kp.profile(metrics=["global_access", "speed_of_light"]) as p:
        for _ in range(3):
            increment((blocks,), (256,), (values,))
    assert (float(values.min()), float(values.max())) == (3, 3)
    # Up to one L2, a tenth of the array, is there already or is not yet written back.
    for direction in ("read", "write"):
        counted = p["increment"].metrics[f"dram__bytes_{direction}.sum"]
        assert counted == pytest.approx(values.nbytes, rel=0.1)


def test_explain_finds_a_strided_store_from_kernel_level_counters():
    source = """extern "C" __global__ void transpose(const float* a, float* b) {
        int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
        b[x * 8192 + y] = a[y * 8192 + x];
    }"""
    a, b = cupy.ones((2, 8192, 8192), cupy.float32)
    advice = kp.explain(cupy.RawKernel(source, "transpose"), ((256, 1024), (32, 8), (a, b)))
    (finding,) = (f for f in advice if f.rule == "UncoalescedGlobalAccess")
    # A warp's load takes 4 sectors and its store 32, where 4 would do.
    assert finding.message.startswith("78% ") and "stores" in finding.message
    assert "In CuPy: " in finding.fix
