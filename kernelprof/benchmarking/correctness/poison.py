"""Finds the elements that a call returns without writing them, by putting wrong values there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelprof.benchmarking.correctness.parts import Path, leaves
from kernelprof.benchmarking.memory import Memory, memory_of
from kernelprof.common.columns import Array


def poison_for(values: Array) -> Array:
    """Makes wrong values that are finite, and for integers in range, as they may be indices."""
    if values.dtype.kind in "fc":
        size = np.abs(values.real[np.isfinite(values.real)]).max(initial=1)
        return np.asarray(np.where(values.real > 0, -size, size), values.dtype)
    low, high = values.min(), values.max()
    poison = np.where(values == high, low, high) if low != high else values == 0
    return np.asarray(poison).astype(values.dtype)


@dataclass
class Output:
    """An array that a call returned, and those of its elements that it does not write."""

    memory: Memory
    poison: Array
    #: None if the next call returned other memory.
    unwritten: Array | None = None


def outputs_of(returned: Any) -> dict[Path, Output]:
    memories = {path: memory_of(leaf) for path, leaf in leaves(returned).items()}
    return {path: Output(it, poison_for(it.values())) for path, it in memories.items() if it}


def call_with_poison(
    call: Callable[[], Any], outputs: dict[Path, Output], restore: Callable[[], None]
) -> None:
    contents = {it.memory: it.memory.read() for it in outputs.values()}
    restore()
    for output in outputs.values():
        output.memory.assign(output.poison)
    try:
        try:
            again = leaves(call())
        except Exception:  # it reads what it returns, and refuses such values
            again = {}
        for path, output in outputs.items():
            memory = memory_of(again.get(path))
            if memory == output.memory:
                output.unwritten = output.memory.values() == output.poison
            elif memory and memory.shape == output.memory.shape:
                # It allocates its results, and the next call may be handed this memory.
                memory.assign(output.poison)
                contents.pop(output.memory, None)
    finally:
        for memory, content in contents.items():
            memory.write(content)
