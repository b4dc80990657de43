"""Places the event toolkit's pairs around launches and regions."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelprof import _core
from kernelprof._core import LaunchConfig, Outcome


@dataclass(eq=False)
class Span:
    """A pair of CUDA events around a region, which times the launches that we cannot see."""

    scope: int
    config: LaunchConfig
    ticket: int


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.compilations = 0


def dim3(extent: Any) -> tuple[int, ...]:
    """Three dimensions from a number or from up to three."""
    sizes = [int(size) for size in extent] if hasattr(extent, "__iter__") else [int(extent)]
    return (*sizes, *[1] * (3 - len(sizes)))


class EventTimer:
    def __init__(
        self, profiler: _core.KernelProfiler, region_stream: Callable[[], int | None]
    ) -> None:
        self.profiler = profiler
        self._region_stream = region_stream
        self._thread = _ThreadState()

    def time_launch(
        self,
        describe: Callable[[], LaunchConfig],
        launch: Callable[[], Any],
        launched: Callable[[Any], bool] = lambda result: True,
    ) -> Any:
        """Return `launch()`, timed. `launched` tells from that result whether a kernel ran."""
        try:
            config = describe()
        except Exception as error:
            failure = error
        else:
            return self._bracket(config, launch, launched)
        # Bad arguments are for the framework to report, in its own words.
        result = launch()
        self.profiler.warn(
            "timing_failed", f"A launch was not timed, as its stream is unknown: {failure}."
        )
        return result

    def _bracket(
        self, config: LaunchConfig, launch: Callable[[], Any], launched: Callable[[Any], bool]
    ) -> Any:
        compilations = self._thread.compilations
        outcome = Outcome.NOTHING_RAN
        ticket = self.profiler.begin(config, self.profiler.current_scope(), 0)
        try:
            result = launch()
            if launched(result):
                outcome = (
                    Outcome.TIMED if self._thread.compilations == compilations else Outcome.UNTIMED
                )
        finally:
            self.profiler.end(ticket, outcome)
        if outcome == Outcome.UNTIMED:
            self.profiler.warn(
                "timing_failed",
                "Calls that compiled their kernel have no time: events cannot tell the compiler "
                "from the kernel. Call it once before profiling, or use the cupti toolkit.",
            )
        return result

    def open_span(self, scope: int) -> Span | None:
        try:
            stream = self._region_stream()
        except Exception as error:
            self.profiler.warn(
                "missing_work",
                f"Regions count only the launches seen: no current stream ({error}).",
            )
            return None
        if stream is None:
            return None
        config = LaunchConfig(stream=stream)
        span = Span(scope, config, self.profiler.begin(config, scope, _core.STREAM_SPAN))
        self._thread.spans.append(span)
        return span

    def close_span(self, span: Span) -> None:
        self.profiler.end(span.ticket, Outcome.TIMED)
        if span in self._thread.spans:
            self._thread.spans.remove(span)

    def pause(self) -> None:
        """A compiler starts: cut it out of this thread's spans."""
        self._thread.compilations += 1
        for span in self._thread.spans:
            self.profiler.end(span.ticket, Outcome.TIMED)

    def resume(self) -> None:
        for span in self._thread.spans:
            span.ticket = self.profiler.begin(span.config, span.scope, _core.STREAM_SPAN)
