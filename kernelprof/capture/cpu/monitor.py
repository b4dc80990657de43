"""Watches a process, or the commands that this thread goes on to start."""

import os
import resource
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kernelprof import _core
from kernelprof.capture.cpu import access, tasks
from kernelprof.capture.cpu.counting import Counters, Reading, scaled
from kernelprof.capture.cpu.events import Event
from kernelprof.capture.cpu.processor import Processor
from kernelprof.capture.cpu.sites import Sites
from kernelprof.common.units import counted
from kernelprof.model.cpu import CpuProfile, Site
from kernelprof.model.notice import Notice

#: About 1 kHz, and prime, so that it does not keep step with a program's own timers.
PERIOD_NS = 1_003_001
#: Rounds of looking for threads that were born while the others were being attached.
_MOST_ROUNDS = 4
_NOTABLE_SHARE = 0.01
#: Naming code rests this many times as long as it worked, as a JVM's list is long and ever new.
_REST = 9


@dataclass(frozen=True)
class Snapshot:
    """The totals at one moment."""

    time_ns: int
    counts: Counter[Site] = field(default_factory=Counter)
    readings: dict[Event, list[Reading]] = field(default_factory=dict)


class Monitor:
    """Measures from `attach` or `follow_commands` until `stop`. Failures are ToolkitErrors."""

    def __init__(
        self, processor: Processor, events: Sequence[Event] = (), with_scopes: bool = False
    ) -> None:
        self._processor = processor
        self.notices: list[Notice] = []
        self.runs_guest = False
        #: Threads that never work for the scopes of another.
        self.own_threads: Collection[int] = ()
        # Above the limit, so that a program that profiles itself keeps all its own descriptors.
        lowest = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        try:
            with access.spare_descriptors():
                self._sampler = _core.CpuSampler(PERIOD_NS, with_scopes, lowest)
        except OSError as error:
            raise access.refusal(error) from None
        self._counters = Counters(events)
        self._sites = Sites(self._sampler, processor.units)
        self._start = Snapshot(time.monotonic_ns())
        self._end: Snapshot | None = None
        self._rests_until = 0.0

    def follow_commands(self) -> None:
        thread = threading.get_native_id()
        try:
            with access.spare_descriptors():
                self._sampler.attach(os.getpid(), thread, True)
                self._counters.attach(thread, True)
        except OSError as error:
            raise access.refusal(error) from None

    def attach(self, pid: int) -> None:
        """Samples all threads and descendants of the process, and those to come."""
        seen: set[int] = set()
        refused: set[int] = set()
        with access.spare_descriptors():
            for attempt in range(_MOST_ROUNDS):
                found = ((p, thread) for p in tasks.family(pid) for thread in tasks.threads(p))
                if not (new := [(p, thread) for p, thread in found if thread not in seen]):
                    break
                seen.update(thread for _, thread in new)
                for process, thread in new:
                    try:
                        self._sampler.attach(process, thread, False)
                        if not attempt:  # a later thread may have inherited them, and count twice
                            self._counters.attach(thread, False)
                    except ProcessLookupError:
                        continue
                    except PermissionError:
                        if process == pid:
                            raise access.not_ours(pid) from None
                        refused.add(process)
                    except OSError as error:
                        raise access.refusal(error) from None
        if refused:
            self.notices.append(
                Notice(
                    "missing_samples",
                    f"Permission was denied for {counted(len(refused), 'child', 'children')}, such "
                    f"as process {min(refused)}, whose time is left out. Run as root to include "
                    "it.",
                )
            )
        self._start = Snapshot(time.monotonic_ns())

    def catch_up(self) -> None:
        """Call it now and then: generated code can only be named while its process lives."""
        if time.monotonic() >= self._rests_until:
            began = time.thread_time()
            self._sites.catch_up()
            self._rests_until = time.monotonic() + _REST * (time.thread_time() - began)

    def snapshot(self) -> Snapshot:
        if self._end:
            return self._end
        now, readings = time.monotonic_ns(), self._counters.read()
        return Snapshot(now, self._sites.count(self.own_threads), readings)

    def stop(self) -> None:
        self._sampler.stop()
        self._end = self.snapshot()

    def result(self, until: Snapshot | None = None, since: Snapshot | None = None) -> CpuProfile:
        """Returns what was measured between two snapshots; by default, everything so far."""
        until, since = until or self.snapshot(), since or self._start
        profile = CpuProfile(
            tuple((until.counts - since.counts).most_common()),
            self._processor.name,
            self._processor.units,
            until.time_ns - since.time_ns,
            PERIOD_NS,
            tuple(
                scaled(event, _less(readings, since.readings.get(event)))
                for event, readings in until.readings.items()
            ),
            runs_guest=self.runs_guest,
        )
        return replace(profile, notices=(*self.notices, *self._caveats(profile)))

    def _caveats(self, profile: CpuProfile) -> Iterator[Notice]:
        if self.runs_guest:
            yield (
                Notice(
                    "missing_samples",
                    "This process runs a virtual machine, whose code sampling cannot see: the "
                    "shares are of the host's side alone. Hardware counters (-e vector) include "
                    "the guest; or run kernelprof inside it.",
                )
            )
        if not profile.samples:
            yield (
                Notice(
                    "missing_samples",
                    "No CPU sample was taken: the program spent under a millisecond in user code, "
                    "or gained privileges when it started.",
                )
            )
        elif profile.unread >= _NOTABLE_SHARE * profile.samples:
            yield (
                Notice(
                    "missing_details",
                    f"The code of {profile.unread / profile.samples:.1%} of the CPU samples could "
                    "not be read or decoded, and counts towards no unit. Generated code is read "
                    "from a living process, with the right to trace it "
                    "(kernel.yama.ptrace_scope=0, or root).",
                )
            )
        if lost := self._sampler.lost():
            yield Notice(
                "dropped",
                f"The kernel dropped {lost:,} CPU samples or records, as they were read too late.",
            )


def _less(readings: list[Reading], earlier: list[Reading] | None) -> list[Reading]:
    if earlier is None:
        return readings
    return [(a - x, b - y, c - z) for (a, b, c), (x, y, z) in zip(readings, earlier, strict=True)]
