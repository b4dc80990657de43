"""GPU time by stack as a tree that a page can hold."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from kernelprof.model.attribution import Level


class Node(NamedTuple):
    level: Level
    #: An index into the list of nodes, in which a parent comes before its children; or -1.
    parent: int
    gpu_ns: int


def flame_tree(stacks: Mapping[tuple[Level, ...], int], most: int) -> tuple[list[Node], int]:
    """Returns the `most` largest nodes, and how many there are in all."""
    numbers: dict[tuple[int, Level], int] = {}
    times: Counter[int] = Counter()
    for stack, time in stacks.items():
        parent = -1
        for level in stack if time else ():
            parent = numbers.setdefault((parent, level), len(numbers))
            times[parent] += time
    # A parent is never smaller than its child, and of two equal nodes the earlier comes first.
    kept = sorted(times, key=lambda number: -times[number])[:most]
    keys, places = list(numbers), {-1: -1} | {number: at for at, number in enumerate(kept)}
    return [Node(keys[it][1], places[keys[it][0]], times[it]) for it in kept], len(numbers)
