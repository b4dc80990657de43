"""What a warp's addresses cost: sectors of global memory, and wavefronts of shared memory.

Addresses have a row for each warp and a column for each lane. A lane that is not active has -1.
"""

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.hardware.derived import SECTOR_BYTES
from kernelprof.hardware.occupancy import WARP

BANKS, BANK_BYTES = 32, 4
IDLE = -1
#: Traffic within this factor of the ideal is called ideal.
NEARLY_IDEAL = 1.05


def _firsts(units: Array) -> tuple[Array, Array]:
    """Sorts each row, and marks the first of each value that an active lane has."""
    ordered = np.sort(units, axis=1)
    return ordered, np.diff(ordered, axis=1, prepend=IDLE) != 0


def sectors(addresses: Array, width: int) -> tuple[Array, Array]:
    """For each warp, the sectors that it touches, and the fewest that its threads' bytes fill.

    A load of the same bytes by several threads can take fewer still, and is then ideal.
    """
    touched = _firsts(addresses // SECTOR_BYTES)[1].sum(axis=1)
    filled = -(-(addresses != IDLE).sum(axis=1) * width // SECTOR_BYTES)
    return touched, np.minimum(touched, filled)


def bank_loads(addresses: Array, width: int) -> Array:
    """For each row, how many different words it wants from each bank that begins an access."""
    unit = max(width, BANK_BYTES)
    banks = BANKS * BANK_BYTES // unit
    words, is_first = _firsts(addresses // unit)
    cells = np.arange(len(words))[:, None] * banks + words % banks
    return np.bincount(cells[is_first], minlength=len(words) * banks).reshape(-1, banks)


def _in_phases(addresses: Array, width: int, lanes: int) -> tuple[Array, Array]:
    worst = bank_loads(addresses.reshape(-1, lanes), width).max(axis=1).reshape(len(addresses), -1)
    return worst.sum(axis=1), (worst > 0).sum(axis=1)


def phase_lanes(width: int) -> int:
    """The banks serve 128 bytes at once, so wide accesses go by half or quarter warps."""
    return min(WARP, BANKS * BANK_BYTES // width)


def wavefronts(addresses: Array, width: int, merges: bool = True) -> tuple[Array, Array]:
    """For each warp, the passes through the banks, and those that it would take with no conflict.

    A load `merges` two phases into one if its lanes share their addresses in pairs, and that pays.
    """
    apart = _in_phases(addresses, width, lanes := phase_lanes(width))
    if lanes == WARP or not merges:
        return apart
    is_paired = np.zeros(len(addresses), bool)
    for distance in (1, 2):
        partners = addresses[:, np.arange(WARP) ^ distance]
        is_paired |= ((addresses == partners) | (addresses == IDLE) | (partners == IDLE)).all(
            axis=1
        )
    merged = _in_phases(addresses, width, 2 * lanes)
    pays = is_paired & (merged[0] < apart[0])
    return np.where(pays, merged[0], apart[0]), np.where(pays, merged[1], apart[1])


def most_on_one_address(addresses: Array) -> Array:
    same = (addresses[:, :, None] == addresses[:, None, :]) & (addresses[:, None, :] != IDLE)
    return np.asarray(same.sum(axis=2).max(axis=1))
