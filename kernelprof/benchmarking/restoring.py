"""Restores a call's inputs for every sample, if what it leaves in them changes its time.

Most kernels write to their arguments, and take as long whatever is in them. Restoring would cost
those most of their samples, so a short trial decides.
"""

import math
import time
from dataclasses import replace

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.benchmarking.case import Case, Timer
from kernelprof.benchmarking.inputs import MOST_KEPT_BYTES, Kept, restorer, writer
from kernelprof.common import units
from kernelprof.model.notice import Notice

_LEAST_ROUNDS, _MOST_ROUNDS = 4, 24
#: Of logarithms: a difference that matters if it is certain, and one that does even if it is not.
_MATTERS, _LARGE = 0.05, 0.25


def restore_if_needed(case: Case, changed: list[Kept], timer: Timer, seconds: float) -> None:
    """`changed` are those of its inputs that a call has written to; `seconds` is its budget."""
    if not all(kept.is_whole for kept in changed):
        case.notices.append(
            Notice(
                "inputs_changed",
                f"Arrays that the call uses get changed, and only {units.size(MOST_KEPT_BYTES)} "
                "can be restored. If its time depends on what they hold, restore them with "
                "setup=.",
            )
        )
    if not (changed := [kept for kept in changed if kept.is_whole]):
        return
    # Both sides write the arrays first, so that they leave the caches alike.
    fresh, used = (
        replace(case, setup=setup, rounds=[], host_ns=[], notices=[])
        for setup in (restorer(changed), writer({kept: kept.read() for kept in changed}))
    )
    found = _ratio(fresh, used, timer, seconds)
    if found is None:
        case.setup = fresh.setup
    elif _differs(found):
        case.setup = fresh.setup
        case.notices.append(
            Notice(
                "inputs_changed",
                "The call's inputs get changed, and its time depends on that, so they were "
                "restored before every call. To do that yourself, pass setup=.",
            )
        )


def _differs(ratio: intervals.Estimate) -> bool:
    distance = abs(math.log(ratio.value))
    return distance > _LARGE or distance > max(_MATTERS, ratio.reach or 0)


def _ratio(fresh: Case, used: Case, timer: Timer, seconds: float) -> intervals.Estimate | None:
    """Times fresh against used inputs. Returns None if the call takes too long for a trial."""
    began = time.perf_counter()
    for number in range(_MOST_ROUNDS):
        for side in (fresh, used) if number % 2 else (used, fresh):
            side.host_ns.append(timer.sample(side))
            side.rounds.append(number)
            if side.host_ns[0] > 1e9 * seconds / _LEAST_ROUNDS and number == 0:
                return None
        if number + 1 >= _LEAST_ROUNDS and time.perf_counter() - began > seconds / 10:
            break
    first, second = (np.nan_to_num(it.samples_ns) for it in timer.read([fresh, used]))
    return intervals.interleaved_ratio(first, np.array(fresh.rounds), second, np.array(used.rounds))
