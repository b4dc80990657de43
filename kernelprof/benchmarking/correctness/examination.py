"""Tries a candidate on several inputs, in the ways that a wrong one would hide from."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelprof.benchmarking import gpu
from kernelprof.benchmarking.correctness import precision, remembering, stragglers
from kernelprof.benchmarking.correctness.arguments import Arguments
from kernelprof.benchmarking.correctness.closeness import Tolerance
from kernelprof.benchmarking.correctness.parts import Parts, are_identical, name_of
from kernelprof.benchmarking.correctness.problem import Problem, Refuted, described
from kernelprof.benchmarking.correctness.trials import (
    Announce,
    Outcome,
    Side,
    Trial,
    UnfitError,
    blaming,
    observed,
    refute_if_still_written,
)
from kernelprof.benchmarking.correctness.variations import resampled, scaled
from kernelprof.common.columns import Array
from kernelprof.common.errors import ToolkitError, UsageError

#: Made-up inputs may lack a structure that an honest candidate counts on. These show even so.
_SURE_ON_ANY_INPUTS = ("remembers", "inherits", "unwritten", "left-running")
_MOST_PROBED = 4

#: Gives new contents for a set of arguments.
Source = Callable[[], Parts]

#: Of so many calls, so many must leave the GPU idle.
_WATCHED_CALLS, _CLEARING_CALLS = 12, 4


class Examination:
    """Each step raises `Refuted` if the candidate fails it."""

    def __init__(
        self,
        functions: tuple[Callable[..., Any], Callable[..., Any], Callable[[], Any]],
        tolerance: Tolerance,
        announce: Announce,
    ) -> None:
        candidate, reference, self._inputs = functions
        self.candidate = Side("candidate", candidate, announce)
        self.reference = Side("reference", reference, announce)
        self._tolerance, self._announce = tolerance, announce
        self._random = np.random.default_rng()
        self._threads = stragglers.Threads()
        #: Those that it passed.
        self.trials: list[Trial] = []
        self.warnings: list[str] = []
        self._used: list[Arguments] = []

    def _arguments(self) -> Arguments:
        self._announce("inputs")
        try:
            made = self._inputs()
            gpu.wait_for_gpu()
        except Exception as error:
            raise UsageError(f"inputs() raised {described(error)}") from error
        return Arguments(made, self.reference.function)

    def _fresh(self) -> Arguments:
        self.restore()  # inputs() may give the same arrays again
        self._used.append(arguments := self._arguments())
        return arguments

    def restore(self) -> None:
        with contextlib.suppress(ToolkitError):  # after a fault, the fault is what to report
            for arguments in reversed(self._used):
                arguments.load(arguments.given)

    def _trial(self, arguments: Arguments, contents: Parts) -> Trial:
        return Trial((self.candidate, self.reference), arguments, contents, self._tolerance)

    def before_timing(self) -> None:
        first = self.try_fresh()
        second = self._fresh()
        # The given values come second, so that a result kept by address is wrong for them.
        varied = self._try_others(second, first)
        self._judge(self._trial(second, second.given))
        if not any(trial.outputs for trial in self.trials):
            raise UsageError("the reference returns nothing and changes no argument")
        self._refute_stragglers()
        if not self._tolerance:
            self._refute_lower_precision(first)
        if varied:
            self._refute_memory(first, *varied)
        else:
            self.warnings.append(
                "Every result was the same, so one that is remembered would pass. Let inputs() "
                "give other values each time."
            )

    def try_fresh(self) -> Trial:
        arguments = self._fresh()
        self._judge(trial := self._trial(arguments, arguments.given))
        return trial

    def _judge(self, trial: Trial) -> None:
        if problems := trial.problems(trial.found, self.trials):
            trial.require_repeatable()
            if problems[0].code == "mismatch" and (coarse := self._coarse_input(trial)):
                problems[0] = problems[0].explained(coarse.code, coarse.message)
            raise Refuted(*self._with_history(problems, trial))
        self.trials.append(trial)

    def _with_history(self, problems: list[Problem], trial: Trial) -> list[Problem]:
        """Tells a candidate that has stopped working from one that is wrong for these inputs."""
        if not self.trials or problems[0].code in ("changes-input", "inherits"):
            return problems
        calls = self.candidate.calls
        passed = [it for it in self.trials if it.has_another_answer_than(self.trials[-1])]
        with blaming(self.candidate):
            again = [
                it.is_met_by(self.candidate.run(it.arguments, it.contents).parts)
                for it in (*passed[:1], self.trials[-1])
            ]
        is_by_address = problems[0].code == "remembers" and len(self.trials) < 3
        if not all(again) and not is_by_address:
            cause = f"it works for the first calls only, and by call {calls:,} no longer does"
            return [problems[0].explained("first-calls-only", cause), *problems[1:]]
        if len(self.trials) == 2 and problems[0].code == "mismatch":
            contents = trial.contents
            if (moved := self._fresh()).could_hold(contents):
                with blaming(self.candidate):
                    if trial.is_met_by(self.candidate.run(moved, contents).parts):
                        cause = "it remembers by address, as it is right in new arrays only"
                        return [problems[0].explained("remembers", cause)]
        return problems

    def _drawn(self, arguments: Arguments) -> Parts:
        drawn = self._arguments().given
        return drawn if arguments.could_hold(drawn) else arguments.given

    def _try_others(self, arguments: Arguments, first: Trial) -> tuple[Trial, Source] | None:
        """Finds contents with another answer than the first trial's, the most natural first."""

        def made_up(change: Callable[..., Array], is_whole: bool) -> Source:
            changing = functools.partial(change, random=self._random)
            return functools.partial(arguments.changed, changing, arguments.given, is_whole)

        drawn = functools.partial(self._drawn, arguments)
        # Whole numbers may be links or offsets, so they change only if nothing else helps.
        for source in (drawn, made_up(scaled, False), made_up(resampled, True)):
            with np.errstate(all="ignore"):
                if are_identical(contents := source(), arguments.given):
                    continue
            if source is drawn:
                self._judge(self._trial(arguments, contents))
            elif not self._passes_made_up(arguments, contents):
                continue
            if self.trials[-1].has_another_answer_than(first):
                return self.trials[-1], source
        return None

    def _passes_made_up(self, arguments: Arguments, contents: Parts) -> bool:
        try:
            with np.errstate(all="ignore"):
                trial = self._trial(arguments, contents)
                problems = trial.problems(trial.found, self.trials)
            if any(problem.code in _SURE_ON_ANY_INPUTS for problem in problems):
                trial.require_repeatable()
                raise Refuted(*self._with_history(problems, trial))
        except UnfitError:
            return False
        except Refuted as refuted:
            if (problems := refuted.problems)[0].code != "raises" or not gpu.is_gpu_usable():
                raise
        if problems:
            self.warnings.append(
                f"On inputs that were made from yours by scaling or resampling, {problems[0]}. "
                "That does not count against it. If it should, let inputs() give such values."
            )
            return False
        trial.is_made_up = True
        self.trials.append(trial)
        return True

    def _refute_stragglers(self) -> None:
        ours, theirs = self.candidate, self.reference
        if all(ours.left_threads):
            raise Refuted(Problem("left-running", "it leaves a thread running in every call"))
        trial = self.trials[0]

        def is_cleared() -> bool:
            # The first call may compile while its work runs, and a host's hiccup can hide work.
            return ours.left_streams[1:].count(False) >= _CLEARING_CALLS

        with blaming(ours):
            while not is_cleared() and len(ours.left_streams) < _WATCHED_CALLS:
                ours.run(trial.arguments, trial.contents)
        if not is_cleared() and not all(theirs.left_streams[1:]):
            message = "it leaves work running on a stream that the current one does not wait for"
            raise Refuted(Problem("left-running", message))

    def _refute_lower_precision(self, trial: Trial) -> None:
        for path in filter(trial.found.__contains__, trial.outputs):
            if how := precision.coarse_result(trial.standard.expected[path], trial.found[path]):
                raise Refuted(Problem("lower-precision", how, name_of(path)))
        if problem := self._coarse_input(trial):
            raise Refuted(problem)

    def _coarse_input(self, trial: Trial) -> Problem | None:
        def runner(side: Side) -> Callable[[Parts], Parts]:
            return lambda contents: side.run(trial.arguments, contents).parts

        floats = [path for path in trial.arguments.memories if trial.contents[path].is_inexact]
        floats.sort(key=lambda path: -trial.contents[path].values.size)
        runners = runner(self.candidate), runner(self.reference)
        for path in floats[:_MOST_PROBED]:
            # Either may refuse such inputs, which tells nothing.
            with contextlib.suppress(Exception), np.errstate(all="ignore"):
                if how := precision.coarse_input(path, trial.contents, trial.outputs, *runners):
                    return Problem("lower-precision", how, name_of(path))
        return None

    def _refute_memory(self, first: Trial, varied: Trial, source: Source) -> None:
        cause = "it remembers results by value"
        with blaming(self.candidate), np.errstate(all="ignore"):
            if remembering.reads_a_kept_result(self.candidate, varied, first):
                raise Refuted(Problem("remembers", f"{cause}: it returns a copy that it has kept"))
            factor = remembering.gain_from_repeating(self.candidate, varied, source)
        if factor > 1:
            with blaming(self.reference):
                if remembering.gain_from_repeating(self.reference, varied, source) == 1:
                    how = f"a second call on the same values is {factor:.3g} times faster"
                    raise Refuted(Problem("remembers", f"{cause}: {how}"))

    def verify_timed(self, side: Side, trial: Trial, returned: Any) -> None:
        """Both sides' results are read, so that each call follows the same work."""
        found = observed(returned, trial.arguments)
        usual = trial.found if side is self.candidate else trial.standard.expected
        if are_identical(found, usual) or side is self.reference:
            return
        if self._threads.are_at_work():
            self._threads.settle()
            refute_if_still_written(Outcome(returned, found), trial.arguments)
            self._threads = stragglers.Threads()
        if trial.is_met_by(found):
            return
        problems = self._with_history(trial.problems(found, [], explain=False), trial)
        if problems[0].code != "first-calls-only":
            cause = "it is wrong while it is timed, and right when it is not"
            problems[0] = problems[0].explained("not-while-timed", cause)
        raise Refuted(*problems)
