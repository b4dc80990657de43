"""Counts events over threads, and scales for the time that each was off the hardware."""

import errno
from collections.abc import Iterable, Sequence

from kernelprof import _core
from kernelprof.capture.cpu.access import refusal
from kernelprof.capture.cpu.events import CYCLES, SOFTWARE, Event
from kernelprof.common.errors import ToolkitError
from kernelprof.model.cpu import EventCount

#: The count, and the nanoseconds for which it was enabled and running.
Reading = tuple[int, int, int]

_UNSUPPORTED = (errno.ENOENT, errno.EOPNOTSUPP, errno.ENODEV)
_NO_PMU = (
    "this machine exposes no hardware counters (no PMU), as is usual in a virtual machine. "
    "Sampling needs none; or watch the virtual machine's process from its host"
)
#: These happen in the kernel, so a count of user time alone would always be 0.
_IN_THE_KERNEL = ("context-switches", "cpu-migrations")


def scaled(event: Event, readings: Sequence[Reading]) -> EventCount:
    """Scales each thread's count by the time that it had the counter, or else like the others."""
    raw, enabled, running = (sum(reading[i] for reading in readings) for i in range(3))
    if not running:
        return EventCount(
            event.name, None if enabled else 0, 0, 0.0 if enabled else None, event.unit
        )
    estimate = sum(count * on / ran for count, on, ran in readings if ran)
    covered = sum(on for _, on, ran in readings if ran)
    value = raw if running == enabled else round(estimate * enabled / covered)
    return EventCount(event.name, value, raw, running / enabled, event.unit)


def _try(event: Event, with_kernel: bool) -> OSError | None:
    try:
        _core.CpuCounter(event.type, event.config, with_kernel).attach(0, False)
    except OSError as error:
        return error
    return None


def why_no_counters() -> str | None:
    """Says why the machine's hardware counters cannot be read, or returns None."""
    if (error := _try(CYCLES, False)) is None:
        return None
    return _NO_PMU if error.errno in _UNSUPPORTED else str(refusal(error))


def _counter(event: Event) -> _core.CpuCounter:
    # The kernel's own vector code is not the program's, but its page faults are.
    with_kernel = event.type == SOFTWARE and _try(event, True) is None
    if event.name in _IN_THE_KERNEL and not with_kernel:
        raise ToolkitError(
            f"cannot count {event.name}, which happen in the kernel: that needs root, or "
            "`sudo sysctl kernel.perf_event_paranoid=1`"
        )
    if error := _try(event, with_kernel):
        reason = None if event.type == SOFTWARE else why_no_counters()
        raise ToolkitError(f"cannot count {event.name}: {reason or error.strerror}")
    return _core.CpuCounter(event.type, event.config, with_kernel)


class Counters:
    def __init__(self, events: Iterable[Event]) -> None:
        self._counters = {event: _counter(event) for event in events}

    def attach(self, thread: int, from_exec: bool) -> None:
        for counter in self._counters.values():
            counter.attach(thread, from_exec)

    def read(self) -> dict[Event, list[Reading]]:
        return {event: counter.read() for event, counter in self._counters.items()}
