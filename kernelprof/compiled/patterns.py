"""Tells from an access's addresses why it wastes, if it does so enough to matter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.compiled.warps.inputs import Extents
from kernelprof.compiled.warps.requests import Seen, Site
from kernelprof.hardware import transactions
from kernelprof.hardware.derived import SECTOR_BYTES
from kernelprof.hardware.occupancy import WARP
from kernelprof.hardware.transactions import IDLE
from kernelprof.model.compiled import Cause

#: Misalignment alone stays below the first, or for small elements wastes fewer sectors a request.
LEAST_EXCESS, _LEAST_WASTED_SECTORS = 1.95, 3
#: Of all the kernel's sectors and wavefronts, a finding's waste is at least this.
LEAST_SHARE = 0.05
#: One vector load would fetch a record of this size, so reading all its fields is no fault.
_VECTOR_BYTES = 16
_LARGEST_RECORD = 64
#: So many elements that a thread uses all of are a row, not a record.
_LEAST_ROW = 8
#: Of an array's instructions, so many are looked at for the bytes that they use.
_MOST_SIBLINGS = 64
#: One stray conflict doubles the wavefronts too. It takes this many words a bank to count.
_LEAST_CROWDING = 1.5


@dataclass
class Pattern:
    """One instruction that ran with known addresses."""

    site: Site
    seen: Seen
    #: Its requests, their sectors or wavefronts, and the ideal.
    counts: Array
    block: Extents

    @cached_property
    def warp(self) -> Array:
        """The addresses of the first of its fullest warps."""
        first = self.seen.examples[0]
        return np.asarray(first[(first != IDLE).sum(axis=1).argmax()])

    @cached_property
    def stride(self) -> int:
        steps, counts = np.unique(abs(np.diff(self.warp[self.warp != IDLE])), return_counts=True)
        return int(steps[counts.argmax()]) if len(steps) else 0

    @property
    def runs_along_x(self) -> bool:
        return self.stride == self.seen.width

    @cached_property
    def runs_along_y(self) -> bool:
        x, y, _ = self.block
        rows = self.seen.examples[0].ravel()[: x * y].reshape(y, x)
        steps = np.diff(rows, axis=0)[(rows[1:] != IDLE) & (rows[:-1] != IDLE)]
        return bool(len(steps)) and int(np.median(abs(steps))) == self.seen.width

    def is_filled_in(self, siblings: Sequence["Pattern"]) -> bool:
        """Whether `siblings` use the bytes between its threads, or the rest of their sectors."""
        own = self.warp[self.warp != IDLE]
        is_record = self.seen.width < self.stride <= _LARGEST_RECORD
        starts = np.sort(own)[:-1] if is_record else own // SECTOR_BYTES * SECTOR_BYTES
        wanted = starts[:, None] + np.arange(self.stride if is_record else SECTOR_BYTES)
        used = [
            (near[:, None] + np.arange(it.seen.width)).ravel()
            for it in siblings
            for addresses in it.seen.examples
            if (near := addresses[(addresses >= wanted.min()) & (addresses <= wanted.max())]).size
        ]
        return bool(np.isin(wanted, np.concatenate(used)).mean() > 0.9)


def _in_global_memory(
    it: Pattern, siblings: Sequence[Pattern], all_global: Sequence[Pattern]
) -> Cause | None:
    requests, sectors, ideal = it.counts
    if sectors - ideal < _LEAST_WASTED_SECTORS * requests:
        return None
    is_filled = it.is_filled_in([it, *siblings[:_MOST_SIBLINGS]])
    if it.stride <= it.seen.width and is_filled:  # as when a matrix's fragment is loaded in halves
        return None
    if it.stride <= it.seen.width:
        return "narrow_block" if it.block[0] < WARP and it.block[1] > 1 else "strided"
    if it.stride <= _VECTOR_BYTES and is_filled and not it.runs_along_y:
        return None
    if any(other.runs_along_y for other in all_global):
        if not any(other.runs_along_x for other in all_global):
            return "swapped"
        if it.runs_along_y:
            return "transposed"
    if _walks(it) or (
        is_filled and not it.runs_along_y and it.stride >= _LEAST_ROW * it.seen.width
    ):
        return "own_rows"
    return "fields" if it.stride <= _LARGEST_RECORD else "strided"


def _walks(it: Pattern) -> bool:
    """Whether a loop takes each thread on to the next element."""
    first, *later = it.seen.examples
    return bool(later) and int(np.median(abs(later[0] - first)[first != IDLE])) == it.seen.width


def _in_shared_memory(it: Pattern) -> Cause | None:
    lanes = transactions.phase_lanes(it.seen.width)
    loads = transactions.bank_loads(it.warp.reshape(-1, lanes), it.seen.width)
    if it.seen.is_conditional or loads[loads > 0].mean() < _LEAST_CROWDING:
        return None
    return "interleaved" if it.seen.width < it.stride < SECTOR_BYTES else "column"


def cause_of(
    it: Pattern, siblings: Sequence[Pattern], all_global: Sequence[Pattern]
) -> Cause | None:
    """`siblings` use the same array in the same direction."""
    takes_turns = it.site.kind == "atomic" and it.seen.could_combine and not it.seen.is_conditional
    if takes_turns and transactions.most_on_one_address(it.warp[None])[0] >= WARP // 2:
        return "one_address"
    if it.counts[1] < LEAST_EXCESS * it.counts[2]:
        return None
    if it.site.space == "shared":
        return _in_shared_memory(it)
    return _in_global_memory(it, siblings, all_global)
