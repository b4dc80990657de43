"""Profiles a command and its children, through the hooks that CUDA and NVTX offer to tools."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelprof import _core, native
from kernelprof.capture import options
from kernelprof.capture.command import Relay
from kernelprof.capture.helper import CUDA_HOOK, NVTX_HOOK
from kernelprof.common.errors import ToolkitError, UsageError
from kernelprof.formats.kprof.layout import SETTINGS
from kernelprof.formats.kprof.run import RunRecord
from kernelprof.formats.writing import explaining
from kernelprof.model.notice import Notice

_LIBRARY = str(Path(_core.__file__).absolute().with_name("libkernelprof.so"))


@dataclass(frozen=True)
class Request:
    toolkit: str
    counters: options.Counters
    callers: bool
    delay: float
    duration: float | None


class WholeProgram:
    """Construction checks the request against this machine."""

    def __init__(self, request: Request) -> None:
        for variable in (_core.RUN_VARIABLE, CUDA_HOOK):
            if os.environ.get(variable):
                raise UsageError(f"another profiler is attached already: {variable} is set")
        self._request, self._settings = request, _core.RunSettings()
        trial = _core.KernelProfiler()
        try:
            options.start_toolkit(trial, request.toolkit, request.counters.asks_for_any)
            self.toolkit = self._settings.toolkit = trial.toolkit_name()
            if request.counters.asks_for_any:
                from kernelprof.capture.counter_setup import counter_options

                if counters := counter_options(trial, request.counters):
                    self._settings.counters = counters
        finally:
            trial.close()
        self.notices = [Notice(*stated) for stated in trial.notices()]
        self._settings.callers = request.callers
        # With no GPU here, a launcher may still start the program where there is one.
        self._injects = self.toolkit == "cupti"
        if request.toolkit in ("auto", "cupti") and self.toolkit != "event":
            with contextlib.suppress(ToolkitError):
                self._settings.cupti_path = os.fsencode(native.load_cupti())
                self._injects = True

    def run(self, relay: Relay, command: Sequence[str], record: RunRecord) -> int:
        """Runs the command, and returns its exit status or minus the signal that ended it."""
        settings, path = self._settings, record.spools / SETTINGS
        settings.begin_ns = (
            time.time_ns() + round(self._request.delay * 1e9) if self._request.delay else 0
        )
        if self._request.duration is not None:
            began = settings.begin_ns or time.time_ns()
            settings.end_ns = began + round(self._request.duration * 1e9)
        with explaining(record.folder):
            settings.save(os.fsencode(path))
            record.describe(self.toolkit, self.notices)
        hooks = {_core.RUN_VARIABLE: str(path), NVTX_HOOK: _LIBRARY}
        if self._injects:
            hooks[CUDA_HOOK] = _LIBRARY
        status = relay.run(command, hooks)
        self._failure = None
        if status > 0:
            self._failure = f"ended with exit status {status}"
        elif status < 0:
            self._failure = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        with contextlib.suppress(OSError):  # on a full disk, the profile stays marked incomplete
            record.describe(self.toolkit, self.notices, ended=True, failure=self._failure)
        relay.release()
        return status

    def finish(self, record: RunRecord, progress: Callable[[int, int], None]) -> None:
        """Raises OSError on a full disk; what is not turned into tables stays readable.

        The settings stay too, for children that outlive the command.
        """
        # Not at the top, so that the command starts without waiting for Arrow to load.
        from kernelprof.formats.kprof.writer import finish

        spools = list(record.spools.glob("*.spool"))
        progress(0, len(spools))
        for done, facts in enumerate(finish(spools), 1):
            progress(done, len(spools))
            if facts.toolkit == "cupti" and self.toolkit == "host":
                self.toolkit, self.notices = "cupti", []
                record.describe(self.toolkit, self.notices, ended=True, failure=self._failure)
