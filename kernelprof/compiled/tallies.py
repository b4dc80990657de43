"""Counts a kernel's instructions by line, and marks those that the rules look for."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kernelprof.compiled.listing import Function, Listing
from kernelprof.compiled.loops import in_loops
from kernelprof.compiled.values import follow
from kernelprof.hardware import opcodes
from kernelprof.model.compiled import Kind, Mark
from kernelprof.model.lines import COMPILERS_ROUTINE, Place

#: Sine and cosine keep no more than this on the stack.
_TRIG_STACK_BYTES = 64

_DIVISION = re.compile(r"__cuda_sm\d+_(div|rem)_[su]64")
_DIVIDING = re.compile(r"//|[/%]|\bdivmod\b")
_FIXED_PLACE = re.compile(r"\[R1(\+-?0x\w+)?\]")


@dataclass
class Tally:
    """One line's instructions."""

    mix: Counter[Kind] = field(default_factory=Counter)
    marks: Counter[Mark] = field(default_factory=Counter)
    divisions: int = 0
    #: Between float64 and a narrower float, but for the maths library's own.
    conversions: int = 0
    prints: bool = False
    reduces_angles: bool = False
    #: Accesses to the stack at a run-time index, and the kernel's own at a fixed place.
    indexed: int = 0
    fixed: int = 0


class Tallies:
    def __init__(
        self,
        listing: Listing,
        kernel: str,
        place_of: Callable[[str, tuple[Place, ...]], Place | None],
    ) -> None:
        """`place_of` is given a function's symbol and an instruction's places."""
        self._listing, self._kernel, self._place_of = listing, kernel, functools.cache(place_of)
        self._loops = functools.cache(lambda symbol: in_loops(listing.functions[symbol]))
        self.by_place: dict[Place | None, Tally] = defaultdict(Tally)
        self.keeps_float64_in_memory = self.takes_float64_argument = False
        for symbol, is_called_in_loop in self._functions().items():
            self._count(listing.functions[symbol], is_called_in_loop)

    def _functions(self) -> dict[str, bool]:
        """The kernel and all that it calls, and whether a loop leads to each."""
        found: dict[str, bool] = {}
        waiting = [(self._kernel, False)]
        while waiting:
            symbol, repeats = waiting.pop()
            if symbol not in self._listing.functions or found.get(symbol, -1) >= repeats:
                continue
            found[symbol] = repeats
            function = self._listing.functions[symbol]
            for it, in_loop in zip(function.instructions, self._loops(symbol), strict=True):
                if it.opcode[0] == "CALL" and it.target:
                    waiting.append((it.target, repeats or in_loop))
        return found

    def _count(self, function: Function, is_called_in_loop: bool) -> None:
        flows, loops = follow(self._listing, self._kernel, function), self._loops(function.symbol)
        is_routine = bool(COMPILERS_ROUTINE.search(function.symbol))
        self.keeps_float64_in_memory |= flows.keeps_float64_in_memory and not is_routine
        self.takes_float64_argument |= flows.takes_float64_argument
        for index, instruction in enumerate(function.instructions):
            opcode, target = instruction.opcode, instruction.target
            # Code ends in a branch to itself, and is filled up with NOPs.
            if opcode[0] == "NOP" or function.labels.get(target or "") == index:
                continue
            place = None if is_routine else self._place_of(function.symbol, instruction.places)
            tally = self.by_place[place]
            # Multiplying zeros is one more way to load a constant.
            kind = "other" if "-RZ, RZ" in instruction.operands else opcodes.kind_of(opcode)
            tally.mix[kind] += 1
            if is_routine:
                continue
            if index in flows.trig_reductions:
                tally.reduces_angles = True
                tally.conversions -= 1
            elif kind == "fp64" and index not in flows.random_numbers:
                # A line that only converts a value is not where it went wrong.
                computes = opcode[0] not in opcodes.CONVERSIONS
                tally.marks["float64"] += computes
                tally.marks["narrowed_float64"] += computes and index in flows.accidents
                tally.conversions += opcode[0] == "F2F"
            elif instruction.is_spill:
                tally.marks["spill"] += 1
            elif kind == "local" and _FIXED_PLACE.search(instruction.operands):
                tally.fixed += function.symbol == self._kernel  # a callee saves registers there
            elif kind == "local":
                tally.indexed += 1
            elif opcode[0] == "CALL":
                callee = target or flows.callees.get(index, "")
                divides = bool(_DIVISION.search(callee))
                tally.divisions += divides
                tally.marks["division_in_loop"] += divides and (is_called_in_loop or loops[index])
                tally.marks["assertion"] += callee == "__assertfail"
                tally.prints |= callee == "vprintf"
                tally.reduces_angles |= "trig_reduction" in callee

    @property
    def converts_float32(self) -> bool:
        """Whether the user's code turns float32 into float64, or back. printf takes doubles."""
        return any(it.conversions > 0 and not it.prints for it in self.by_place.values())

    def finish(self, text_at: Callable[[Place], str | None], stack_bytes: int) -> None:
        """Settles the marks that depend on the source, or on the other lines."""
        operators = {
            place: len(_DIVIDING.findall((text_at(place) if place else None) or ""))
            for place, tally in self.by_place.items()
            if tally.divisions
        }
        for place, count in operators.items():
            tally = self.by_place[place]
            if not count and any(operators.values()):  # a loop's head has its body's copies
                tally.marks["division_in_loop"] = 0
            elif count and tally.divisions > 2 * count:  # a loop that was unrolled whole
                tally.marks["division_in_loop"] = tally.divisions
        for tally in self.by_place.values():
            tally.marks["float64"] *= not tally.prints
        for tally in self._array_users(stack_bytes):
            tally.marks["local_array"] = tally.indexed or tally.fixed

    def _array_users(self, stack_bytes: int) -> Iterable[Tally]:
        """The likeliest causes of a stack that is not just the libraries'."""
        tallies = self.by_place.values()
        indexing = [it for it in tallies if it.indexed]
        if own := [it for it in indexing if not it.reduces_angles]:
            return own
        spills = any(it.marks["spill"] for it in tallies)
        if indexing and stack_bytes > _TRIG_STACK_BYTES and not spills:
            return indexing
        if any(it.prints or it.reduces_angles for it in tallies):
            return ()
        return [it for it in tallies if it.fixed]
