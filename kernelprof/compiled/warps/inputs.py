"""What a kernel is started with: its threads' indices, its launch's shape and its parameters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelprof.analysis.machine_code import Function
from kernelprof.common.columns import Array
from kernelprof.compiled.warps.threads import DATA, UNKNOWN, Threads, Value
from kernelprof.hardware.occupancy import WARP

Extents = tuple[int, int, int]

#: The upper halves of generic addresses in shared and in local memory.
SHARED_WINDOW, LOCAL_WINDOW = 0x7F000001, 0x7F000002
_STACK_TOP = 0xFFFC00

#: Where the driver puts the block's extents, the grid's, the stack and the two windows.
_BEFORE_BLACKWELL, _BLACKWELL = (0x0, 0xC, 0x28, 0x18, 0x20), (0x360, 0x370, 0x37C, None, 0x2F8)
_LITERAL_BANK, _ADDRESS_BANK = 2, 4


class Parameter(NamedTuple):
    #: In the constant bank.
    offset: int
    #: None if it is not known.
    data: bytes | None


#: Among a value's origins: the address of a global variable.
VARIABLE = DATA << 1


def origin_of(parameter: int) -> int:
    return VARIABLE << 1 + parameter


def _uniform(number: int) -> Value:
    return Value(np.array([number], np.int64))


class Inputs:
    """The threads are those of the first block, and of two others that stand for the rest."""

    def __init__(
        self, function: Function, block: Extents, grid: Extents, parameters: Sequence[Parameter]
    ) -> None:
        self._block, self._grid, self._literals = block, grid, function.literals
        blocks = math.prod(grid)
        others = sorted({blocks // 3, (2 * blocks + grid[0]) // 3 % blocks} - {0})
        self._blocks = [0, *others]
        self._lanes = -(-math.prod(block) // WARP) * WARP
        #: How many of the launch's warps each of ours stands for.
        self.multiples: Array = np.repeat(
            [1, *((blocks - 1) / len(others) for _ in others)], self._lanes // WARP
        )
        of_block, of_grid, stack, shared, local = (
            _BLACKWELL if function.encoded.cc >= 100 else _BEFORE_BLACKWELL
        )
        words = {of_block + 4 * axis: it for axis, it in enumerate(block)}
        words |= {of_grid + 4 * axis: it for axis, it in enumerate(grid)}
        words |= {stack: _STACK_TOP, local: 0, local + 4: LOCAL_WINDOW}
        words |= {} if shared is None else {shared: 0, shared + 4: SHARED_WINDOW}
        self._constants = {offset: _uniform(word) for offset, word in words.items()}
        for number, (start, data) in enumerate(parameters):
            for at in range(len(data or b"")):
                # A narrow parameter may be read with those after it, of which nothing is used.
                word = int.from_bytes((data or b"")[at : at + 4], "little")
                self._constants[start + at] = Value(np.array([word]), origin_of(number))

    def constant(self, bank: int, offset: int) -> Value:
        if bank == _ADDRESS_BANK:
            return _uniform(0 if offset % 8 else offset << 20)._replace(origins=VARIABLE)
        if bank == _LITERAL_BANK and (word := self._literals[offset : offset + 4]):
            return _uniform(int.from_bytes(word, "little"))
        return UNKNOWN if bank else self._constants.get(offset, UNKNOWN)

    def threads(self) -> Threads:
        thread = np.tile(np.arange(self._lanes), len(self._blocks))
        block, lane = np.repeat(self._blocks, self._lanes), thread % WARP
        below = (1 << lane) - 1
        words = {"LANEID": lane, "EQMASK": below + 1, "LTMASK": below, "LEMASK": 2 * below + 1}
        words |= {"GEMASK": below ^ 0xFFFFFFFF, "GTMASK": 2 * below + 1 ^ 0xFFFFFFFF}
        for name, index, (x, y, _) in (("TID", thread, self._block), ("CTAID", block, self._grid)):
            words |= {
                f"{name}.X": index % x,
                f"{name}.Y": index // x % y,
                f"{name}.Z": index // (x * y),
            }
        values = {f"SR_{name}": Value(word) for name, word in words.items()}
        values |= {"SR_CgaCtaId": _uniform(0), "SR_SWINHI": _uniform(SHARED_WINDOW)}
        return Threads((thread < math.prod(self._block)).astype(float), values)
