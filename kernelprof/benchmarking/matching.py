"""Compares CPU runs that were taken apart, by those of their rounds that met the same machine.

A core's speed jumps, often within milliseconds, as its clock moves and as another hardware thread
comes and goes. Each kernel suffers from that in its own measure, so no factor corrects for it.
"""

import math

import numpy as np

from kernelprof.analysis.intervals import BATCHES, Estimate, reach_of, round_medians
from kernelprof.common.columns import Array
from kernelprof.model.samples import Samples

#: The share of the pairs that are kept, the most alike first.
_KEPT = 0.4
_STRETCHES = 6


def can_be_matched(before: Samples, after: Samples) -> bool:
    return before.processor == after.processor and all(
        len(_bracketed(side)) >= BATCHES for side in (before, after)
    )


def _bracketed(side: Samples) -> Array:
    rounds = np.unique(side.rounds)
    return np.asarray(rounds[(rounds > 0) & (rounds < len(side.yardstick_ns))])


def _turns(side: Samples) -> tuple[Array, Array]:
    """Gives the logarithm of each round's time, and of the yardstick's before and after it."""
    rounds, yardstick = _bracketed(side), np.log(side.yardstick_ns)
    times = round_medians(np.log(np.maximum(side.times_ns, 1e-3)), np.array(side.rounds), rounds)
    return times, np.hstack([yardstick[rounds - 1], yardstick[rounds]])


def matched_ratio(before: Samples, after: Samples) -> Estimate:
    from scipy.spatial import KDTree  # it takes as long to import as a benchmark to run

    (old, old_states), (new, new_states) = _turns(before), _turns(after)
    nearest = KDTree(old_states).query(new_states)[1], KDTree(new_states).query(old_states)[1]
    olds, news = np.r_[np.arange(len(old)), nearest[0]], np.r_[nearest[1], np.arange(len(new))]
    apart = new_states[news] - old_states[olds]
    # A round in which the state changed was in neither.
    changed = sum(
        np.abs(it[:, :2] - it[:, 2:]).max(1) for it in (old_states[olds], new_states[news])
    )
    order = np.argsort(np.abs(apart).max(1) + changed / 4, kind="stable")
    kept = order[: max(BATCHES, int(_KEPT * len(order)))]
    ratios = new[news[kept]] - old[olds[kept]]
    drift = 0.0
    for rounds in (olds, news):
        stretches = np.array_split(ratios[np.argsort(rounds[kept], kind="stable")], _STRETCHES)
        drift += float(np.var([np.median(stretch) for stretch in stretches], ddof=1))
    # The kernel may suffer as much as the yardstick from what no pair could match.
    unmatched = float(np.abs(np.median(apart[kept], axis=0)).max())
    # What the yardstick misses, such as other programs' use of memory, moves the ratio from one
    # stretch to the next. That does not average out, as another run may sit where any stretch did.
    return Estimate(math.exp(np.median(ratios)), reach_of(drift, _STRETCHES - 1) + unmatched)
