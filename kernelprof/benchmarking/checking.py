"""`check`: whether a rewrite is still right, and whether it is faster."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.calls import checked_settings
from kernelprof.benchmarking.case import Case
from kernelprof.benchmarking.check_result import Check, timed, wrong
from kernelprof.benchmarking.correctness.closeness import Tolerance
from kernelprof.benchmarking.correctness.examination import Examination
from kernelprof.benchmarking.correctness.problem import Refuted
from kernelprof.benchmarking.correctness.trials import Announce, Side, Trial, blaming
from kernelprof.benchmarking.sampling import LEAST_SAMPLES, Settings, measure, until_done
from kernelprof.capture.decorated import check_callable
from kernelprof.common.errors import UsageError

#: Host time of the candidate's that GPU time would hide, beyond the cost of a few launches.
_HIDDEN_NS, _HIDDEN_FACTOR = 200_000, 1.25
_MADE_UP_WEIGHT = 0.3


def check(
    candidate: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Callable[[], Any],
    *,
    rtol: float | None = None,
    atol: float | None = None,
    cache: str = "cold",
    max_seconds: float = 1,
) -> Check:
    """Whether `candidate` computes what `reference` does, and how long it takes against it.

    `inputs()` makes fresh arguments: a tuple or list of them, a dict of keywords, or a single one.
    What the two return and what they write in place is compared, also in every timed call. The
    tolerance comes from the dtype and the reference's sensitivity, unless `rtol` or `atol` is
    given. `cache` and `max_seconds`, for each side, are as in `bench`.
    """
    options = Tolerance(rtol, atol), checked_settings("auto", cache, max_seconds, 0.005, None)
    return examine((candidate, reference, inputs), *options, announce=lambda name: None)


def examine(
    functions: tuple[Callable[..., Any], Callable[..., Any], Callable[[], Any]],
    tolerance: Tolerance,
    settings: Settings,
    announce: Announce,
) -> Check:
    for name, function in zip(("candidate", "reference", "inputs"), functions, strict=True):
        if not callable(function):
            raise UsageError(f"{name} must be a function, not a {type(function).__name__}")
        check_callable(function)
    examination = Examination(functions, tolerance, announce)
    try:
        examination.before_timing()
        reference, candidate, clock = _Timing(examination).best_measure(settings)
        examination.try_fresh()
    except Refuted as refuted:
        return wrong(refuted.problems)
    finally:
        examination.restore()
    return timed(reference, candidate, clock, examination.warnings)


class _Timing:
    """Times both sides in turns, on inputs that change between rounds, and checks every result."""

    def __init__(self, examination: Examination) -> None:
        self._examination, self._trials = examination, list(examination.trials)
        self._trial, self._side = self._trials[0], examination.reference
        self._unverified: list[tuple[Side, Trial, Any]] = []
        self._random = np.random.default_rng()

    def best_measure(self, settings: Settings) -> tuple[Benchmark, Benchmark, str]:
        """Takes GPU time, unless that would leave out some of either side's work."""
        # Restoring and reading large arrays must not use up the time for samples.
        overhead = 2 * LEAST_SAMPLES * max(trial.overhead for trial in self._trials)
        settings = replace(settings, max_seconds=settings.max_seconds + overhead)
        reference, candidate = self._measure(settings, lambda case: case)
        if reference.timer == candidate.timer == "host":
            return reference, candidate, "host"
        elapsed = max(reference.host_ns, reference.median_ns)
        hides = candidate.host_ns > max(_HIDDEN_FACTOR * elapsed, elapsed + _HIDDEN_NS)
        if all(map(_is_gpu_work, (reference, candidate))) and not hides:
            return reference, candidate, "gpu"
        reference, candidate = self._measure(replace(settings, toolkit="host"), until_done)
        return reference, candidate, "elapsed"

    def _measure(self, settings: Settings, wrap: Callable[[Case], Case]) -> list[Benchmark]:
        sides = self._examination.reference, self._examination.candidate
        cases = [wrap(self._case(side)) for side in sides]
        with contextlib.ExitStack() as blame:
            try:
                results = measure(cases, settings, before_round=self._draw)
                self._verify()
            except (Exception, SystemExit):
                # A fault on the GPU shows only at the wait after the call.
                blame.enter_context(blaming(self._side))
                raise
        return results

    def _draw(self) -> None:
        weights = np.array([_MADE_UP_WEIGHT if it.is_made_up else 1 for it in self._trials])
        self._trial = self._trials[self._random.choice(len(weights), p=weights / weights.sum())]

    def _verify(self) -> None:
        while self._unverified:
            self._examination.verify_timed(*self._unverified.pop())

    def _case(self, side: Side) -> Case:
        def setup() -> None:
            self._verify()
            self._side = side
            side.begin(self._trial.arguments, self._trial.contents)

        def call() -> None:
            arguments = self._trial.arguments
            returned = side.function(*arguments.args, **arguments.kwargs)
            self._unverified.append((side, self._trial, returned))

        return Case(side.name, call, setup)


def _is_gpu_work(benchmark: Benchmark) -> bool:
    """Events see one stream only, and a call that just copies does its work on the host."""
    has_kernels = benchmark.timer == "cupti" and len(benchmark.recording.launches)
    only_on_gpu = benchmark.timer == "cupti" and benchmark.host_ns < _HIDDEN_NS
    on_one_stream = any(it.code == "tracing_overhead" for it in benchmark.recording.notices)
    return bool(has_kernels or only_on_gpu or on_one_stream)
