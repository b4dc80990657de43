"""Threads that are at the same instruction, and what is known of their registers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernelprof.common.columns import Array

#: Among a value's origins: memory, or arithmetic that is not followed. A value that is unknown
#: without it was only given up to end a loop.
DATA = 1


class Value(NamedTuple):
    #: None if it is unknown.
    word: Array | None = None
    #: A mask with DATA, and with a bit for each parameter that it was computed from.
    origins: int = 0
    #: If it was written under a predicate: the threads that have it, or that unknown predicate.
    only: Array | tuple[str, object] | None = None


UNKNOWN = Value(None, DATA)


@dataclass
class Threads:
    #: For each thread, 1 if it is here and 0 if not. A branch on data halves it on both sides.
    weight: Array
    values: dict[str, Value] = field(default_factory=dict)

    def part(self, share: Array | float) -> "Threads":
        return Threads(self.weight * share, dict(self.values))

    def write(self, name: str, new: Value, where: Array | tuple[str, object] | None) -> None:
        """`where` is as a value's `only`, and None for all threads that are here."""
        old = self.values.get(name, UNKNOWN)
        if not isinstance(where, np.ndarray):
            self.values[name] = new if where is None else new._replace(only=where)
            return
        had = old.only if isinstance(old.only, np.ndarray) else old.only is None
        has = np.where(where, new.word is not None, had & (old.word is not None))
        words = [it.word for it in (new, old) if it.word is not None]
        self.values[name] = Value(
            np.where(where, words[0], words[-1]) if words else None,
            new.origins | old.origins * (old.word is not None),
            None if has[self.weight > 0].all() else has,
        )

    def join(self, other: "Threads", because: int = DATA) -> None:
        """Where a thread came both ways with different values, those become unknown."""
        here, there = self.weight > 0, other.weight > 0
        both = here & there
        for name in self.values.keys() | other.values.keys():
            a, b = self.values.get(name, Value()), other.values.get(name, Value())
            if a is b:
                continue
            origins = a.origins | b.origins
            if a.word is None or b.word is None:
                self.values[name] = Value(None, origins)
            elif a.only is not None or b.only is not None or (both & (a.word != b.word)).any():
                self.values[name] = Value(None, origins | because)
            else:
                self.values[name] = Value(np.where(here, a.word, b.word), origins)
        self.weight = self.weight + other.weight


def origins_of(values: Sequence[Value]) -> int:
    origins = 0
    for value in values:
        origins |= value.origins
    return origins
