"""Decides which contenders stay in a race, from their times in the rounds so far."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

from kernelprof.analysis.intervals import CONFIDENCE
from kernelprof.benchmarking.verdicts import INTERLEAVED_ALLOWANCE, SAME
from kernelprof.common.columns import Array

#: No search goes on for a gain below this.
INDIFFERENCE = 0.02
#: Before so many rounds, a contender's own spread is too uncertain to go by alone.
_FEW_ROUNDS = 12
_LEAST_FRESH, _FRESH_SHARE = 4, 0.2
#: The winner is confirmed against the runner-up, unless that is this far behind.
_FAR_BEHIND = math.log(1.5)


def _middle(values: Array) -> tuple[Array, Array, int]:
    """The mean of each row's middle half, with its standard error and freedom, by Yuen's method."""
    rounds = values.shape[1]
    cut, ordered = rounds // 4, np.sort(values, axis=1)
    kept = rounds - 2 * cut
    clipped = np.clip(ordered, ordered[:, [cut]], ordered[:, [-1 - cut]])
    error = np.sqrt(clipped.var(axis=1) * rounds / (kept * max(kept - 1, 1)))
    return ordered[:, cut : rounds - cut].mean(axis=1), error, kept - 1


def _against_leader(turns: Array, leader: int | None = None) -> tuple[int, Array, Array]:
    """Finds the leader, and bounds the logarithm of each contender's time over the leader's."""
    rounds, level = turns.shape[1], (1 + CONFIDENCE) / 2
    if leader is None:
        leader = int(_middle(turns - turns.mean(axis=0))[0].argmin())
    behind, error, freedom = _middle(turns - turns[leader])
    if rounds < 2:
        reach = np.full(len(turns), np.inf)
    elif rounds < _FEW_ROUNDS:
        usual = np.sqrt(turns.var(axis=1, ddof=1).mean() * 2 / rounds)
        few = (len(turns) * (rounds - 1)) or 1
        reach = np.maximum(ndtri(level) * error, min(stdtrit(few, level), 10) * usual)
    else:
        reach = stdtrit(freedom, level) * error
    return leader, behind - reach, behind + reach


class Race:
    """Contenders are numbers. All that are `alive` take a turn in every round.

    Once the leader is clear, or the rest are as good as it, fresh rounds confirm that.
    """

    def __init__(self, contenders: list[int]) -> None:
        self.alive, self.best = list(contenders), contenders[0]
        #: Those that have not been shown to be slower than the best.
        self.ties = self.alive[1:]
        self.next_look, self.is_confirmed = 2, False
        self._fresh_from: int | None = None

    @property
    def is_confirming(self) -> bool:
        return self._fresh_from is not None

    def withdraw(self, contender: int) -> None:
        self.alive.remove(contender)
        self.ties = [it for it in self.ties if it != contender]
        if contender == self.best and self.alive:
            self.best = self.ties.pop(0) if self.ties else self.alive[0]

    def look(self, turns: Array, must_end: bool = False) -> None:
        """`turns` has the logarithms of the times, with a row for each that is alive."""
        rounds = turns.shape[1]
        leader, low, high = _against_leader(turns)
        if self._fresh_from is not None and rounds >= self.next_look:
            fresh = turns[:, self._fresh_from :]
            # The leader owes some of its lead to luck, which fresh rounds do not share.
            if _against_leader(fresh, leader)[2].min() < -INTERLEAVED_ALLOWANCE:
                leader, low, high = _against_leader(fresh)
            self.is_confirmed = True
        is_close = low <= INTERLEAVED_ALLOWANCE
        self.best = self.alive[leader]
        order = np.argsort(_middle(turns - turns[leader])[0], kind="stable").tolist()
        others = [row for row in order if row != leader]
        self.ties = [self.alive[row] for row in others if is_close[row]]
        if self.is_confirming:
            return
        runner_up = [self.alive[row] for row in others[:1] if low[row] < _FAR_BEHIND]
        self.alive = [self.best, *(self.ties or runner_up)]
        are_settled = (low >= -INDIFFERENCE) & (high <= SAME) & (rounds >= _FEW_ROUNDS)
        if must_end or not self.ties or are_settled[others][is_close[others]].all():
            self._fresh_from = rounds
            self.next_look = rounds + max(_LEAST_FRESH, int(_FRESH_SHARE * rounds))
        else:
            self.next_look = rounds + 1 + rounds // 6
