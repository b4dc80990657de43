"""Calls a candidate and its reference on the same contents, and names how they differ."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelprof.benchmarking import gpu
from kernelprof.benchmarking.correctness import stragglers
from kernelprof.benchmarking.correctness.agreement import is_all_nan
from kernelprof.benchmarking.correctness.arguments import Arguments
from kernelprof.benchmarking.correctness.closeness import Standard, Tolerance
from kernelprof.benchmarking.correctness.parts import (
    RESULT,
    Part,
    Parts,
    Path,
    are_identical,
    identical,
    leaves,
    name_of,
    parts_of,
)
from kernelprof.benchmarking.correctness.poison import call_with_poison, outputs_of
from kernelprof.benchmarking.correctness.precision import coarse_result
from kernelprof.benchmarking.correctness.problem import Problem, Refuted, described
from kernelprof.benchmarking.correctness.variations import scaled
from kernelprof.benchmarking.memory import Memory, memory_of
from kernelprof.common.columns import Array
from kernelprof.common.errors import UsageError

#: Is told "candidate", "reference" or "inputs" before each runs.
Announce = Callable[[str], None]
_MOST_PROBLEMS = 3


@dataclass(frozen=True)
class Outcome:
    """What a call returned, and a copy of that and of its arguments as it left them."""

    returned: Any
    parts: Parts
    #: Until the GPU had finished too, and then until the copy was made.
    seconds: float = 0
    copying_seconds: float = 0

    @property
    def memories(self) -> dict[Path, Memory]:
        return {path: it for path, leaf in leaves(self.returned).items() if (it := memory_of(leaf))}


@dataclass(eq=False)
class Side:
    name: str
    function: Callable[..., Any]
    announce: Announce
    calls: int = 0
    #: For each call that was watched, whether it left work on another stream, and on a thread.
    left_streams: list[bool] = field(default_factory=list)
    left_threads: list[bool] = field(default_factory=list)

    def begin(self, arguments: Arguments, contents: Parts) -> None:
        arguments.load(contents)
        self.calls += 1
        self.announce(self.name)

    def run(self, arguments: Arguments, contents: Parts) -> Outcome:
        self.begin(arguments, contents)
        stream, began = gpu.current_stream(), time.perf_counter()
        returned = self.function(*arguments.args, **arguments.kwargs)
        self.left_streams.append(stragglers.outlasts(stream))
        ended = time.perf_counter()
        parts = observed(returned, arguments)
        return Outcome(returned, parts, ended - began, time.perf_counter() - ended)


def observed(returned: Any, arguments: Arguments) -> Parts:
    return parts_of(returned) | arguments.read()


@contextlib.contextmanager
def blaming(side: Side) -> Iterator[None]:
    """An error is the candidate's problem, but in the reference it leaves nothing to judge by."""
    try:
        yield
    except (Refuted, UnfitError):
        raise
    except (Exception, SystemExit) as error:
        if side.name == "reference":
            raise UnfitError(f"the reference raised {described(error)}") from error
        where = f" in call {side.calls:,}" * (side.calls > 1)
        raise Refuted(Problem("raises", f"it raised {described(error)}{where}")) from error


class UnfitError(UsageError):
    """The reference gives nothing to judge by, on these inputs."""


class Trial:
    """The candidate goes first, so that no memory holds the answer yet."""

    def __init__(
        self,
        sides: tuple[Side, Side],
        arguments: Arguments,
        contents: Parts,
        tolerance: Tolerance,
    ) -> None:
        self._candidate, self._reference = sides
        self.arguments, self.is_made_up = arguments, False
        arguments.load(contents)
        self.contents = arguments.read()  # arguments may overlap
        threads = stragglers.Threads()
        try:
            with blaming(self._candidate):
                found = self._candidate.run(arguments, self.contents)
                self._candidate.left_threads.append(threads.settle())
                refute_if_still_written(found, arguments)
        except Refuted as refuted:
            if refuted.problems[0].code == "raises" and gpu.is_gpu_usable():
                with blaming(self._reference):  # the inputs may be at fault
                    self._reference.run(arguments, self.contents)
            raise
        with blaming(self._reference):
            expected = self._reference.run(arguments, self.contents)
        self.found, self.overhead = found.parts, found.copying_seconds
        own = arguments.memories.values()
        returned = expected.memories
        self._returns_arguments = all(
            returned.get(path) in own or leaf is None
            for path, leaf in leaves(expected.returned).items()
        )
        self._returns_nothing = expected.returned is None
        self._shared = {
            path
            for path, memory in found.memories.items()
            if any(map(memory.overlaps, returned.values())) and not any(map(memory.overlaps, own))
        }
        self._expected = expected.parts
        #: The paths of what the reference computes, whether it returns that or writes it in place.
        self.outputs = [
            path
            for path, part in expected.parts.items()
            if path not in self.contents or self._is_written(path, part)
            if not (self._returns_nothing and path == RESULT)
        ]
        if any(is_all_nan(expected.parts[path]) for path in self.outputs):
            raise UnfitError("the reference's result is all NaN, which tells nothing")
        inputs = list(self.contents.values())
        self.standard = Standard(expected.parts, tolerance, inputs, self._rerun, is_strict=True)

    def _is_written(self, path: Path, expected: Part) -> bool:
        """Whether the reference writes to an argument, which may have held the answer already."""
        before = self.contents[path]
        if not expected.is_identical(before):
            return True
        is_changed = path in self.found and not self.found[path].is_identical(before)
        if is_changed and before.is_inexact and path in self.arguments.writable:
            other = before._replace(values=scaled(before, np.random.default_rng(0)))
            with contextlib.suppress(Exception):  # it refuses such values, so it reads them
                after = self._reference.run(self.arguments, self.contents | {path: other})
                return after.parts[path].is_identical(before) and not other.is_identical(before)
        return False

    def _rerun(self, change: Callable[[Part], Array]) -> Parts:
        contents = self.arguments.changed(change, self.contents, is_whole=False)
        return self._reference.run(self.arguments, contents).parts

    def has_another_answer_than(self, other: "Trial") -> bool:
        ours, theirs = self._expected, other._expected
        return any(
            path not in theirs
            or ours[path].values.shape != theirs[path].values.shape
            or self.standard.wrong(path, theirs[path]).any()
            for path in self.outputs
        )

    def _comparable(self, found: Parts) -> Parts:
        """A kernel that writes in place need not return its output, and may return a handle."""
        result = [part.values for path, part in found.items() if path[:1] == RESULT]
        has_numbers = any(values.dtype != object and values.size for values in result)
        if self._returns_nothing or (self._returns_arguments and self.outputs and not has_numbers):
            written = {path: part for path, part in found.items() if path[:1] != RESULT}
            if self._returns_nothing or any(path in written for path in self.outputs):
                return {p: it for p, it in self._expected.items() if p[:1] == RESULT} | written
        return found

    def is_met_by(self, found: Parts) -> bool:
        return not self.problems(found, [], limit=1, explain=False)

    def problems(
        self,
        found: Parts,
        earlier: list["Trial"],
        limit: int = _MOST_PROBLEMS,
        explain: bool = True,
    ) -> list[Problem]:
        found, problems = self._comparable(found), []
        for path, before in self.contents.items():
            is_input = path not in self.outputs and path in self._expected
            if is_input and not (path in found and found[path].is_identical(before)):
                name = name_of(path)
                message = f"it changes {name}, which the reference leaves alone"
                problems.append(Problem("changes-input", message, name))
                found = found | {path: before}
        for path, problem in self.standard.problems(found):
            if len(problems) >= limit:
                break
            if explain and problem.code == "mismatch":
                problem = self._explained(problem, path, found[path], earlier)
            problems.append(problem)
        return problems[:limit]

    def _explained(
        self, problem: Problem, path: Path, found: Part, earlier: list["Trial"]
    ) -> Problem:
        wrong, expected = self.standard.wrong(path, found), self._expected[path]

        def is_left_from(old: Part | None) -> bool:
            if not old or old.values.shape != wrong.shape:
                return False
            return bool(identical(found.values, old.values)[wrong].all())

        before = self.contents.get(path)
        if before and is_left_from(before) and (found.is_inexact or wrong.sum() > 1):
            how_much = "nothing" if found.is_identical(before) else "only part"
            return problem.explained("unwritten", f"it writes {how_much} of {name_of(path)}")
        if path in self._shared and self._is_unwritten(path, wrong):
            return problem.explained("inherits", "it returns the reference's buffer unwritten")
        for old in reversed(earlier):
            if path in old.found and found.is_identical(old.found[path]):
                key = "address" if old.arguments is self.arguments else "shape"
                cause = f"it returns an earlier result, as if it remembered results by {key}"
                return problem.explained("remembers", cause)
        if path[:1] == RESULT and self._is_unwritten(path, wrong):
            return problem.explained("unwritten", "it leaves values of its result unwritten")
        if found.is_inexact and not np.isfinite(found.values[wrong]).any():
            return problem.explained("nan", "it gives NaN or infinity")
        if coarser := coarse_result(expected, found):
            return problem.explained("lower-precision", coarser)
        if found.is_inexact and not found.values[wrong].any():
            return problem.explained("unwritten", "it leaves zeros, as if unwritten")
        return problem

    def _is_unwritten(self, path: Path, wrong: Array) -> bool:
        """Whether wrong values come back, once they are put where the candidate's result was."""

        def call() -> Any:
            return self._candidate.run(self.arguments, self.contents).returned

        with contextlib.suppress(Exception, SystemExit):  # the problem stands, if unexplained
            output = outputs_of(call())[path]
            call_with_poison(call, {path: output}, lambda: None)
            poison, unwritten = output.poison, output.unwritten
            del output
            if unwritten is None:
                unwritten = parts_of(call())[path].values == poison
            return bool(unwritten[wrong].mean() > 0.5)
        return False

    def require_repeatable(self) -> None:
        with blaming(self._reference):
            again = self._reference.run(self.arguments, self.contents).parts
        for problem in self.problems(again, [], explain=False):
            raise UnfitError(
                f"the reference gives another result each time for the same inputs: {problem}"
            )


def refute_if_still_written(outcome: Outcome, arguments: Arguments) -> None:
    """Call it once other threads have had time to finish."""
    if not are_identical(outcome.parts, observed(outcome.returned, arguments)):
        message = "it leaves work running on another thread: values changed after it returned"
        raise Refuted(Problem("left-running", message))
