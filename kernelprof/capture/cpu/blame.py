"""Finds the instruction that a sample's time went to.

An interrupt waits for the instruction that holds the processor up, and the cheap ones behind it
finish in the same cycle. So the sampled address lies a little after the one to blame.
"""

from typing import NamedTuple

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic

from kernelprof.capture.cpu.instructions import (
    FLOAT,
    SCALAR,
    Kind,
    is_bookkeeping,
    kind_of,
    may_serve_scalars,
    touches_memory,
)

#: As many as a core finishes in a cycle.
_MOST_PASSED = 8

_JUMPS = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH)
_DIRECT = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH)
_BEFORE_AN_ENTRY = (Mnemonic.RET, Mnemonic.NOP, Mnemonic.INT3, Mnemonic.ENDBR64)


class Blame(NamedTuple):
    kind: Kind
    memory: bool = False
    #: False if a jump may have led to the address, past an instruction that never ran.
    sure: bool = True
    #: From the sampled address to the instruction.
    distance: int = 0


def lead_in(code: bytes, bitness: int) -> list[Instruction]:
    """The longest run of valid instructions that ends where `code` does.

    Decoding from a wrong place falls into step within a few instructions.
    """
    for start in range(len(code)):
        run = list(Decoder(bitness, code[start:], ip=start))
        if all(run):
            return run
    return []


def blame(code: bytes, sampled: int, bitness: int = 64) -> Blame | None:
    """`sampled` is an offset in `code`. None if the instruction there is unknown to the decoder."""
    before = lead_in(code[:sampled], bitness)
    after = list(Decoder(bitness, code[sampled:], ip=sampled))
    if not (after and after[0]):
        return None
    listing, following = _Listing([*before, *after]), after[0]
    index, is_direct = listing.holding_up(len(before))
    found = listing.instructions[index]
    kind = kind_of(found)
    if may_serve_scalars(found) and kind_of(following) == FLOAT:
        return Blame(FLOAT)
    sure = kind.unit in ("scalar", kind_of(following).unit) or (
        is_direct and listing.is_reached(index)
    )
    return Blame(kind, touches_memory(found), sure, found.ip - sampled)


class _Listing:
    def __init__(self, instructions: list[Instruction]) -> None:
        self.instructions = instructions
        #: For the address of a loop's head, the index of the branch that closes the loop.
        self._loops: dict[int, int] = {}
        #: The addresses that forward branches lead to.
        self._joins: set[int] = set()
        self._closers: set[int] = set()
        for index, instruction in enumerate(instructions):
            if instruction.flow_control in _DIRECT:
                target = instruction.near_branch_target
                # One that leads back past the start of the listing wraps round.
                if instruction.ip < target < 1 << 31:
                    self._joins.add(target)
                else:
                    self._loops.setdefault(target, index)
                    self._closers.add(index)

    def holding_up(self, sampled: int) -> tuple[int, bool]:
        """The index to blame, and whether no other way from it to `sampled` is in sight."""
        index, is_direct = sampled, True
        #: Failing all else, the sampled instruction itself, which is certain to run.
        fallback = sampled
        for _ in range(_MOST_PASSED):
            address = self.instructions[index].ip
            if address in self._loops:
                index = self._loops[address]
                continue
            if index == 0:
                break
            index -= 1
            is_direct &= address not in self._joins and index not in self._closers
            instruction = self.instructions[index]
            if instruction.flow_control == FlowControl.UNCONDITIONAL_BRANCH:
                break
            if may_serve_scalars(instruction):
                fallback = index if fallback == sampled else fallback
            elif not is_bookkeeping(instruction):
                is_better = fallback == sampled or kind_of(instruction) != SCALAR
                return index if is_better else fallback, is_direct
        return fallback, is_direct

    def is_reached(self, index: int) -> bool:
        """Whether the code falls into it from a branch's target or the start of a function."""
        for place in range(index, 0, -1):
            address, previous = self.instructions[place].ip, self.instructions[place - 1]
            is_target = address in self._loops or address in self._joins
            if is_target or previous.mnemonic in _BEFORE_AN_ENTRY:
                return True
            if previous.flow_control in _JUMPS:
                return False
        return self.instructions[0].ip in self._loops
