"""Follows values through a function's registers, in the order of its code.

That is not exact across branches, but enough to tell where float64 values come from and go to, and
what an indirect call calls.
"""

import enum
import re
from dataclasses import dataclass, field

from kernelprof.compiled.listing import Function, Instruction, Listing
from kernelprof.compiled.promotions import Promotions
from kernelprof.hardware import opcodes

_REGISTER = re.compile(r"\b(U?R)(\d+)")
_CONSTANT = re.compile(r"c\[0x(\w+)\]\[(.*?)\]")
_ADDRESS_OF = re.compile(r"32@lo\((.*)\)")
_PREDICATE = re.compile(r"!?U?P\w+")

_ARGUMENT_BANK, _LITERAL_BANK, _ADDRESS_BANK = "0", "2", "4"
_LIBRARY_TABLE = "__cudart"
#: The upper half of pi / 2^65, by which sinf, cosf and tanf finish reducing a huge argument.
_TRIG_REDUCTION = 0x3BF921FB
#: 2^-53, by which Numba makes even its float32 random numbers.
_UNIT_RANDOM = "1.1102230246251565404e-16"


class Origin(enum.Enum):
    MEMORY = enum.auto()
    ARGUMENT = enum.auto()
    FLOAT64_RESULT = enum.auto()


#: Where it came from; or its bits; or the symbol whose address it is.
Value = Origin | int | str | None


@dataclass
class Flows:
    """The sets and the keys are indices of instructions."""

    keeps_float64_in_memory: bool = False
    takes_float64_argument: bool = False
    trig_reductions: set[int] = field(default_factory=set)
    random_numbers: set[int] = field(default_factory=set)
    #: Float64 arithmetic between narrower inputs and a narrower store.
    accidents: set[int] = field(default_factory=set)
    #: Of the indirect calls.
    callees: dict[int, str] = field(default_factory=dict)


class _Follower:
    def __init__(self, listing: Listing, kernel: str) -> None:
        self.flows, self.promotions = Flows(), Promotions()
        self._held: dict[tuple[str, int], Value] = {}
        self._banks = {
            _LITERAL_BANK: listing.constants.get(f".nv.constant2.{kernel}", {}),
            _ADDRESS_BANK: listing.constants.get(".nv.constant4", {}),
        }

    def _value(self, operand: str, word: int = 0) -> Value:
        """What is known of an operand's first four bytes, or of a later `word`."""
        if constant := _CONSTANT.search(operand):
            return self._constant(constant[1], constant[2], word)
        if address := _ADDRESS_OF.search(operand):
            return address[1]
        if registers := _REGISTER.findall(operand):  # an address comes after its descriptor
            file, number = registers[-1]
            return self._held.get((file, int(number) + word))
        if operand in ("RZ", "URZ"):
            return 0
        if operand.startswith("0x"):
            return int(operand, 16) >> 32 * word & 0xFFFFFFFF
        return None

    def _constant(self, bank: str, place: str, word: int) -> Value:
        if bank not in self._banks:
            return Origin.ARGUMENT if bank == _ARGUMENT_BANK else Origin.MEMORY
        offset = self._value(place)
        if not isinstance(offset, int):
            return None
        if bank == _ADDRESS_BANK:
            return self._banks[bank].get(offset)
        parts = [self._banks[bank].get(offset + 4 * word + byte) for byte in range(4)]
        return sum(part << 8 * at for at, part in enumerate(parts) if isinstance(part, int))

    def step(self, index: int, instruction: Instruction) -> None:
        opcode, kind = instruction.opcode, opcodes.kind_of(instruction.opcode)
        operands = [it for it in instruction.operands.split(", ") if not _PREDICATE.fullmatch(it)]
        if opcode[0] == "CALL" and isinstance(callee := self._value(operands[0]), str):
            self.flows.callees[index] = callee
        has_result = (
            bool(operands and _REGISTER.match(operands[0]))
            and kind != "branch"
            and not opcode[0].endswith(("SETP", "SETP2", "FCHK"))
        )
        sources = operands[has_result:]
        origins, written = [], []
        if opcodes.reads_float64(opcode):
            origins = [self._value(source) for source in sources]
            self.flows.keeps_float64_in_memory |= Origin.MEMORY in origins
            self.flows.takes_float64_argument |= Origin.ARGUMENT in origins
            if opcode[0] == "DMUL" and _TRIG_REDUCTION in (self._value(it, 1) for it in sources):
                self.flows.trig_reductions.add(index)
            elif opcode[0] == "DMUL" and _UNIT_RANDOM in sources:
                self.flows.random_numbers.add(index)
        elif kind == "atomic":
            self.flows.keeps_float64_in_memory |= "F64" in opcode
        elif opcode[0] in ("STG", "ST", "STS") and opcodes.registers_moved(opcode) > 1:
            self.flows.keeps_float64_in_memory |= self._value(sources[-1]) is Origin.FLOAT64_RESULT
        if has_result:
            file, number = _REGISTER.findall(operands[0])[0]
            words = range(opcodes.registers_moved(opcode))
            results = [self._result(opcode, sources, word) for word in words]
            written = [(file, int(number) + word) for word in words]
            self._held.update(zip(written, results, strict=True))
        read = [(file, int(number)) for file, number in _REGISTER.findall(" ".join(sources))]
        is_meant = Origin.MEMORY in origins or Origin.ARGUMENT in origins
        self.promotions.step(index, instruction, written, read, is_meant)

    def _result(self, opcode: opcodes.Opcode, sources: list[str], word: int) -> Value:
        if opcodes.writes_float64(opcode):
            return Origin.FLOAT64_RESULT
        if not sources:
            return None
        if opcodes.is_move(opcode) or opcode[0] in ("LDC", "ULDC", "LDCU"):
            return self._value(sources[-1], word)
        if opcode[:2] == ("IMAD", "U32") and sources[:2] == ["RZ", "RZ"]:
            return self._value(sources[-1])
        values = [self._value(source) for source in sources]
        table = next((v for v in values if str(v).startswith(_LIBRARY_TABLE)), None)
        if opcode[0] in ("LDG", "LD", "LDS"):
            return Origin.MEMORY if opcodes.registers_moved(opcode) > 1 and not table else None
        if opcode[0] in ("FSEL", "SEL", "SHFL"):
            return next((value for value in values if isinstance(value, Origin)), None)
        return table


def follow(listing: Listing, kernel: str, function: Function) -> Flows:
    follower = _Follower(listing, kernel)
    used = {it.opcode for it in function.instructions if not it.target}
    if not any(it[0] == "CALL" or "F64" in it or opcodes.kind_of(it) == "fp64" for it in used):
        return follower.flows
    for index, instruction in enumerate(function.instructions):
        follower.step(index, instruction)
    follower.flows.accidents = follower.promotions.accidents()
    return follower.flows
