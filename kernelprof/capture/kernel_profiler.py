"""The native profiler, for programs that launch kernels through a runtime of their own."""

import weakref
from collections.abc import Sequence
from typing import Self, SupportsInt

from kernelprof import _core
from kernelprof.capture import options
from kernelprof.capture.counter_setup import start_counters
from kernelprof.capture.events import dim3
from kernelprof.capture.labels import checked_name
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.metrics.planning import Request
from kernelprof.model import notice

Extent = int | Sequence[int]


def _config(
    kernel: SupportsInt, grid: Extent, block: Extent, shared: int, stream: SupportsInt = 0
) -> _core.LaunchConfig:
    try:
        return _core.LaunchConfig(int(kernel), dim3(grid), dim3(block), shared, int(stream))
    except (TypeError, ValueError):
        raise UsageError(
            "kernel and stream must be CUDA handles as integers, grid and block one to three "
            f"sizes, and shared memory a byte count; got {(kernel, grid, block, shared, stream)!r}"
        ) from None


class KernelProfiler:
    """The counterpart of Taichi's KernelProfilerCUDA. Times are in milliseconds.

    It records from construction until `close`, or the end of a `with` block. Under `cupti` it
    sees every launch in the process, and `trace` only adds a name.
    """

    def __init__(self, toolkit: str = "auto") -> None:
        self._native = _core.KernelProfiler(all_calls=False)
        self.set_profiler_toolkit(toolkit)
        weakref.finalize(self, self._native.close)  # also runs at exit, while the driver is up

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def warnings(self) -> list[str]:
        found = [message for _, message in self._native.notices()]
        if dropped := self._native.dropped():
            found.append(f"CUPTI dropped {dropped:,} records.")
        if untimed := sum(record.kernel_time is None for record in self.get_traced_records()):
            found.append(notice.untimed(untimed).message)
        return found

    def set_profiler_toolkit(self, name: str) -> bool:
        """Switch toolkit, keeping the records. One that cannot start raises, and the old stays."""
        options.start_toolkit(
            self._native, options.check_toolkit("auto" if name == "default" else name)
        )
        self.toolkit = self._native.toolkit_name()
        return True

    def reinit_with_metrics(self, names: Request) -> bool:
        """Replay every later launch for these counters, or none for an empty list.

        False, with the reason in `warnings`, if counters cannot be read.
        """
        return start_counters(self._native, options.check_counters(names, None, 0, None))

    def get_device_name(self) -> str:
        return self._native.get_device_name()

    def trace(
        self,
        name: str,
        kernel: SupportsInt,
        grid: Extent,
        block: Extent,
        dynamic_smem_size: int = 0,
        stream: SupportsInt = 0,
    ) -> int:
        """Call just before launching `kernel`, a CUfunction or CUkernel; then `stop` the result."""
        config = _config(kernel, grid, block, dynamic_smem_size, stream)
        return self._native.trace(checked_name(name), config)

    def start_with_handle(self, name: str, stream: SupportsInt = 0) -> int:
        """Like `trace`, without the launch's attributes. Under `host` it times the host."""
        return self._native.start_with_handle(checked_name(name), int(stream))

    def stop(self, handle: int) -> None:
        """Call just after the launch, on the thread that got the handle."""
        self._native.stop(handle)

    def record_kernel_attributes(
        self, kernel: SupportsInt, grid: Extent, block: Extent, dynamic_smem_size: int = 0
    ) -> _core.KernelAttributes:
        """A launch's attributes. They also go to the record of this thread's open handle."""
        return self._native.record_kernel_attributes(
            _config(kernel, grid, block, dynamic_smem_size)
        )

    def sync(self) -> None:
        """Wait for the GPU, then `update`."""
        self._native.sync()

    def update(self) -> None:
        """Collect the records of finished launches, without waiting."""
        self._native.update()

    def clear(self) -> None:
        """Forget the records and warnings so far. The toolkit and metrics stay."""
        self._native.clear()

    def close(self) -> None:
        """Wait for the GPU and release the toolkit. The records stay."""
        self._native.close()

    def get_traced_records(self) -> list[_core.TracedRecord]:
        """The records as of the last `sync`, `update` or `close`."""
        return self._native.get_traced_records()

    def statistics_on_traced_records(self) -> list[_core.KernelStatistics]:
        """One result per name, largest total first."""
        return self._native.statistics_on_traced_records()

    def query(self, name: str) -> _core.KernelStatistics:
        """Wait for the GPU and return the statistics of exactly this name."""
        self.sync()
        results = {result.name: result for result in self.statistics_on_traced_records()}
        if name not in results:
            raise unknown_name("kernel", name, results)
        return results[name]

    def get_total_time(self) -> float:
        """Seconds in GPU kernels, or in host records if there are only those."""
        self.sync()
        records = self.get_traced_records()
        counted = [record for record in records if not record.on_host] or records
        return sum(record.kernel_time or 0 for record in counted) / 1e3
