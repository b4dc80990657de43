"""CuPy cannot launch on the stand-in, so subclasses of its kernel classes launch in its place."""

import time
from types import SimpleNamespace

import cupy
import cupyx.jit
import numpy as np
import pytest
from cupy._core.fusion import Fusion
from cupyx.jit._interface import _JitRawKernel
from support import MS, warned
from support.gpu import FIRST_CALL_LIMIT, SOURCE, lasting

import kernelprof as kp

RESULT = SimpleNamespace(size=8)


@pytest.fixture(autouse=True)
def current(gpu, monkeypatch):
    """CuPy's current stream, and the GPU that the subclasses launch on."""
    stream = SimpleNamespace(ptr=0)
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: stream)
    monkeypatch.setattr(Launching, "gpu", gpu)
    return stream


class Launching:
    gpu = None

    def spin(self, ns, stream=None):
        self.gpu.spin(ns, (stream or cupy.cuda.get_current_stream()).ptr)


class Raw(Launching, cupy.RawKernel):
    @property
    def kernel(self):
        return SimpleNamespace(ptr=int(self.gpu.function(self.name)))

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        handle = (stream or cupy.cuda.get_current_stream()).ptr
        self.gpu.launch(self.name, (*grid, 1, 1)[:3], (*block, 1, 1)[:3], shared_mem, handle, *args)

    max_dynamic_shared_size_bytes = 0


class Elementwise(Launching, cupy.ElementwiseKernel):
    def __call__(self, ns, *, size=8, stream=None, compiles=False):
        if compiles:
            cupy.cuda.compiler._compile_module_with_cache()
        if size:
            self.spin(ns, stream)
        return SimpleNamespace(size=size)


class Reduction(Launching, cupy.ReductionKernel):
    def __call__(self, ns, *, stream=None):
        self.spin(ns, stream)
        self.spin(ns // 2, stream)
        return RESULT


class Jitted(Launching, _JitRawKernel):
    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        self.spin(args[0], stream)


class Fused(Launching, Fusion):
    def __call__(self, *args):
        if isinstance(args[0], cupy.ndarray):
            self.spin(args[1])
            return RESULT
        return super().__call__(*args)


def elementwise():
    return kp.kernel(Elementwise("float32 x", "float32 y", "y = x", "scale"))


def busy_stream(gpu):
    stream = SimpleNamespace(ptr=int(gpu.stream()))
    gpu.keep_busy(stream.ptr)
    return stream


def test_raw_kernel_attributes(gpu, toolkit):
    tile = kp.kernel(Raw(SOURCE, "tile"), bytes=lambda pointer: pointer + 64)
    with kp.profile(toolkit) as p:
        tile((5, 4), (96,), (0,), shared_mem=30_000)
    (record,) = p.records
    assert (record.name, record.grid, record.block, record.bytes) == (
        "tile",
        (5, 4, 1),
        (96, 1, 1),
        64,
    )
    attributes = (record.registers_per_thread, record.shared_bytes, record.active_blocks_per_sm)
    assert attributes == gpu.attributes("tile", 96, 30_000)


def test_the_stream_is_the_argument_or_else_the_current_one(gpu, toolkit, current):
    spin = kp.kernel(Raw(SOURCE, "spin"))
    given, current.ptr = busy_stream(gpu), busy_stream(gpu).ptr
    with kp.profile(toolkit) as p:
        spin((1,), (1,), (5 * MS,), stream=given)
        spin(grid=(1,), block=(1,), args=(2 * MS,))
    assert [record.duration_ns for record in p.records] == [lasting(5 * MS), lasting(2 * MS)]
    assert p.records[0].stream != p.records[1].stream


def test_attribute_writes_reach_the_kernel():
    raw = Raw(SOURCE, "tile")
    tile = kp.kernel(raw)
    tile.max_dynamic_shared_size_bytes = 100_000
    assert raw.max_dynamic_shared_size_bytes == 100_000
    assert isinstance(tile, cupy.RawKernel)
    assert (tile.__wrapped__, tile.code) == (raw, SOURCE)


def test_a_modules_template_function_gets_a_readable_name(toolkit):
    symbol = "_ZN4demo13spin_templateIfEEvx"
    with kp.profile(toolkit) as p:
        kp.kernel(Raw(SOURCE, symbol))((1,), (1,), (1000,))
    assert [(record.name, record.symbol) for record in p.records] == [("spin_template", symbol)]


def test_a_module_itself_is_refused():
    with pytest.raises(kp.UsageError, match="get_function"):
        kp.kernel(cupy.RawModule(code=SOURCE))


def test_a_call_of_no_launch_leaves_no_record(gpu, toolkit):
    scale, stream = elementwise(), busy_stream(gpu)
    with kp.profile(toolkit) as p:
        scale(MS, size=0, stream=stream)
        assert scale(3 * MS, stream=stream).size == 8
    assert [(r.name, r.timer, r.duration_ns) for r in p.records] == [
        ("scale", toolkit, lasting(3 * MS))
    ]


def test_a_call_of_two_launches_is_timed_whole(gpu, toolkit):
    total = kp.kernel(Reduction("float32 x", "float32 y", "x", "a + b", "y = a", "0", "total"))
    stream = busy_stream(gpu)
    with kp.profile(toolkit) as p:
        for ms in (2, 4):
            total(ms * MS, stream=stream)
    result = p["total"]
    assert (result.count, result.min_ns, result.max_ns) == (2, lasting(3 * MS), lasting(6 * MS))
    assert len(p.records) == (4 if toolkit == "cupti" else 2)


def test_a_call_that_compiles_never_counts_the_compiler(toolkit, monkeypatch):
    monkeypatch.setattr(cupy.cuda.compiler, "_compile_module_with_cache", lambda: time.sleep(0.2))
    scale = elementwise()
    with kp.profile(toolkit) as p, kp.region("both"):
        scale(MS, compiles=True)
        scale(MS)
    assert (p["scale"].launches, p["scale"].count) == (2, 2 if toolkit == "cupti" else 1)
    assert p["scale"].max_ns < FIRST_CALL_LIMIT
    assert 2 * MS <= p.regions["both"].gpu.total_ns < 2 * FIRST_CALL_LIMIT
    assert warned(p, "compiled their kernel") == (toolkit == "event")


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_a_jitted_kernel_in_both_call_forms(gpu, toolkit):
    def wait(ns):
        pass

    jitted = cupyx.jit.rawkernel()(wait)
    jitted.__class__ = Jitted
    decorated, stream = kp.kernel(jitted), busy_stream(gpu)
    gpu.keep_busy()
    with kp.profile(toolkit) as p:
        decorated((1,), (1,), (MS,), 0, stream)
        decorated[1, 1](2 * MS)
    assert [(r.name, r.duration_ns) for r in p.records] == [
        ("wait", lasting(MS)),
        ("wait", lasting(2 * MS)),
    ]


def test_a_fusion_is_a_gpu_or_a_cpu_kernel_by_its_arguments(gpu, toolkit):
    fused = kp.kernel(Fused(lambda x, y: x + y, "add"))
    no_memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(0, 0, None, device_id=0), 0)
    gpu.keep_busy()
    with kp.profile(toolkit) as on_gpu:
        fused(cupy.ndarray((0,), memptr=no_memory), MS)
    with kp.profile(toolkit) as on_cpu:
        assert fused(np.ones(2), 1).tolist() == [2, 2]
    assert (on_gpu["add"].timer, on_gpu["add"].total_ns) == (toolkit, lasting(MS))
    assert on_cpu["add"].timer == "host"


def test_a_plain_function_of_cupy_calls_gets_gpu_time(gpu, toolkit):
    raw = Raw(SOURCE, "spin")

    @kp.kernel
    def step():
        raw((1,), (1,), (MS,))
        raw((1,), (1,), (2 * MS,))

    gpu.keep_busy()
    with kp.profile(toolkit) as p:
        step()
    assert (p["step"].timer, p["step"].total_ns) == (toolkit, lasting(3 * MS))
