"""Watches, through NVML, for what makes a GPU's timings unlike those of another run."""

import contextlib
import statistics
import time
from collections.abc import Iterator

import pynvml

from kernelprof.benchmarking.gpu import Gpu
from kernelprof.common.errors import ToolkitError
from kernelprof.model.notice import Notice

_INTERVAL_SECONDS = 0.02
_STEADY_CLOCK = 0.02

# NVML's bits. Being idle, and clocks that someone has set, are no throttling.
_THROTTLES = {
    0x04: "its power cap",
    0x08: "a hardware slowdown",
    0x10: "another GPU's clock",
    0x20: "its temperature",
    0x40: "its temperature",
    0x80: "its power supply",
}


class Monitor:
    def __init__(self, gpu: Gpu) -> None:
        self._clocks: list[int] = []
        self._reasons = self._others = 0
        self._looked_at = 0.0
        self._handle = None
        #: What NVML would not tell, and why. Virtual GPUs and containers refuse some of it.
        self._refusals: dict[str, str] = {}
        with self._asking("Throttling and other processes"):
            pynvml.nvmlInit()
            gpu.resources.callback(self._shut_down)
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)

    @contextlib.contextmanager
    def _asking(self, what: str) -> Iterator[None]:
        try:
            yield
        except (pynvml.NVMLError, ToolkitError) as error:
            self._refusals[what] = str(error)

    def _shut_down(self) -> None:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()

    def look(self) -> None:
        """Call it between samples; it does nothing if it has just looked."""
        if self._handle is None or time.monotonic() - self._looked_at < _INTERVAL_SECONDS:
            return
        with self._asking("Changes of the clock"):
            self._clocks.append(pynvml.nvmlDeviceGetClockInfo(self._handle, pynvml.NVML_CLOCK_SM))
        with self._asking("Reasons for throttling"):
            self._reasons |= pynvml.nvmlDeviceGetCurrentClocksEventReasons(self._handle)
        with self._asking("Other processes"):
            # Counted, as in a container NVML's process ids are not ours.
            running = pynvml.nvmlDeviceGetComputeRunningProcesses(self._handle)
            self._others = max(self._others, len(running) - 1)
        self._looked_at = time.monotonic()

    @property
    def clock_mhz(self) -> int | None:
        return statistics.median_low(self._clocks) if self._clocks else None

    def notices(self) -> Iterator[Notice]:
        for what, why in self._refusals.items():
            yield Notice(
                "not_watched", f"{what} were not watched for, as NVML could not be asked: {why}."
            )
        if reasons := dict.fromkeys(why for bit, why in _THROTTLES.items() if self._reasons & bit):
            yield Notice(
                "throttled",
                f"The GPU was throttled by {' and '.join(reasons)}. No sample was left out.",
            )
        if self._clocks and min(self._clocks) < (1 - _STEADY_CLOCK) * max(self._clocks):
            yield Notice(
                "throttled",
                f"The GPU's clock moved between {min(self._clocks)} and {max(self._clocks)} MHz.",
            )
        if self._others:
            yield Notice(
                "shared_gpu",
                f"Other processes were using the GPU ({self._others}), and may have slowed it.",
            )
