"""What benchmarking needs of the GPU whose context is current. It never changes a setting."""

import contextlib
import uuid
from functools import cached_property
from typing import Any

from kernelprof.capture import adapters, survey
from kernelprof.capture.driver import call, has_context
from kernelprof.common.errors import ToolkitError

# FP32 lanes of a multiprocessor: Volta, Turing and GA100 have half as many as later chips.
_FEW_LANES, _LANES = 64, 128


class Gpu:
    """What it allocates is freed when `resources` is closed."""

    def __init__(self, resources: contextlib.ExitStack) -> None:
        self.resources = resources
        self._handle = call("cuCtxGetDevice")
        self.device = survey.devices()[int(self._handle)]

    @property
    def uuid(self) -> str:
        return f"GPU-{uuid.UUID(bytes=bytes(call('cuDeviceGetUuid', self._handle).bytes))}"

    @property
    def peak_flops(self) -> float | None:
        """The FLOP/s of FP32 fused multiply-adds at its highest clock, without tensor cores."""
        lanes = _FEW_LANES if (self.device.compute_capability or ()) < (8, 6) else _LANES
        return 2 * lanes * (self.device.multiprocessors or 0) * (self.device.clock_hz or 0) or None

    def own(self, handle: Any, release: str) -> Any:
        """Returns `handle`, which the driver's function `release` frees when `resources` closes."""

        def undo() -> None:
            with contextlib.suppress(ToolkitError):  # after a fault, the fault is what to report
                call(release, handle)

        self.resources.callback(undo)
        return handle

    @cached_property
    def _eviction_buffer(self) -> Any:
        return self.own(call("cuMemAlloc", self.device.l2_bytes), "cuMemFree")

    def cool(self) -> None:
        """Fills the L2 cache with other data."""
        if self.device.l2_bytes:
            call("cuMemsetD8", self._eviction_buffer, 0, self.device.l2_bytes)

    def wait(self) -> None:
        call("cuCtxSynchronize")


def wait_for_gpu() -> None:
    if has_context():
        call("cuCtxSynchronize")


def is_gpu_usable() -> bool:
    """A fault in a kernel, such as a stray access, ends the process's use of the GPU."""
    try:
        wait_for_gpu()
    except ToolkitError:
        return False
    return True


def current_stream() -> int:
    # A framework that is imported but cannot start has launched nothing.
    with contextlib.suppress(Exception):
        return (has_context() and adapters.region_stream()) or 0
    return 0
