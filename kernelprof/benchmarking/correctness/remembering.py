"""Finds a candidate that remembers results by their inputs' values, and so is never wrong."""

from collections.abc import Callable

import numpy as np

from kernelprof.benchmarking.correctness.parts import Parts, identical
from kernelprof.benchmarking.correctness.poison import poison_for
from kernelprof.benchmarking.correctness.trials import Side, Trial
from kernelprof.benchmarking.inputs import data_of
from kernelprof.benchmarking.memory import Memory

_REPEATS = 5
#: Warm caches and a branch predictor gain less than this from one earlier call.
_LEAST_FACTOR, _LEAST_SECONDS = 2.5, 20e-6


def reads_a_kept_result(candidate: Side, trial: Trial, other: Trial) -> bool:
    """Spoils each copy of the result that its code can reach, and sees whether that comes back."""
    arguments = trial.arguments
    outcome = candidate.run(arguments, trial.contents)
    own = [*arguments.memories.values(), *other.arguments.memories.values()]
    reachable = (it for it in data_of(candidate.function) if isinstance(it, Memory))
    spoilt = {}
    try:
        for memory in [it for it in reachable if not any(map(it.overlaps, own))]:
            for path in trial.outputs:
                part, old = outcome.parts.get(path), other.found.get(path)
                if not part or part.values.shape != memory.shape or memory in spoilt:
                    continue
                # What is the same for other inputs may be a constant, or a cleared buffer.
                is_alike = old and old.values.shape == memory.shape
                same = identical(part.values, old.values) if old and is_alike else False
                if identical(memory.values(), part.values).all():
                    spoilt[memory] = memory.read()
                    memory.assign(np.where(same, part.values, poison_for(part.values)))
        return bool(spoilt) and not trial.is_met_by(candidate.run(arguments, trial.contents).parts)
    finally:
        for memory, content in spoilt.items():
            memory.write(content)


def gain_from_repeating(side: Side, trial: Trial, unseen: Callable[[], Parts]) -> float:
    """By what factor a second call on the same values is quicker, if it always is by much."""
    factors = []
    for _ in range(_REPEATS):
        contents = unseen()
        side.run(trial.arguments, trial.contents)  # so that both calls follow a call
        first, second = (side.run(trial.arguments, contents).seconds for _ in range(2))
        if first < max(_LEAST_FACTOR * second, second + _LEAST_SECONDS):
            return 1
        factors.append(first / second)
    return float(np.median(factors))
