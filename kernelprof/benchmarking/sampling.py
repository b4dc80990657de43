"""Measures cases in turns, until every answer is steady or the time is up."""

import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernelprof import _core
from kernelprof.analysis import intervals
from kernelprof.analysis.sample_figures import MOST_SAMPLES
from kernelprof.benchmarking.benchmark import Benchmark, Conditions, make_benchmark
from kernelprof.benchmarking.case import Case, Reading, Timer
from kernelprof.benchmarking.cross_check import is_worth_checking, slowdown
from kernelprof.benchmarking.cupti_timer import CuptiTimer
from kernelprof.benchmarking.event_timer import EventTimer
from kernelprof.benchmarking.gpu import Gpu, current_stream
from kernelprof.benchmarking.host_timer import HostTimer
from kernelprof.benchmarking.inputs import Inputs
from kernelprof.benchmarking.monitor import Monitor
from kernelprof.benchmarking.restoring import restore_if_needed
from kernelprof.capture.driver import call, has_context
from kernelprof.capture.options import Counters
from kernelprof.capture.session import Session, Tracing
from kernelprof.common.errors import ToolkitError, UsageError
from kernelprof.common.progress import Progress
from kernelprof.model.notice import Notice

LEAST_SAMPLES = 24
#: An answer is not called steady sooner than this: drift needs time to show. A CPU's is slower.
_LEAST_SECONDS = {"host": 0.5, "cupti": 0.05, "event": 0.05}
_WARM_UP_SECONDS = 0.025
#: A case keeps its turn this long, or for one call.
_TURN_SECONDS = 0.002
_YARDSTICK_SHARE, _MOST_READINGS = 0.06, 200


@dataclass(frozen=True)
class Settings:
    toolkit: str
    cache: str
    max_seconds: float
    precision: float
    stream: int | None


def measure(
    cases: Sequence[Case],
    settings: Settings,
    progress: Progress = lambda done, total: None,
    before_round: Callable[[], None] = lambda: None,
) -> list[Benchmark]:
    """Each case gets `max_seconds`, not counting its first call, which may compile."""
    watched = [case for case in cases if not case.setup]
    inputs = Inputs(case.call for case in watched)
    for case in cases:
        case.run()
    with contextlib.ExitStack() as resources:
        run = Run(list(cases), settings, resources)
        changed = set(inputs.changed())
        for case, used in zip(watched, inputs.used, strict=True):
            own = [kept for kept in used if kept in changed]
            restore_if_needed(case, own, run.timers[case], settings.max_seconds)
        del inputs, changed  # the copies may be large
        run.sample(progress, before_round)
        return run.results(cases)


def until_done(case: Case) -> Case:
    """Makes a case whose host time lasts until the GPU has finished its work."""

    def call_and_wait() -> None:
        case.call()
        call("cuCtxSynchronize")

    return replace(case, call=call_and_wait, rounds=[], host_ns=[], notices=[])


def _yardstick_for(round_seconds: float) -> tuple[float, float]:
    """A long round went through many states of the machine, so the reading after it is long too."""
    count = int(1e9 * _YARDSTICK_SHARE * round_seconds / max(sum(_core.read_yardstick()), 1))
    readings = [_core.read_yardstick() for _ in range(min(max(count - 1, 1), _MOST_READINGS))]
    chain, wide = (max(round(intervals.middle_mean(it)), 1) for it in np.array(readings).T)
    return chain, wide


class Run:
    """Gives each case a timer, and samples them in rounds."""

    def __init__(
        self, cases: list[Case], settings: Settings, resources: contextlib.ExitStack
    ) -> None:
        self._cases, self._settings = cases, settings
        self._gpu: Gpu | None = None
        self._monitor: Monitor | None = None
        self._session: Session | None = None
        self._shuffler = np.random.default_rng()
        self.rounds = 0
        self._yardstick: list[tuple[float, float]] = []
        self.readings: dict[Case, Reading] = {}
        host: Timer = HostTimer()
        self.timers = dict.fromkeys(cases, host)
        if settings.toolkit != "host" and has_context():
            self._gpu = Gpu(resources)
            trial = self._assign(self._gpu_timer(self._gpu, settings.toolkit), self._gpu)
            self._cross_check(trial, self._gpu)
        elif settings.toolkit in ("cupti", "event"):
            raise ToolkitError(
                f"the {settings.toolkit} toolkit cannot time a call that uses no GPU"
            )
        for case, timer in self.timers.items():
            until = time.perf_counter() + min(_WARM_UP_SECONDS, settings.max_seconds / 10)
            while time.perf_counter() < until:
                timer.sample(case)

    def _gpu_timer(self, gpu: Gpu, toolkit: str) -> Timer:

        cold = self._settings.cache == "cold"
        if self._session:
            self._session.stop()
        self._session = Session(toolkit, Counters(), Tracing(all_calls=False))
        gpu.resources.callback(self._session.stop)
        if self._session.toolkit == "cupti":
            return CuptiTimer(self._session, gpu, cold)
        self._session.stop()  # its own events around decorated kernels would be timed too
        stream = self._settings.stream
        return EventTimer(gpu, cold, current_stream() if stream is None else stream)

    def _assign(self, timer: Timer, gpu: Gpu) -> dict[Case, Reading]:
        """Gives `timer` to the cases that it sees GPU work in, and returns their readings."""
        seen = {}
        for case in self._cases:
            until = time.perf_counter() + min(_WARM_UP_SECONDS, self._settings.max_seconds / 10)
            while len(case.rounds) < 3 or time.perf_counter() < until:
                timer.sample(case)
                case.rounds.append(0)
        for case, reading in zip(self._cases, timer.read(self._cases), strict=True):
            case.rounds.clear()
            saw = sum(len(work) for work in (reading.launches, reading.copies) if work is not None)
            if saw or not np.isnan(reading.samples_ns).all():
                self.timers[case], seen[case] = timer, reading
            elif self._settings.toolkit != "auto":
                raise UsageError(f"the {timer.name} toolkit saw no GPU work in {case.name}")
            elif timer.name == "event":
                case.notices.append(
                    Notice(
                        "fallback",
                        "Events saw no GPU work, so this is host time. If the call uses a stream "
                        "of its own, pass that as stream=.",
                    )
                )
        if timer in self.timers.values():
            self._monitor = Monitor(gpu)
        elif self._session:
            self._session.stop()
        return seen

    def _cross_check(self, traced: dict[Case, Reading], gpu: Gpu) -> None:
        is_ours_to_choose = self._settings.toolkit == "auto" and all(
            self.timers[case].name == "cupti" for case in traced
        )
        if not is_ours_to_choose or not is_worth_checking(traced, gpu.device.multiprocessors):
            return
        factor = None
        with contextlib.suppress(ToolkitError):  # CUPTI's times are then the best there are
            timer = self._gpu_timer(gpu, "event")
            factor = slowdown(traced, timer)
        if not factor:
            timer = self._gpu_timer(gpu, "auto")
        for case in traced:
            self.timers[case] = timer
            if factor:
                case.notices.append(
                    Notice(
                        "tracing_overhead",
                        f"Tracing slowed a short kernel of many blocks by {factor - 1:.0%}, so "
                        'events time the calls. For a split by kernel, pass toolkit="cupti".',
                    )
                )

    def sample(self, progress: Progress, before_round: Callable[[], None]) -> None:
        budget = self._settings.max_seconds * len(self._cases)
        least = max(_LEAST_SECONDS[timer.name] for timer in self.timers.values()) * len(self._cases)
        began, next_look = time.perf_counter(), min(least, budget)
        while True:
            before_round()
            opened = time.perf_counter()
            self.take_round(self._cases)
            # Several cases have one another to go by.
            if [timer.name for timer in self.timers.values()] == ["host"]:
                self._yardstick.append(_yardstick_for(time.perf_counter() - opened))
            spent = time.perf_counter() - began
            progress(min(100, int(100 * spent / budget)), 100)
            # It does not begin a round that would end well past the budget.
            is_over = spent + spent / self.rounds / 2 >= budget
            is_over |= max(len(case.rounds) for case in self._cases) >= MOST_SAMPLES
            if is_over or spent >= next_look:
                self.read(self._cases)
                if is_over or all(map(self._is_steady, self.readings.values())):
                    return
                next_look = 1.5 * spent

    def take_round(self, cases: Iterable[Case], turn_seconds: float = _TURN_SECONDS) -> None:
        self._shuffler.shuffle(order := list(cases))
        self.rounds += 1
        for case in order:
            timer, until = self.timers[case], time.perf_counter() + turn_seconds
            for _ in range(MOST_SAMPLES // 1000):
                case.host_ns.append(timer.sample(case))
                case.rounds.append(self.rounds - 1)
                if time.perf_counter() >= until:
                    break
        if self._monitor:
            self._monitor.look()

    def read(self, cases: Sequence[Case]) -> None:
        """Brings `readings` up to date. It must be given all that were sampled since the last."""
        for timer in dict.fromkeys(self.timers[case] for case in cases):
            own = [case for case in cases if self.timers[case] is timer]
            self.readings |= zip(own, timer.read(own), strict=True)

    def _is_steady(self, reading: Reading) -> bool:
        samples = reading.samples_ns[~np.isnan(reading.samples_ns)]
        if len(samples) < LEAST_SAMPLES:
            return False
        return (intervals.median(samples).reach or 0) <= self._settings.precision

    def results(self, cases: Iterable[Case]) -> list[Benchmark]:
        on_cpu = Conditions(uuid.uuid4().hex, self._settings.precision)
        on_cpu = on_gpu = on_cpu._replace(yardstick_ns=tuple(self._yardstick))
        if self._gpu and self._monitor and self._session:
            on_gpu = on_cpu._replace(
                cache=self._settings.cache,
                device=self._gpu.device,
                peak_flops=self._gpu.peak_flops,
                clock_mhz=self._monitor.clock_mhz,
                notices=(*self._session.notices(), *self._monitor.notices()),
            )
        return [
            make_benchmark(
                case,
                self.timers[case].name,
                self.readings[case],
                self._is_steady(self.readings[case]),
                on_cpu if self.timers[case].name == "host" else on_gpu,
            )
            for case in cases
        ]
