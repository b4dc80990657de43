"""Checks that calls which have their inputs with them, as in `sweep` and `tune`, compute the same.

Each starts from the same inputs. A buffer may hold the right answer already, from another
implementation or an earlier run, so each is called again with wrong values in what it returned.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelprof.benchmarking.case import Case
from kernelprof.benchmarking.correctness.closeness import Standard, Tolerance
from kernelprof.benchmarking.correctness.parts import (
    Part,
    Parts,
    Path,
    leaves,
    mapped,
    on_host,
    part_of,
    parts_of,
)
from kernelprof.benchmarking.correctness.poison import Output, call_with_poison, outputs_of
from kernelprof.benchmarking.inputs import Inputs, restorer
from kernelprof.benchmarking.memory import Memory
from kernelprof.common.columns import Array
from kernelprof.common.errors import UsageError

Check = bool | Callable[[Any, Any], Any] | None


@dataclass
class _Result:
    value: Any
    parts: Parts
    outputs: dict[Path, Output]
    #: The outputs that the call was seen to leave as they were before it.
    untouched: set[Path]


def _result_of(case: Case, is_poisoned: bool) -> _Result:
    inputs = Inputs([case.call])
    try:
        returned = case.run()
        changed, outputs = inputs.changed(), outputs_of(returned) if is_poisoned else {}
        result = _Result(mapped(returned, lambda _, it: on_host(it)), {}, outputs, set())
        result.parts = parts_of(returned)
        for path, output in outputs.items():
            known = [it for it in inputs.used[0] if it.memory and it.memory.overlaps(output.memory)]
            if known and not any(kept in changed for kept in known):
                result.untouched.add(path)
        if outputs:
            call_with_poison(case.run, outputs, restorer(changed))
    finally:
        restorer(inputs.changed())()
    return result


class Agreement:
    """Holds calls to the result of a first one, which may be a peer of theirs or a mere answer."""

    def __init__(self, first: Case, check: Check, tolerance: Tolerance, is_peer: bool) -> None:
        self._case, self._check = first, check
        self._first = _result_of(first, is_peer)
        self._returned = [output.memory for output in self._first.outputs.values()]
        inputs = [part_of(memory.array) for memory in self._inputs(Inputs([first.call]))]
        self._standard = Standard(self._first.parts, tolerance, inputs, self._rerun, False)

    def _inputs(self, inputs: Inputs) -> list[Memory]:
        return [kept.memory for kept in inputs.used[0] if kept.memory and kept.is_whole]

    def _rerun(self, change: Callable[[Part], Array]) -> Parts:
        inputs = Inputs([self._case.call])
        try:
            self._case.prepare()
            for memory in self._inputs(inputs):
                if (part := part_of(memory.array)).is_inexact:
                    memory.assign(change(part))
            return parts_of(self._case.call())
        finally:
            restorer(inputs.changed())()

    def difference(self, case: Case) -> str | None:
        """Says how a call's result differs, or returns None."""
        other = _result_of(case, is_poisoned=True)
        how, owed = self._judged(other, {}), self._owed(other)
        count = sum(map(np.count_nonzero, owed.values()))
        if not how and count and self._judged(other, owed):
            how = f"it leaves {count:,} of the values in its result unwritten"
        self._returned += [it.memory for it in other.outputs.values() if it.unwritten is not None]
        return how

    def _owed(self, other: _Result) -> dict[Path, Array]:
        """Marks the values that a result owes to what was there before."""
        owed = {}
        for path, ours in other.outputs.items():
            expected, theirs = self._first.parts.get(path), self._first.outputs.get(path)
            if ours.unwritten is None or not expected or expected.values.shape != ours.memory.shape:
                continue
            # In a buffer of its own, which it is seen to write to, it may work in place.
            if path in other.untouched or any(map(ours.memory.overlaps, self._returned)):
                owed[path] = ours.unwritten & (expected.values != 0)  # it may count on zeros
                if theirs and theirs.unwritten is not None:
                    owed[path] &= ~theirs.unwritten
        return owed

    def _judged(self, other: _Result, owed: dict[Path, Array]) -> str | None:
        def revealed(path: Path, values: Any) -> Any:
            return (
                np.where(owed[path], other.outputs[path].poison, values) if path in owed else values
            )

        if callable(self._check):
            verdict = self._check(self._first.value, mapped(other.value, revealed))
            # An assertion gives None.
            return None if verdict is None or np.all(verdict) else "the check returned false"
        if any(it is None for side in (self._first, other) for it in leaves(side.value).values()):
            raise UsageError("what the calls return is compared, but one returns None")
        if any(map(is_all_nan, self._first.parts.values())):
            return "the result to compare with is all NaN"
        found = {p: it._replace(values=revealed(p, it.values)) for p, it in other.parts.items()}
        return next((str(problem) for _, problem in self._standard.problems(found)), None)


def is_all_nan(part: Part) -> bool:
    return part.is_inexact and bool(part.values.size and np.isnan(part.values).all())
