"""`tune`: the fastest correct parameters, found by racing."""

import contextlib
import functools
import math
import random
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.benchmarking import gpu
from kernelprof.benchmarking.calls import checked_settings, make_case
from kernelprof.benchmarking.correctness.agreement import Agreement
from kernelprof.benchmarking.correctness.closeness import Tolerance
from kernelprof.benchmarking.correctness.problem import described
from kernelprof.benchmarking.grid import grid
from kernelprof.benchmarking.inputs import Inputs, restorer
from kernelprof.benchmarking.launchable import CannotLaunchError, inspecting_launches
from kernelprof.benchmarking.racing import Race
from kernelprof.benchmarking.ranking import Entry, tuning_of
from kernelprof.benchmarking.restoring import restore_if_needed
from kernelprof.benchmarking.sampling import Run, Settings, until_done
from kernelprof.benchmarking.tune_result import Tuning
from kernelprof.common.errors import ToolkitError, UsageError
from kernelprof.common.progress import Progress
from kernelprof.common.text import spelled
from kernelprof.model.notice import Notice
from kernelprof.report.terminal.progress import ProgressLine

#: The shares of `max_seconds` after which no candidate is made, and the race is ended.
_MAKING_SHARE, _RACING_SHARE = 0.7, 0.92
#: With no `max_seconds`, the race ends after both of these, if it is still open.
_USUAL_SECONDS, _USUAL_ROUNDS = 10, 12
#: One call tells that a candidate is hopeless if it is this many times the best, and this long.
_HOPELESS_FACTOR, _HOPELESS_SECONDS = 10, 0.1
#: Only so many candidates race that there is time for these rounds.
_LEAST_ROUNDS = 6
_TURN_SECONDS = 0.0003
#: `Run` warms each candidate up for a tenth of this.
_BRIEF_SECONDS = 0.003


def tune(
    make_call: Callable[..., Callable[[], Any]],
    params: Mapping[str, Iterable[Any]],
    *,
    reference: Callable[[], Any] | None = None,
    max_seconds: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    setup: Callable[..., Any] | None = None,
    cache: str = "cold",
    toolkit: str = "auto",
    stream: int | None = None,
) -> Tuning:
    """Find the combination of `params` for which the call is fastest, among those that are right.

    `make_call` is given the parameters as keywords, and returns the call to time, as in `sweep`.
    That must return what `reference()` does, if there is one. A candidate that fails is rejected
    with its reason. `max_seconds` is for the whole search, compiling included, and Ctrl-C ends it
    with the best so far. The other arguments are those of `sweep`.
    """
    settings = checked_settings(
        toolkit, cache, 1 if max_seconds is None else max_seconds, 0.01, stream
    )
    for name, function in (("make_call", make_call), ("reference", reference or abs)):
        if not callable(function):
            raise UsageError(f"{name} must be a function, not a {type(function).__name__}")
    entries, tolerance = [Entry(point) for point in grid(params)], Tolerance(rtol, atol)
    search = _Search(entries, settings, max_seconds or math.inf, time.perf_counter())
    if reference:
        search.agreement = Agreement(make_case(reference), True, tolerance, is_peer=False)
    with ProgressLine("tuning") as progress, contextlib.ExitStack() as resources:
        try:
            search.admit_all(make_call, setup, progress)
            search.race(resources, progress)
        except KeyboardInterrupt:
            search.cut_short("It was interrupted")
        except ToolkitError:
            if gpu.is_gpu_usable():
                raise
            search.cut_short("A kernel's fault left the GPU unusable in this process")
        return search.result()


@dataclass
class _Search:
    entries: list[Entry]
    settings: Settings
    seconds: float
    began: float
    agreement: Agreement | None = None
    notices: list[Notice] = field(default_factory=list)
    inputs: Inputs = field(default_factory=lambda: Inputs([]))
    run: Run | None = None
    standing: Race | None = None

    def _spent(self) -> float:
        return time.perf_counter() - self.began

    def cut_short(self, why: str) -> None:
        self.notices.append(Notice("imprecise", f"{why}, so this is the best so far."))

    def admit_all(self, make_call: Callable[..., Any], setup: Any, progress: Progress) -> None:
        order = self.entries.copy()
        if self.seconds < math.inf:  # if time runs out, the grid's far end has had its chance
            random.Random(0).shuffle(order)
        for number, entry in enumerate(order):
            progress(number, len(order))
            has_one = any(it.seconds for it in order[:number])
            if self._spent() > (_MAKING_SHARE if has_one else 1) * self.seconds and number:
                self.cut_short(f"The time was up with {len(order) - number:,} candidates untried")
                return
            entry.reason = self._admit(entry, make_call, setup)
            if entry.reason:
                gpu.wait_for_gpu()  # it raises if the GPU is lost

    def _admit(self, entry: Entry, make_call: Callable[..., Any], setup: Any) -> str | None:
        """Makes a candidate, tries it and times one call. Returns the reason if it is rejected."""
        try:
            call = make_call(**entry.params)
        except Exception as error:
            return f"making it raised {described(error)}"
        if not callable(call):
            raise UsageError(f"make_call must return the call to time, not {type(call).__name__}")
        own_setup = setup and functools.partial(setup, **entry.params)
        case = make_case(call, name=spelled(entry.params) or "call", setup=own_setup)
        kept = [] if setup else self.inputs.add(case.call)
        try:
            with inspecting_launches(call):
                case.run()
            gpu.wait_for_gpu()
            (restore := restorer(changed := [it for it in kept if it.has_changed()]))()
            if self.agreement and (how := self.agreement.difference(case)):
                return f"it is wrong: {how}"
            case.prepare()
            began = time.perf_counter()
            case.call()
            gpu.wait_for_gpu()
            seconds = time.perf_counter() - began
            restore()
        except CannotLaunchError as error:
            return f"it cannot launch: {error}"
        except UsageError:
            raise
        except Exception as error:
            with contextlib.suppress(ToolkitError):
                restorer(it for it in kept if it.has_changed())()
            return f"it raised {described(error)}"
        entry.changed, entry.case, entry.seconds = changed, case, seconds
        return None

    def _contenders(self) -> list[int]:
        """Leaves out the hopeless, and those that there is no time for."""
        timed = sorted((it.seconds, index) for index, it in enumerate(self.entries) if it.seconds)
        hopeless = max(_HOPELESS_FACTOR * timed[0][0], _HOPELESS_SECONDS) if timed else 0
        hopeful = [both for both in timed if both[0] <= hopeless]
        costs = _LEAST_ROUNDS * np.cumsum([max(seconds, _TURN_SECONDS) for seconds, _ in hopeful])
        if (fitting := int((costs <= self.seconds - self._spent()).sum())) < len(hopeful):
            self.cut_short(f"There was time to race {fitting:,} of {len(hopeful):,} candidates")
        return [index for _, index in hopeful[:fitting]]

    def _start(self, contenders: list[int], resources: contextlib.ExitStack) -> Run:
        entries = [self.entries[index] for index in contenders]
        for entry in entries:
            entry.racing = replace(entry.case, call=_guarded(entry))
        brief = replace(self.settings, max_seconds=_BRIEF_SECONDS)
        run = Run([entry.racing for entry in entries], brief, resources)
        if len({timer.name == "host" for timer in run.timers.values()}) > 1:
            # GPU time cannot be set against host time.
            resources.close()
            for entry in entries:
                entry.racing = until_done(entry.racing)
            run = Run(
                [entry.racing for entry in entries], replace(brief, toolkit="host"), resources
            )
        # One trial decides for all, which must be timed alike.
        if first := next((entry for entry in entries if entry.changed), None):
            seconds = min(1, self.seconds - self._spent())
            restore_if_needed(first.racing, first.changed, run.timers[first.racing], seconds)
            for entry in entries if first.racing.setup else ():
                entry.racing.setup = restorer(entry.changed)
        return run

    def race(self, resources: contextlib.ExitStack, progress: Progress) -> None:
        if not (contenders := self._contenders()):
            return
        run = self.run = self._start(contenders, resources)
        race, opened, took = Race(contenders), self._spent(), 0.0
        while race.alive and not race.is_confirmed:
            began, cases = self._spent(), [self.entries[index].racing for index in race.alive]
            run.take_round(cases, _TURN_SECONDS)
            took = (spent := self._spent()) - began
            progress(len(contenders) - len(race.ties) - 1, len(contenders))
            is_up = spent + took > self.seconds
            must_end = spent + 5 * took > _RACING_SHARE * self.seconds or (
                self.seconds == math.inf
                and spent - opened > _USUAL_SECONDS
                and run.rounds >= _USUAL_ROUNDS
            )
            failed = [index for index in race.alive if self.entries[index].reason]
            if is_up or failed or run.rounds >= race.next_look or must_end > race.is_confirming:
                run.read(cases)
                self._look(race, run, must_end)
            if is_up and not race.is_confirmed:
                self.cut_short("The time was up before fresh samples confirmed the winner")
                break
        self._check_again(race)

    def _look(self, race: Race, run: Run, must_end: bool) -> None:
        turns = []
        for index in race.alive.copy():
            entry = self.entries[index]
            times, rounds = run.readings[entry.racing].samples_ns, np.array(entry.racing.rounds)
            if not entry.reason and np.isnan(times).all():
                entry.reason = "none of its calls could be timed"
            if entry.reason:
                race.withdraw(index)
                continue
            times = np.log(np.maximum(np.nan_to_num(times, nan=np.nanmedian(times)), 1))
            turns.append(intervals.round_medians(times, rounds, np.arange(run.rounds)))
        if turns:
            race.look(np.array(turns), must_end)
        self.standing = race

    def _check_again(self, race: Race) -> None:
        """A race in a kernel, or state that it keeps, may show only after many calls."""
        while self.agreement and race.alive:
            entry = self.entries[race.best]
            restorer(entry.changed)()
            try:
                if not (how := self.agreement.difference(entry.case)):
                    return
            except Exception as error:
                how = f"it raised {described(error)}"
            entry.reason = f"it is wrong after many calls: {how}"
            race.withdraw(race.best)

    def result(self) -> Tuning:
        with contextlib.suppress(ToolkitError):
            restorer(self.inputs.changed())()
        if not self.agreement:
            message = "No result was checked. To reject wrong candidates, pass reference=."
            self.notices.append(Notice("unchecked", message))
        return tuning_of(self.entries, self.run, self.standing, self.notices)


def _guarded(entry: Entry) -> Callable[[], None]:
    call = entry.case.call

    def guarded() -> None:
        try:
            call()
        except Exception as error:
            entry.reason = f"while it was timed, it raised {described(error)}"

    return guarded
