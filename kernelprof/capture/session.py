"""One stretch of live recording. At most one runs in a process at a time."""

from __future__ import annotations

import atexit
import io
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from kernelprof import _core
from kernelprof.capture import options
from kernelprof.capture.scopes import Scopes
from kernelprof.common.errors import UsageError
from kernelprof.model.notice import Notice

# The profiled program loads NumPy and Arrow only once it reads its profile or samples the CPU.
if TYPE_CHECKING:
    from kernelprof.capture.cpu_sampling import CpuSampling
    from kernelprof.model.recording import Recording


class Recorder(Protocol):
    """Records in the background, pausing for other sessions and taking in their records."""

    def take_in(self, other: Session) -> None: ...
    def resume(self) -> None: ...


@dataclass(frozen=True)
class Tracing:
    """What a session records beyond the usual, and where it streams to, if it does."""

    memory: bool = False
    callers: bool = False
    spool: Path | None = None
    window: int | None = None
    cpu: bool = False
    #: Otherwise only the API calls that give the GPU work.
    all_calls: bool = True
    #: Adds the code and lines of the kernels that were sampled.
    add_lines: Callable[[_core.KernelProfiler], None] | None = None


current: Session | RunSession | None = None
#: The last one records whenever nothing else does.
recorders: list[Recorder] = []

# Reentrant, as a recorder resumes from within another session's start or stop.
_switching = threading.RLock()


class Session:
    """Records from construction until `stop`, or if `in_background` until another starts."""

    def __init__(
        self,
        toolkit: str,
        counters: options.Counters,
        tracing: Tracing = Tracing(),
        in_background: bool = False,
    ) -> None:
        global current
        self.in_background = in_background
        self._cpu: CpuSampling | None = None
        self._chunks_read = 0
        self._add_lines = tracing.add_lines
        with _switching:
            displaced = current
            if displaced and not displaced.in_background:
                raise UsageError("a profile is already running; stop it before starting another")
            if displaced:
                displaced.halt()
            try:
                self._start(toolkit, counters, tracing)
            except BaseException:
                if displaced and recorders:
                    recorders[-1].resume()
                raise
            self.toolkit = self._profiler.toolkit_name()
            self.scopes = Scopes(self._profiler)
            current = self
            for recorder in recorders:
                recorder.take_in(self)

    def _start(self, toolkit: str, counters: options.Counters, tracing: Tracing) -> None:
        spools = [os.fsencode(tracing.spool)] if tracing.spool else []
        memory, callers, all_calls = tracing.memory, tracing.callers, tracing.all_calls
        if (run := _core.Run.current()) and not run.finished():
            if run.settings.begin_ns or run.settings.end_ns != _core.RunSettings().end_ns:
                run.profiler.warn(
                    "unsupported", "The program's own profiles are whole, despite the time limits."
                )
            spools.append(run.next_spool())
            memory, callers, all_calls = True, callers or run.settings.callers, True
        profiler = self._profiler = _core.KernelProfiler(memory, callers, bool(spools), all_calls)
        if not tracing.spool:
            profiler.keep()
        if tracing.window is not None:
            profiler.note("window", str(tracing.window))
        try:
            options.start_toolkit(profiler, toolkit, with_chips=counters.asks_for_any)
            if (tracing.memory or tracing.callers) and profiler.toolkit_name() != "cupti":
                profiler.warn(
                    "unsupported", "Only the cupti toolkit records allocations and callers."
                )
            self.reads_counters = False
            if counters.asks_for_any:
                from kernelprof.capture.counter_setup import start_counters

                self.reads_counters = start_counters(profiler, counters)
            if spools:
                profiler.stream_to(spools)
            if tracing.cpu:
                from kernelprof.capture.cpu_sampling import CpuSampling

                self._cpu = CpuSampling(profiler)
        except BaseException:
            profiler.close()
            raise

    @property
    def running(self) -> bool:
        return current is self

    def now(self) -> int:
        """Returns the time on the clock of its records."""
        return self._profiler.now()

    def notices(self) -> list[Notice]:
        """The notices that are known without reading the records."""
        return [Notice(*stated) for stated in self._profiler.notices()]

    def stop(self) -> None:
        with _switching:
            if self.running:
                self.halt()
                if recorders:
                    recorders[-1].resume()

    def halt(self) -> None:
        global current
        self.scopes.disconnect()
        self.scopes.note_frameworks()
        try:
            try:
                if self._cpu:
                    self._cpu.stop()
                if self._add_lines:
                    # Ending the sampling brings the samples that CUPTI held back.
                    self._profiler.reinit_with_metrics(_core.CounterOptions())
                    self._add_lines(self._profiler)
            finally:
                self._profiler.close()
        finally:
            current = None

    def flush(self) -> None:
        """Write everything so far. While the session runs, this waits for the GPU."""
        if self._profiler.forked():
            raise UsageError(
                "a profile cannot be read in a forked child; profile in the child itself"
            )
        if self.running:
            self.scopes.note_frameworks()
            self._profiler.sync()
            if self._cpu:
                self._cpu.flush()
            if self._add_lines:
                self._add_lines(self._profiler)
        self._profiler.flush()

    def recording(self, only_new: bool = False) -> Recording:
        """Reads a session that does not stream; with `only_new`, from the last such call on."""
        from kernelprof.formats.parts import concatenate
        from kernelprof.formats.spool.layout import Spool
        from kernelprof.formats.spool.reader import pieces

        self.flush()
        spool = Spool(io.BytesIO(self._profiler.kept()))
        spool.whole = True  # as far as it goes
        if only_new:
            spool.chunks, self._chunks_read = spool.chunks[self._chunks_read :], len(spool.chunks)
        return concatenate(list(pieces([spool])))


class RunSession:
    """Gives the decorated calls of a program under `kernelprof run` to the run's own profiler."""

    in_background = True

    def __init__(self, run: _core.Run) -> None:
        self._profiler, self._uses_events = run.profiler, run.settings.toolkit == "event"
        self.resume()

    def take_in(self, other: Session) -> None:
        """It streams to the run's folder by itself."""

    def resume(self) -> None:
        global current
        if self._uses_events:
            self._profiler.set_profiler_toolkit("event")
        self.scopes = Scopes(self._profiler)
        current = self

    def halt(self) -> None:
        global current
        self.scopes.disconnect()
        self.scopes.note_frameworks()
        current = None
        if self._uses_events:
            self._profiler.sync()
            self._profiler.set_profiler_toolkit("host")


def _join_run() -> None:
    if run := _core.Run.current():
        recorders.append(RunSession(run))


@atexit.register
def _stop_at_exit() -> None:
    """CUPTI and our events must go while the driver is still up."""
    with _switching:
        recorders.clear()
        if current:
            current.halt()


def _forget_after_fork() -> None:
    global current, _switching
    _switching = threading.RLock()
    recorders.clear()
    if current:
        current.scopes.disconnect()
        current = None
    _join_run()


os.register_at_fork(after_in_child=_forget_after_fork)
_join_run()
