"""The sessions of one profile: a single one, or one for each window of a schedule."""

from __future__ import annotations

import atexit
import os
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kernelprof.capture.options import Counters
from kernelprof.capture.output import Output
from kernelprof.capture.schedule import Schedule
from kernelprof.capture.session import Session, Tracing
from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.model.notice import Notice

# The profiled program loads NumPy and Arrow only once it reads its profile.
if TYPE_CHECKING:
    from kernelprof.formats.source import Source


@dataclass(frozen=True)
class Plan:
    toolkit: str
    counters: Counters
    tracing: Tracing
    schedule: Schedule | None
    output: Path | None
    overwrite: bool


#: The profile that is running, though it may be between windows.
_open: Windows | None = None


class Windows:
    """Runs from construction until `stop`."""

    def __init__(self, plan: Plan) -> None:
        global _open
        if _open and _open.running:
            raise UsageError("a profile is already running; stop it before starting another")
        self._plan, self._pid = plan, os.getpid()
        self._session: Session | None = None
        self._output: Output | None = None
        self._notices: list[Notice] = []
        self._step = self._windows = self._began_step = 0
        self._began_at = 0.0
        waits = plan.schedule is not None and plan.schedule.skip_steps > 0
        if plan.schedule or plan.output:
            # Wrong options raise now, and before anything is overwritten.
            trial = Session(plan.toolkit, plan.counters)
            trial.stop()
            self._learn_from(trial)

            self._output = Output(plan.output, plan.overwrite)
        if plan.schedule and plan.tracing.memory:
            self._notices.append(
                Notice(
                    "imprecise",
                    "Allocations between windows are not seen, so a peak is only of what one "
                    "window allocated. To find a leak, record memory without a schedule.",
                )
            )
        try:
            if self._output:
                self._output.began(self.toolkit, self._notices)
            if not waits:
                self._begin_window(plan.toolkit)
        except BaseException:
            if self._output:
                self._output.ended(self.toolkit, self._notices, "could not be profiled")
            raise
        _open = self
        atexit.register(self._stop_at_exit)

    @property
    def running(self) -> bool:
        return _open is self and self._pid == os.getpid()

    def _learn_from(self, session: Session) -> None:
        self.toolkit, self.reads_counters = session.toolkit, session.reads_counters

    def _begin_window(self, toolkit: str) -> None:
        plan = self._plan
        window = self._windows if plan.schedule else None
        self._windows += 1
        self._began_step, self._began_at = self._step, time.monotonic()
        self._spool = self._output.spool(window) if self._output else None
        tracing = replace(plan.tracing, spool=self._spool, window=window)
        self._session = Session(toolkit, plan.counters, tracing)
        self._learn_from(self._session)
        self._last = self._session

    def _end_window(self) -> None:
        if self._session:
            self._session.stop()
            self._session = None
            if self._output and self._spool:
                self._output.closed(self._spool)

    def step(self) -> None:
        schedule = self._plan.schedule
        if not schedule or not self.running:
            return
        self._step += 1
        steps = self._step - self._began_step
        if self._session and steps < schedule.steps:
            return
        self._end_window()
        if not self._windows:
            due = self._step >= schedule.skip_steps
        else:
            due = schedule.is_due(steps, time.monotonic() - self._began_at)
        try:
            if due:
                self._begin_window(self._plan.toolkit)
        except KernelprofError as error:  # the job goes on
            notice = Notice("missing_part", f"Some windows were not recorded: {error}.")
            self._notices += [notice] * (notice not in self._notices)

    def stop(self, error: BaseException | None = None) -> None:
        global _open
        if not self.running:
            return
        _open = None
        atexit.unregister(self._stop_at_exit)
        self._end_window()
        if not self._windows:
            self._notices.append(
                Notice(
                    "missing_part",
                    "No window began: step() was called fewer than skip_steps times.",
                )
            )
        if self._output:
            deliberate = error is None or (isinstance(error, SystemExit) and not error.code)
            failure = None if deliberate else f"raised {type(error).__name__}"
            self._output.ended(self.toolkit, self._notices, failure)

    def _stop_at_exit(self) -> None:
        self.stop(getattr(sys, "last_value", None))

    def sources(self) -> list[Source]:
        """Returns all that has been recorded so far. During a window, this waits for the GPU."""
        from kernelprof.formats.source import source_of

        if not self._output:
            return [source_of(self._last.recording())]
        if self._session:
            self._session.flush()
        return self._output.sources()
