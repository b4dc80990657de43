"""Launches the kernels of kernels.cu through the driver API, as a runtime of one's own would."""

import contextlib
import ctypes
import functools
import gc
from pathlib import Path

import pytest
from cuda.bindings import driver, nvrtc

from support import MS, US, standin

SOURCE = Path(__file__).with_name("kernels.cu").read_text()


def checked(result):
    status, *values = result
    assert not status, status.name
    return values[0] if len(values) == 1 else values


def cu(function, *arguments):
    return checked(getattr(driver, function)(*arguments))


def lasting(ns, toolkit="cupti"):
    """What a spin of `ns` may read on a busy stream: a kernel takes a little to start and end."""
    slack = (3 if toolkit == "cupti" else 12) * US + ns // 100
    return pytest.approx(ns, abs=slack)


#: A 1 ms spin on an idle stream reads less than this. Events there count the host's delays too,
#: which on a shared CI machine are long, though still far shorter than a compilation.
FIRST_CALL_LIMIT = (40 if standin.LOADED else 2) * MS


class Gpu:
    def __init__(self, device=0):
        gc.freeze()  # a full collection of the frameworks' objects would pause a test for 0.1 s
        cu("cuInit", 0)
        self.context = cu("cuDevicePrimaryCtxRetain", device)
        self.make_current()
        attribute = driver.CUdevice_attribute
        major, minor = (
            cu("cuDeviceGetAttribute", which, device)
            for which in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.compute_capability = (major, minor)
        self.name = cu("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self._image = compile_kernels(f"sm_{major}{minor}")
        module = cu("cuModuleLoadData", self._image)
        self.function = functools.cache(
            lambda name: cu("cuModuleGetFunction", module, name.encode())
        )
        for name in ("spin", "spin_other", "nothing"):  # loading one later may wait for the GPU
            self.function(name)

    def kernel(self, name):
        """A CUkernel, which belongs to no context, as the handle that launch calls take."""
        library = cu("cuLibraryLoadData", self._image, [], [], 0, [], [], 0)
        return driver.CUfunction(int(cu("cuLibraryGetKernel", library, name.encode())))

    def make_current(self):
        cu("cuCtxSetCurrent", self.context)

    def launch(self, name, grid=(1, 1, 1), block=(1, 1, 1), shared=0, stream=0, argument=0):
        """Every kernel takes at most one argument, of eight bytes."""
        arguments = 0 if name == "nothing" else ((int(argument),), (ctypes.c_longlong,))
        cu("cuLaunchKernel", self.function(name), *grid, *block, shared, stream, arguments, 0)

    def launch_in_clusters(self, name, blocks, threads, cluster):
        attribute, config = driver.CUlaunchAttribute(), driver.CUlaunchConfig()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        shape = attribute.value.clusterDim
        shape.x, shape.y, shape.z = cluster, 1, 1
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.attrs, config.numAttrs = [attribute], 1
        cu("cuLaunchKernelEx", config, self.function(name), ((0,), (ctypes.c_longlong,)), 0)

    def spin(self, ns, stream=0, name="spin"):
        self.launch(name, stream=stream, argument=ns)

    def keep_busy(self, stream=0):
        """Lets the host run ahead, so that event pairs hold no launch latency."""
        if standin.LOADED:
            standin.set_option("hold_stream")
        self.spin(150 * MS, stream, "spin_other")
        if standin.LOADED:
            standin.set_option("hold_stream", 0)

    def attributes(self, name, threads, shared):
        """Registers, shared bytes and active blocks, as the driver gives them."""
        function, which = self.function(name), driver.CUfunction_attribute
        return (
            cu("cuFuncGetAttribute", which.CU_FUNC_ATTRIBUTE_NUM_REGS, function),
            cu("cuFuncGetAttribute", which.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function) + shared,
            cu("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, shared),
        )

    def stream(self, blocking=False):
        return cu("cuStreamCreate", 0 if blocking else 1)

    def synchronize(self):
        cu("cuCtxSynchronize")

    def is_busy(self, stream=0):
        return driver.cuStreamQuery(stream)[0] == driver.CUresult.CUDA_ERROR_NOT_READY

    @contextlib.contextmanager
    def capture(self, stream):
        """Yields a Graph, which is complete after the block."""
        graph = Graph()
        cu("cuStreamBeginCapture", stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        try:
            yield graph
        finally:
            captured = cu("cuStreamEndCapture", stream)
        graph.nodes = cu("cuGraphGetNodes", captured)[1]
        graph.executable = cu("cuGraphInstantiate", captured, 0)
        cu("cuGraphDestroy", captured)


class Graph:
    def launch(self, stream):
        cu("cuGraphLaunch", self.executable, stream)


@functools.cache
def compile_kernels(architecture):
    program = checked(nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"kernels.cu", 0, [], []))
    checked(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch={architecture}".encode()]))
    cubin = bytes(checked(nvrtc.nvrtcGetCUBINSize(program)))
    checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    return cubin


class OnGpu:
    """Bytes on the device."""

    def __init__(self, size, value):
        self.size, self.address = size, int(cu("cuMemAlloc", size))
        self.fill(value)

    @property
    def __cuda_array_interface__(self):
        return {"shape": (self.size,), "typestr": "|u1", "data": (self.address, False)}

    def fill(self, value, count=None):
        cu("cuMemsetD8", self.address, value, count or self.size)
        return self

    def first(self):
        cu("cuMemcpyDtoH", (byte := bytearray(1)), self.address, 1)
        return byte[0]
