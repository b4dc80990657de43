"""The loops of `kernelprof cpu`: beside a command, or on a process that runs already."""

import contextlib
import itertools
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence

from kernelprof.capture.cpu import tasks
from kernelprof.capture.cpu.counting import why_no_counters
from kernelprof.capture.cpu.events import Event, vector_events
from kernelprof.capture.cpu.monitor import Monitor
from kernelprof.capture.cpu.processor import Processor
from kernelprof.common.errors import UsageError
from kernelprof.common.units import duration
from kernelprof.model.cpu import CpuProfile
from kernelprof.model.notice import Notice

_LOOK_SECONDS = 0.05


@contextlib.contextmanager
def watching_commands(processor: Processor, events: Sequence[Event]) -> Iterator[Monitor]:
    """Measures the commands that this thread starts inside the block."""
    monitor, done = Monitor(processor, events), threading.Event()

    def keep_up() -> None:
        while not done.wait(_LOOK_SECONDS):
            monitor.catch_up()

    monitor.follow_commands()
    helper = threading.Thread(target=keep_up)
    helper.start()
    try:
        yield monitor
    finally:
        done.set()
        helper.join()
    monitor.stop()
    monitor.runs_guest = _runs_guest(os.getpid())


def _runs_guest(*pids: int) -> bool:
    return any(found and found.ran_guest for found in map(tasks.status, pids))


def watch_process(
    given: int,
    processor: Processor,
    events: Sequence[Event],
    seconds: float | None,
    interval: float | None,
    on_interval: Callable[[CpuProfile], None],
    ending: Collection[int],
) -> CpuProfile:
    """Samples until `seconds` have passed, the process ends, or a signal of `ending` comes."""
    pid = tasks.process_of(given)
    if pid is None or (first := tasks.status(pid)) is None:
        raise UsageError(f"there is no process {given}: it has exited, or never existed")
    if first.has_ended:
        raise UsageError(f"process {pid} ({first.name}) has already exited")
    runs_guest = _runs_guest(*tasks.family(pid))
    if runs_guest and not events and not why_no_counters():
        events = vector_events(processor)
    monitor = Monitor(processor, events)
    monitor.runs_guest = runs_guest
    monitor.attach(pid)

    began, earlier = time.monotonic(), None
    end = began + (seconds or math.inf)
    ticks = (began + count * (interval or math.inf) for count in itertools.count(1))
    tick = next(ticks)
    while (now := time.monotonic()) < end:
        if now >= tick:
            snapshot = monitor.snapshot()
            on_interval(monitor.result(snapshot, earlier))
            earlier, tick = snapshot, next(t for t in ticks if t > time.monotonic())
            continue
        if signal.sigtimedwait(ending, min(_LOOK_SECONDS, tick - now, end - now)):
            break
        monitor.catch_up()
        state = tasks.status(pid)
        if state is None or state.has_ended or state.started != first.started:
            watched = duration((time.monotonic() - began) * 1e9)
            monitor.notices.append(
                Notice(
                    "missing_samples",
                    f"Process {pid} ({first.name}) exited after {watched}. What was sampled until "
                    "then is kept.",
                )
            )
            break
        monitor.runs_guest |= state.ran_guest
    monitor.stop()
    if interval:
        on_interval(monitor.result(since=earlier))
    return monitor.result()
