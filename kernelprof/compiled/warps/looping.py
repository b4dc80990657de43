"""Gets through a loop in a few rounds, however often it would repeat."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.compiled.warps.arithmetic import MASK, signed
from kernelprof.compiled.warps.threads import Threads, Value

#: So many rounds show whether values move evenly. Loops that do not get so many at most.
_TELLING_ROUNDS, _MOST_ROUNDS = 4, 34
#: Over all the times that it is entered.
_MOST_ROUNDS_IN_ALL = 300
#: Threads that finish within so many rounds are let run.
_LEAST_SKIP = 2

#: A comparison's instruction, and the difference of its operands.
Comparison = tuple[int, Array]


class Round(NamedTuple):
    """How things stood when a round ended."""

    values: dict[str, Value]
    #: The lengths of the logs of comparisons and of accesses.
    compared: int
    accessed: int


def _even_step(words: list[Array], here: Array) -> Array | None:
    first, second = signed(words[1] - words[0]), signed(words[2] - words[1])
    return None if ((first != second) & here).any() else second


@dataclass
class Loop:
    rounds: list[Round] = field(default_factory=list)
    rounds_in_all: int = 0
    #: Once its rounds are given up on: all that can hold at its head.
    summary: Threads | None = None

    def is_too_long(self) -> bool:
        return len(self.rounds) > _MOST_ROUNDS or self.rounds_in_all > _MOST_ROUNDS_IN_ALL

    def safe_rounds(self, log: list[Comparison], here: Array) -> int:
        """How many rounds can be skipped before any comparison in them could change its result."""
        if len(self.rounds) < _TELLING_ROUNDS:
            return 0
        marks = [it.compared for it in self.rounds[-_TELLING_ROUNDS:]]
        rounds = [log[start:end] for start, end in pairwise(marks)]
        if len({tuple(index for index, _ in it) for it in rounds}) > 1:
            return 0
        bounds = []
        for same in zip(*rounds, strict=True):
            if (step := _even_step([difference for _, difference in same], here)) is None:
                return 0
            left, step, _ = np.broadcast_arrays(same[-1][1], step, here)
            if (closing := here & (left * step < 0)).any():
                bounds.append(int(((abs(left[closing]) - 1) // abs(step[closing])).min()))
        skipped = min(bounds, default=0)
        return skipped if skipped >= _LEAST_SKIP else 0

    def skip(self, threads: Threads, count: int) -> None:
        """Moves on the values that move evenly, and forgets the others that change."""
        here = threads.weight > 0
        for name, value in threads.values.items():
            past = [it.values.get(name, Value()) for it in self.rounds[-3:]]
            words = [it.word for it in past if it.word is not None]
            if value.word is None or past[0] is value:
                continue
            step = _even_step(words, here) if len(words) == len(past) else None
            moved = None if step is None else value.word + count * step & MASK
            threads.values[name] = value._replace(word=moved)

    def widen(self, threads: Threads) -> bool:
        """Forgets what changes from round to round. Returns whether another round can show more."""
        before = self.summary
        last = before.values if before else self.rounds[-2].values if self.rounds[1:] else {}
        weight = threads.weight
        if last:
            threads.join(Threads(weight, last), because=0)
        threads.weight, self.summary = weight, Threads(weight, dict(threads.values))
        return not before or _known(threads) != _known(before)


def _known(threads: Threads) -> set[str]:
    return {name for name, value in threads.values.items() if value.word is not None}
