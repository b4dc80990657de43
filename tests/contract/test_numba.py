"""Unmodified numba-cuda programs, under both GPU toolkits."""

import pickle

import numpy as np
import pytest
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic
from support import MS, US, warned
from support.gpu import FIRST_CALL_LIMIT, cu, lasting

import kernelprof as kp

pytestmark = pytest.mark.filterwarnings("ignore:.*(under-utilization|Host array)")


@intrinsic
def nanoseconds(_):
    def generate(context, builder, signature, arguments):
        kind = ir.FunctionType(ir.IntType(64), [])
        return builder.asm(kind, "mov.u64 $0, %globaltimer;", "=l", [], side_effect=True)

    return types.int64(), generate


def spin_for(ns):
    start = nanoseconds()
    while nanoseconds() - start < ns:
        pass


spin = kp.kernel(cuda.jit(spin_for), name="spin")
undecorated = cuda.jit(spin_for)


@kp.kernel(bytes=lambda a, x, y: 3 * x.nbytes, flops=2000)
@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] += a * x[i]


@kp.kernel
@cuda.jit
def fp64_powers(out):
    a = b = c = d = 1.0 * cuda.threadIdx.x
    b, c, d = b + 1, c + 2, d + 3
    for _ in range(8192):
        a, b, c, d = a * a + 0.25, b * b + 0.25, c * c + 0.25, d * d + 0.25
    out[0] = a + b + c + d


@pytest.fixture(scope="module", autouse=True)
def vectors(gpu):
    """Also compiles the kernels, which would otherwise outlast `keep_busy`."""
    x, y = (cuda.to_device(np.ones(1000, np.float32)) for _ in range(2))
    saxpy[1, 1](2.0, x, y)
    spin[1, 1](1)
    undecorated[1, 1](1)
    return x, y


def test_records_and_attributes(toolkit, vectors):
    with kp.profile(toolkit) as p:
        saxpy[(4, 2), (128, 2), 0, 30_000](2.0, *vectors)
    (record,) = p.records
    (compiled,) = (
        k for signature, k in saxpy.overloads.items() if signature[1].dtype.bitwidth == 32
    )
    function = cu("cuKernelGetFunction", compiled.library.get_cufunc().kernel.handle)
    assert (record.name, record.symbol, record.timer) == ("saxpy", compiled.entry_name, toolkit)
    assert (record.grid, record.block, record.device) == ((4, 2, 1), (128, 2, 1), 0)
    assert (record.registers_per_thread, record.shared_bytes) == (compiled.regs_per_thread, 30_000)
    blocks = cu("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, 256, 30_000)
    assert record.active_blocks_per_sm == blocks
    assert (record.bytes, record.flops) == (12_000, 2000)
    assert p["saxpy"].source[0] == __file__
    assert p.warnings == []


def test_labels_go_to_the_right_launches(toolkit, gpu):
    asked = [(50 + 30 * i) * US for i in range(40)]
    with kp.profile(toolkit) as p:
        gpu.keep_busy()
        for ns in asked:
            undecorated[1, 1](40 * US)
            spin[1, 1](ns)
        assert gpu.is_busy()
    measured = [record.duration_ns for record in p.records if record.name == "spin"]
    assert measured == [lasting(ns, toolkit) for ns in asked]
    assert set(p) == ({"spin", "spin_for", "spin_other"} if toolkit == "cupti" else {"spin"})


def test_a_launch_is_timed_on_its_own_stream(toolkit, gpu):
    handle = gpu.stream()
    stream = cuda.external_stream(int(handle))
    with kp.profile(toolkit) as p:
        spin[1, 1](US)
        gpu.keep_busy(handle)
        spin[1, 1, stream](5 * MS)
    on_default, on_own = (record for record in p.records if record.name == "spin")
    assert on_own.duration_ns == lasting(5 * MS, toolkit)
    assert on_own.stream != on_default.stream
    assert on_own.start_ns - on_default.start_ns > 100 * MS


def test_compilation_is_not_kernel_time(toolkit):
    fresh = kp.kernel(cuda.jit(spin_for))
    with kp.profile(toolkit) as p, kp.region("first"):
        fresh[1, 1](MS)
    assert 0.99 * MS < p["spin_for"].total_ns < FIRST_CALL_LIMIT
    assert p.regions["first"].gpu.total_ns < FIRST_CALL_LIMIT


def test_forall_and_specialisations(toolkit, vectors):
    doubles = cuda.to_device(np.ones(5000))
    with kp.profile(toolkit) as p:
        saxpy.forall(1000, 100)(2.0, *vectors)
        saxpy.forall(0)(2.0, *vectors)
        saxpy.forall(5000, 500)(2.0, doubles, doubles)
    assert [(r.name, r.grid[0], r.block[0]) for r in p.records] == [
        ("saxpy", 10, 100),
        ("saxpy", 10, 500),
    ]
    assert (p["saxpy"].count, len(p["saxpy"].symbols)) == (2, 2)


def test_host_arrays_are_copies_and_not_kernel_time(toolkit):
    x = np.ones(1 << 25, np.float32)
    with kp.profile(toolkit) as p:
        saxpy[1, 32](2.0, x, x.copy())
    assert p["saxpy"].count == 1
    assert p["saxpy"].total_ns < FIRST_CALL_LIMIT
    if toolkit == "cupti":
        assert (p.copies["HtoD"].bytes, p.copies["DtoH"].bytes) == (2 * x.nbytes, 2 * x.nbytes)


def test_a_region_sums_its_launches(toolkit, gpu):
    with kp.profile(toolkit) as p:
        gpu.keep_busy()
        with kp.region("step"):
            spin[1, 1](2 * MS)
            with kp.region("inner"):
                undecorated[1, 1](3 * MS)
    assert p.regions["step"].gpu.total_ns == lasting(5 * MS, toolkit)
    assert p.regions["step/inner"].gpu.total_ns == lasting(3 * MS, toolkit)


@pytest.mark.parametrize("blocking", [False, True])
def test_a_capture_gains_no_nodes_and_records_no_launch(toolkit, gpu, blocking):
    handle = gpu.stream(blocking)
    stream = cuda.external_stream(int(handle))
    with kp.profile(toolkit) as p, gpu.capture(handle) as graph, kp.region("capture"):
        spin[1, 1, stream](US)
    assert (graph.nodes, len(p.records)) == (1, 0)
    assert warned(p, "graph was captured") == (toolkit == "event")


def test_a_failed_launch_raises_as_it_would_unprofiled(toolkit):
    with pytest.raises(Exception, match="INVALID_VALUE") as plain:
        undecorated[1, 2048](1)
    with kp.profile(toolkit) as p, pytest.raises(plain.type, match="INVALID_VALUE"):
        spin[1, 2048](1)
    assert len(p.records) == 0


def test_counters_and_advice(vectors):
    out = cuda.to_device(np.zeros(1))
    with kp.profile(metrics=["advice", "sm__ctas_launched.sum"]) as p:
        saxpy[4, 256](2.0, *vectors)
        fp64_powers[2112, 256](out)
    assert [record.metrics["sm__ctas_launched.sum"] for record in p.records] == [4, 2112]
    advice = p.advice()
    assert advice.skipped == []
    verdicts = {
        (finding.kernel, finding.launch): finding
        for finding in p.advice(rule="HighPipeUtilization")
    }
    assert verdicts["saxpy", 0].title == "Low Utilization"
    assert verdicts["fp64_powers", 1].title == "Very High Utilization"
    assert "float64" in verdicts["fp64_powers", 1].message
    assert "In Numba: " in verdicts["fp64_powers", 1].fix


def test_explain_takes_an_undecorated_launch():
    (diagnosis,) = kp.explain(undecorated[1, 33], (100 * US,)).diagnoses
    assert (diagnosis.kernel, diagnosis.language) == ("spin_for", "numba")


def test_a_decorated_device_function_can_be_called_from_a_kernel(toolkit):
    wait = kp.kernel(cuda.jit(device=True)(spin_for))

    @kp.kernel
    @cuda.jit
    def outer_spin(ns):
        wait(ns)

    with kp.profile(toolkit) as p:
        outer_spin[1, 1](US)
    assert list(p) == ["outer_spin"]


def test_a_pickled_kernel_keeps_its_name(toolkit):
    with kp.profile(toolkit) as p:
        pickle.loads(pickle.dumps(spin))[1, 1](US)
    assert list(p) == ["spin"]


def test_the_host_toolkit_gives_a_cuda_kernel_no_time():
    with kp.profile("host") as p:
        spin[1, 1](US)
    assert len(p.records) == 0
    assert warned(p, "spin was not timed")
