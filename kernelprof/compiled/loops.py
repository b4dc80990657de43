"""Finds the instructions of a function that can run again."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kernelprof.common.columns import Array
from kernelprof.compiled.listing import Function, Instruction

_JUMPS = ("BRA", "JMP")
_ENDS = ("EXIT", "RET", "BPT", *_JUMPS)


def _falls_through(last: Instruction) -> bool:
    # A branch may have its condition among its operands, or branch only if the warp has diverged.
    conditional = last.is_predicated or (last.opcode[0] in _JUMPS and "," in last.operands)
    return conditional or last.opcode[0] not in _ENDS


def in_loops(function: Function) -> list[bool]:
    """Whether each instruction is in a loop.

    A jump backwards does not prove one, as the compiler moves rare paths to the end.
    """
    code = function.instructions
    if all(function.labels.get(it.target or "", at) >= at for at, it in enumerate(code)):
        return [False] * len(code)
    after_ends = (index + 1 for index, it in enumerate(code) if it.opcode[0] in _ENDS)
    bounds = sorted({0, len(code), *function.labels.values(), *after_ends})
    block_at = {start: block for block, start in enumerate(bounds[:-1])}
    edges = []
    for block, end in enumerate(bounds[1:]):
        last = code[end - 1]
        starts = [end] * _falls_through(last)
        if last.opcode[0] in _JUMPS:
            starts.append(function.labels.get(last.target or "", -1))
        edges += [(block, block_at[start]) for start in starts if start in block_at]
    return [bool(it) for it in np.repeat(_on_cycles(edges, len(block_at)), np.diff(bounds))]


def _on_cycles(edges: list[tuple[int, int]], nodes: int) -> Array:
    """Whether each node of a directed graph can be reached from itself."""
    sources, targets = np.array(edges, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), (sources, targets)), shape=(nodes, nodes))
    _, components = connected_components(graph, connection="strong")
    return np.isin(components, components[sources][components[sources] == components[targets]])
