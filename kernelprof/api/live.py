"""A profile of this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self

from kernelprof.api.profile import Profile
from kernelprof.capture import options
from kernelprof.capture.registry import SeenKernels
from kernelprof.capture.schedule import Schedule
from kernelprof.capture.session import Tracing
from kernelprof.capture.windows import Plan, Windows
from kernelprof.common.errors import UsageError, checked_path

if TYPE_CHECKING:
    from kernelprof._core import KernelProfiler
    from kernelprof.analysis.analysis import Analysis


class LiveProfile(Profile):
    """A profile of this process. Reading it while it runs waits for the GPU."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan
        self._windows: Windows | None = None
        self._seen: SeenKernels | None = None

    def start(self) -> Self:
        if self._windows and not self._windows.running:
            raise UsageError("this profile has ended; make another with kernelprof.profile()")
        self._windows = Windows(self._plan)
        self._seen = SeenKernels()
        return self

    def step(self) -> None:
        """End a step of the `schedule`. One that ends a window waits for the GPU."""
        self._started().step()

    def stop(self) -> None:
        """Wait for the GPU and end the profile. Stopping twice is harmless."""
        self._stop(None)

    def _stop(self, error: BaseException | None) -> None:
        self._started().stop(error)
        if self._seen:
            self._seen.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stop(error)

    @property
    def toolkit(self) -> str:
        return self._started().toolkit

    @property
    def reads_counters(self) -> bool:
        """Whether counters were asked for, and nothing is yet known to stand in their way."""
        return self._started().reads_counters

    def wants_another_launch(self) -> bool:
        """Under metrics="auto": whether some kernel's counters call for one more launch."""
        return None in self._analysis.facts.counters.follow_ups.values()

    def _is_finished(self) -> bool:
        return self._windows is not None and not self._windows.running

    def _started(self) -> Windows:
        if self._windows is None:
            raise UsageError("this profile has not started: use `with`, or call start()")
        return self._windows

    @property
    def _analysis(self) -> Analysis:
        from kernelprof.analysis.analysis import Analysis

        windows = self._started()
        if windows.running:
            return Analysis.load(windows.sources(), is_running=True)
        self._finished = self._finished or Analysis.load(windows.sources())
        return self._finished

    def _inspected(self) -> Analysis:
        from kernelprof.compiled.launched import with_compiled

        if not self._seen or not self._seen.kernels:
            return self._analysis
        return with_compiled(self._analysis, self._seen.kernels, self._seen.calls)

    def __repr__(self) -> str:
        if self._windows is None:
            return "<Profile, not started>"
        return "<Profile, running>" if self._windows.running else super().__repr__()


def twins_adder(lines: bool) -> Callable[[KernelProfiler], None] | None:
    if not lines:
        return None
    from kernelprof.compiled.twins import add_twins

    return add_twins


def profile(
    toolkit: str = "auto",
    metrics: str | Iterable[str] | None = None,
    *,
    metric_kernels: str | Iterable[str] | None = None,
    metric_skip: int = 0,
    metric_limit: int | None = 5,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    schedule: Schedule | None = None,
    memory: bool = False,
    callers: bool = False,
    cpu: bool = False,
    lines: bool = False,
) -> LiveProfile:
    """A profile of this process; use it in a `with` block, or call `start()` and `stop()`.

    `toolkit` is "cupti", "event", "host", or "auto" for the first of them that works. `metrics`
    is a preset or a list of hardware metrics. They are read for the kernels that match the globs
    `metric_kernels`: of each, `metric_skip` launches are passed over, then `metric_limit` (None
    for all) are replayed. With `lines`, a few launches of each are sampled for `Profile.lines`.

    Records stream to the folder `output`, if given, where they outlive a crash. With a `schedule`
    only its windows are recorded. `memory` adds device allocations, and `callers` the Python
    stack and the operator of each launch, for `Profile.by`. `cpu` samples the CPU's vector units.
    """
    counters = options.check_counters(metrics, metric_kernels, metric_skip, metric_limit, lines)
    if not isinstance(schedule, Schedule | None):
        raise UsageError(f"schedule must come from kernelprof.schedule(), not be {schedule!r}")
    if cpu:
        from kernelprof.capture.cpu.access import require_extra

        require_extra()
    return LiveProfile(
        Plan(
            options.check_toolkit(toolkit, counters),
            counters,
            Tracing(bool(memory), bool(callers), cpu=bool(cpu), add_lines=twins_adder(lines)),
            schedule,
            None if output is None else checked_path(output),
            overwrite,
        )
    )
