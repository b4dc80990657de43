"""Connects decorators and regions to a native profiler."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from kernelprof import _core
from kernelprof._core import ScopeKind
from kernelprof.capture import adapters
from kernelprof.capture.decorated import Decoration
from kernelprof.capture.events import EventTimer
from kernelprof.capture.hooks import Function, Hooks, exclude_compilation
from kernelprof.capture.labels import label_id
from kernelprof.model.label import Label


class Scopes:
    """From construction until `disconnect`, every decorated call reports to `profiler`."""

    def __init__(self, profiler: _core.KernelProfiler) -> None:
        self._profiler = profiler
        self._connected = True
        uses_events = profiler.toolkit_name() == "event"
        self._events = EventTimer(profiler, adapters.region_stream) if uses_events else None
        self.hooks = Hooks(self._wrappers())
        self.hooks.refresh()
        _core.activate(profiler, self._intercept, uses_events)

    def disconnect(self) -> None:
        self._connected = False
        _core.deactivate()
        self.hooks.remove()

    def watch_launches(self) -> None:
        """Has the core see every launch, for a caller that must know of those outside any scope."""
        self._profiler.watch_launches()

    def note_frameworks(self) -> None:
        """Notes which frameworks are imported, as a hint at what kernels are written in."""
        for framework in ("cupy", "triton"):
            if framework in sys.modules:
                self._profiler.note("framework", framework)

    def enter(
        self,
        label: Label,
        kind: ScopeKind,
        hides_launches: bool,
        declared: dict[str, float] | None = None,
    ) -> Callable[[], None]:
        """Open a scope in this task, and return the function that closes it."""
        self.hooks.refresh()
        profiler, events = self._profiler, self._events
        entry = profiler.enter(label_id(label), kind)
        if declared:
            profiler.declare(
                entry.id, *(declared.get(what, math.nan) for what in ("bytes", "flops"))
            )
        span = events.open_span(entry.id) if events and hides_launches else None

        def leave() -> None:
            if not self._connected and profiler.forked():
                return
            if events and span:
                events.close_span(span)
            profiler.leave(entry)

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
                    "missing_details",
                    f"The {what} function of {decoration.label.name} raised "
                    f"{type(error).__name__}, so some launches lack their {what}.",
                )
        return declared

    def _tuning(self, tuner: Function) -> Function:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            before = _core.set_tuning(True)
            self.watch_launches()
            try:
                return tuner(*args, **kwargs)
            finally:
                _core.set_tuning(before)

        return wrapper

    def _wrappers(self) -> dict[str, Callable[[Function], Function]]:
        events = self._events
        compiler = functools.partial(exclude_compilation, events=events)
        wrappers: dict[str, Callable[[Function], Function]] = {}
        for adapter in adapters.ADAPTERS:
            wrappers |= dict.fromkeys(adapter.compilers, compiler)
            wrappers |= dict.fromkeys(adapter.tuners, lambda tuner: compiler(self._tuning(tuner)))
            if events:
                for target, wrap in adapter.event_hooks.items():
                    wrappers[target] = functools.partial(wrap, events)
        return wrappers
