"""Samples this process's CPU time for a session, under `profile(cpu=True)`."""

import json
import os
import threading
from dataclasses import asdict
from typing import Any

from kernelprof import _core
from kernelprof.capture.cpu.monitor import Monitor
from kernelprof.capture.cpu.processor import this_processor
from kernelprof.capture.hooks import Function, Hooks
from kernelprof.common.errors import ToolkitError
from kernelprof.model.cpu import CpuProfile
from kernelprof.model.notice import Notice


class CpuSampling:
    """If the machine refuses, the program goes on, and its profile says why."""

    def __init__(self, profiler: _core.KernelProfiler) -> None:
        self._profiler = profiler
        self._monitor: Monitor | None = None
        self._hooks = Hooks({"threading:Thread.start": self._noting_threads})
        # Python's threads have work of their own, unlike those of OpenMP or BLAS.
        self._python_threads = {thread.native_id or 0 for thread in threading.enumerate()}
        try:
            monitor = Monitor(this_processor(), with_scopes=True)
            monitor.own_threads = self._python_threads
            monitor.attach(os.getpid())
        except ToolkitError as error:
            self._write(
                CpuProfile(
                    notices=(Notice("missing_samples", f"The CPU was not sampled: {error}."),)
                )
            )
            return
        self._monitor = monitor
        self._hooks.refresh()

    def _noting_threads(self, start: Function) -> Function:
        def wrapper(thread: threading.Thread, *args: Any, **kwargs: Any) -> Any:
            result = start(thread, *args, **kwargs)
            self._python_threads.add(thread.native_id or 0)
            return result

        return wrapper

    def flush(self) -> None:
        if self._monitor:
            self._write(self._monitor.result())

    def stop(self) -> None:
        self._hooks.remove()
        monitor, self._monitor = self._monitor, None
        if monitor and not self._profiler.forked():
            monitor.stop()
            self._write(monitor.result())

    def _write(self, result: CpuProfile) -> None:
        """Notes the result in the spool, whose reader takes the last one."""
        self._profiler.note("cpu", json.dumps(asdict(result)))
