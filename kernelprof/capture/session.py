"""One stretch of live recording. At most one runs in a process at a time."""

from __future__ import annotations

import atexit
import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from kernelprof import _core
from kernelprof._core import ScopeKind
from kernelprof.capture import adapters, options, survey
from kernelprof.capture.decorated import Decoration
from kernelprof.capture.events import EventTimer
from kernelprof.capture.hooks import Function, Hooks, exclude_compilation
from kernelprof.capture.labels import Label, label_id
from kernelprof.model.device import Device
from kernelprof.model.errors import ToolkitError, UsageError

if TYPE_CHECKING:
    from kernelprof.capture.assembly import Collected
    from kernelprof.model.recording import Recording


class Recorder(Protocol):
    """Records in the background, pausing for other sessions and taking in their records."""

    sessions: list[Session]

    def resume(self) -> None: ...


current: Session | None = None
#: The last one records whenever nothing else does.
recorders: list[Recorder] = []

# Reentrant, as a recorder resumes from within another session's start or stop.
_switching = threading.RLock()


class Session:
    """Records from construction until `stop`, or if `in_background` until another starts."""

    def __init__(
        self, toolkit: str, counters: options.Counters, in_background: bool = False
    ) -> None:
        global current
        self._in_background = in_background
        self._profiler = _core.KernelProfiler()
        self._reading = threading.Lock()
        self._collected: Collected | None = None
        self._declared: dict[str, dict[int, float]] = {"bytes": {}, "flops": {}}
        self._devices: tuple[Device, ...] = ()
        with _switching:
            displaced = current
            if displaced and not displaced._in_background:
                raise UsageError("a profile is already running; stop it before starting another")
            if displaced:
                displaced._halt()
            try:
                options.start_toolkit(self._profiler, toolkit, with_chips=bool(counters.names))
                self.reads_counters = False
                if counters.names:
                    from kernelprof.capture.counter_setup import start_counters

                    self.reads_counters = start_counters(self._profiler, counters)
            except BaseException:
                self._profiler.close()
                if displaced and recorders:
                    recorders[-1].resume()
                raise
            self.toolkit = self._profiler.toolkit_name()
            self._events = (
                EventTimer(self._profiler, adapters.region_stream)
                if self.toolkit == "event"
                else None
            )
            self.hooks = Hooks(self._wrappers())
            self.hooks.refresh()
            _core.activate(self._profiler, self._intercept, self._events is not None)
            current = self
            for recorder in recorders:
                recorder.sessions.append(self)

    @property
    def running(self) -> bool:
        return current is self

    def warnings(self) -> list[str]:
        """Those known without reading the records."""
        return self._profiler.warnings()

    def stop(self) -> None:
        with _switching:
            if self.running:
                self._halt()
                if recorders:
                    recorders[-1].resume()

    def _halt(self) -> None:
        global current
        _core.deactivate()
        self.hooks.remove()
        try:
            self._profiler.close()
        finally:
            current = None
        self._read_devices()

    def recording(self) -> Recording:
        """Everything so far. While the session runs, this waits for the GPU."""
        from kernelprof.capture.assembly import Collected

        if self._profiler.forked():
            raise UsageError(
                "a profile cannot be read in a forked child; profile in the child itself"
            )
        with self._reading:
            if self.running:
                self._profiler.sync()
                self._read_devices()
            self._collected = self._collected or Collected(self.toolkit, self.reads_counters)
            self._collected.add(self._profiler.take())
            return self._collected.recording(
                self._declared, self._devices, self._profiler.warnings(), self._profiler.dropped()
            )

    def enter(
        self,
        label: Label,
        kind: ScopeKind,
        hides_launches: bool,
        declared: dict[str, float] | None = None,
    ) -> Callable[[], None]:
        """Open a scope on this thread, and return the function that closes it."""
        self.hooks.refresh()
        profiler, events = self._profiler, self._events
        scope = profiler.enter(label_id(label), kind)
        for what, amount in (declared or {}).items():
            self._declared[what][scope] = amount
        span = events.open_span(scope) if events and hides_launches else None

        def leave() -> None:
            if not self.running and profiler.forked():
                return
            if events and span:
                events.close_span(span)
            profiler.leave(scope)

        return leave

    def _intercept(self, decoration: Decoration, target: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A decorated call that needs more than the native path's two timestamps."""
        adapter = decoration.adapter
        kind = ScopeKind.REGION if decoration.is_region else adapter.kind_of_call(args)
        is_kernel = kind == ScopeKind.KERNEL
        declared = self._declared_work(decoration, target, args, kwargs)
        leave = self.enter(
            decoration.label, kind, adapter.hides_launches and not is_kernel, declared
        )
        try:
            if self._events and is_kernel:
                return adapter.call_kernel(self._events, target, args, kwargs)
            return target(*args, **kwargs)
        finally:
            leave()

    def _declared_work(
        self, decoration: Decoration, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dict[str, float]:
        declared = {}
        for what, function in decoration.work_functions.items():
            try:
                given, keywords = decoration.adapter.kernel_arguments(target, args, kwargs)
                declared[what] = float(function(*given, **keywords))
            except Exception as error:
                self._profiler.warn(
                    f"The {what} function of {decoration.label.name} raised "
                    f"{type(error).__name__}, so some launches lack their {what}."
                )
        return declared

    def _wrappers(self) -> dict[str, Callable[[Function], Function]]:
        events = self._events
        compiler = functools.partial(exclude_compilation, events=events)
        wrappers: dict[str, Callable[[Function], Function]] = {}
        for adapter in adapters.ADAPTERS:
            wrappers |= dict.fromkeys(adapter.compilers, compiler)
            if events:
                for target, wrap in adapter.event_hooks.items():
                    wrappers[target] = functools.partial(wrap, events)
        return wrappers

    def _read_devices(self) -> None:
        if self.toolkit == "host":
            return
        try:
            self._devices = survey.devices()
        except ToolkitError as error:
            self._profiler.warn(f"The devices could not be read: {error}.")


@atexit.register
def _stop_at_exit() -> None:
    """CUPTI and our events must go while the driver is still up."""
    recorders.clear()
    if current:
        current.stop()


def _forget_after_fork() -> None:
    global current, _switching
    _switching = threading.RLock()
    recorders.clear()
    if current:
        _core.deactivate()
        current.hooks.remove()
        current = None


os.register_at_fork(after_in_child=_forget_after_fork)
