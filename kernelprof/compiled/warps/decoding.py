"""Splits an instruction's text into what it reads, what it writes and the memory that it uses."""

import functools
import re
import struct
from typing import Literal, NamedTuple

from kernelprof.compiled.warps.arithmetic import MASK, MOVES, OPERATIONS, Modifiers, Operation
from kernelprof.hardware import opcodes
from kernelprof.model.compiled import AccessKind

_PREDICATE = re.compile(r"!?U?P[0-7T]")
_REGISTER = re.compile(r"([-~]?)(U?R)(\d+|Z)(?:\.B([1-3]))?")
_CONSTANT = re.compile(r"([-~]?)c\[0x(\w+)\]\[(?:(U?R\w+)\+?)?(-?0x\w+)?\]")
_INTEGER = re.compile(r"-?0x[0-9a-f]+")
_HALVES = re.compile(r"-RZ, RZ, ([-+\d.e]+) ?, ([-+\d.e]+)$")

#: Their first operand is read.
_NO_RESULT = ("BRX", "BRXU", "JMX", "RET", "CALL", "WARPSYNC", "BAR", "NANOSLEEP", "BRA")
_ONLY_PREDICATES = re.compile(r"SETP|PLOP3|FCHK")
#: The registers that one fills, where its modifiers do not say. Too many only lose knowledge.
_WIDE_RESULTS = {
    "HMMA": 4,
    "IMMA": 4,
    "DMMA": 4,
    "QMMA": 4,
    "TEX": 2,
    "TLD": 2,
    "TLD4": 2,
    "LEPC": 2,
}
_64_BITS = frozenset(("64", "U64", "S64"))

#: The spaces of its addresses, each with what it does there.
Space = Literal["global", "shared", "generic", "local"]
_MEMORY: dict[str, tuple[tuple[Space, AccessKind], ...]] = {
    "LDG": (("global", "load"),),
    "STG": (("global", "store"),),
    "LDGSTS": (("shared", "store"), ("global", "load")),
    **dict.fromkeys(("LDS", "LDSM"), (("shared", "load"),)),
    **dict.fromkeys(("STS", "STSM"), (("shared", "store"),)),
    **dict.fromkeys(("ATOMG", "RED", "REDG"), (("global", "atomic"),)),
    "ATOMS": (("shared", "atomic"),),
    "LD": (("generic", "load"),),
    "ST": (("generic", "store"),),
    "ATOM": (("generic", "atomic"),),
    "LDL": (("local", "load"),),
    "STL": (("local", "store"),),
}
_WIDTHS = {"8": 1, "16": 2, "64": 8, "128": 16, "256": 32}
_MATRIX_ROWS, _ROW_BYTES = 8, 16


class Input(NamedTuple):
    """One word: a register, a predicate, a special register, a constant or a number."""

    name: str | None
    #: The number; or the constant's offset, to which the register `name` is added.
    number: int = 0
    bank: int | None = None
    #: One of - ~ !, or empty.
    sign: str = ""
    shift: int = 0


class Address(NamedTuple):
    space: Space
    kind: AccessKind
    #: Each word with its factor. Their sum is the lower half of the address.
    terms: tuple[tuple[Input, int], ...]
    #: The upper half, which tells the space of a generic address.
    high: Input
    width: int
    #: Only so many of a warp's lanes give an address.
    lanes: int = 32


class Step(NamedTuple):
    name: str
    modifiers: Modifiers
    guard: Input | None
    #: Its registers, then its predicates.
    outputs: tuple[str, ...] = ()
    inputs: tuple[Input, ...] = ()
    #: None if its outputs cannot be known.
    operation: Operation | None = None
    addresses: tuple[Address, ...] = ()


def _word(operand: str, word: int = 0) -> Input:
    """One of the words of an operand. What is not understood reads as a register never written."""
    if _PREDICATE.fullmatch(operand):
        name, sign = operand.lstrip("!"), "!" * operand.startswith("!")
        return Input(None, 1, sign=sign) if name.endswith("T") else Input(name, sign=sign)
    if _INTEGER.fullmatch(operand):
        return Input(None, int(operand, 16) >> 32 * word & MASK)
    if found := _REGISTER.fullmatch(operand):
        sign, file, number, byte = found.groups()
        register = None if number == "Z" else f"{file}{int(number) + word}"
        return Input(register, sign=sign and ("~" if word else sign), shift=8 * int(byte or 0))
    if found := _CONSTANT.fullmatch(operand):
        sign, bank, index, offset = found.groups()
        place = int(offset or "0", 16) + 4 * word
        return Input(
            _word(index or "RZ").name, place, int(bank, 16), sign and ("~" if word else sign)
        )
    return Input(None) if operand == "SRZ" else Input(operand + "+" * word)


def _width(name: str, modifiers: Modifiers) -> int:
    if name.endswith("SM"):
        return _ROW_BYTES
    sizes = (re.fullmatch(r"[USF]?(\d+)|B?F(16|32)x(\d)", it) for it in modifiers)
    bits = (it[1] or str(int(it[2]) * int(it[3])) for it in sizes if it)
    return next((_WIDTHS[it] for it in bits if it in _WIDTHS), 4)


def _matrices(modifiers: Modifiers) -> int:
    return int(modifiers[-1]) if modifiers[-1] in ("2", "4") else 1


def _address(
    name: str, modifiers: Modifiers, operand: str, space: Space, kind: AccessKind
) -> Address:
    parts = [part.partition(".")[::2] for part in operand.rpartition("[")[2][:-1].split("+")]
    terms = tuple(
        (_word(term), int(suffix[1:]) if suffix[:1] == "X" else 1) for term, suffix in parts
    )
    wide = next((term for term, suffix in parts if suffix != "U32"), "RZ")
    lanes = _MATRIX_ROWS * _matrices(modifiers) if name.endswith("SM") else 32
    return Address(space, kind, terms, _word(wide, 1), _width(name, modifiers), lanes)


def _result_words(name: str, modifiers: Modifiers) -> int:
    if name == "LDSM":
        return _matrices(modifiers)
    if name == "CS2R":
        return 1 if "32" in modifiers else 2
    is_wide = _64_BITS & set(modifiers) and name not in ("SHF", "I2F")
    by_width = max(1, _width(name, modifiers) // 4) if name in _MEMORY else 1 + bool(is_wide)
    return _WIDE_RESULTS.get(name, max(by_width, opcodes.registers_moved((name, *modifiers))))


def _predicates(chosen: str) -> list[str]:
    return [f"P{bit}" for bit in range(7) if int(chosen, 16) >> bit & 1]


def _split(name: str, words: int, operands: list[str]) -> tuple[list[str], list[str]]:
    """Returns the names of its outputs, and its other operands."""
    if name == "R2P":
        return _predicates(operands[-1]), operands[1:]
    registers: list[str] = []
    predicates: list[str] = []
    rest = list(operands)
    while len(rest) > 1 and name not in _NO_RESULT:
        if _PREDICATE.fullmatch(rest[0]) and len(predicates) < 2 and not rest[0].startswith("!"):
            predicates.append(rest.pop(0))
        elif _REGISTER.fullmatch(rest[0]) and not registers and not _ONLY_PREDICATES.search(name):
            first = rest.pop(0)
            registers = [_word(first, word).name or "RZ" for word in range(words)]
        else:
            break
    return (registers or ["RZ"] * name.startswith("VOTE")) + predicates, rest


def _inputs(name: str, modifiers: Modifiers, words: int, operands: list[str]) -> list[Input]:
    if name == "P2R":
        return list(map(_word, [*operands[1:], *_predicates(operands[-1])]))
    if name in (*MOVES, "STL"):
        return [_word(operands[name == "STL"], word) for word in range(words)]
    found = []
    for index, operand in enumerate(operands):
        is_addend = name == "IMAD" and index == 2 and {"WIDE", "HI"} & set(modifiers)
        is_wide = (
            name not in ("SHF", "F2I")
            and _64_BITS & set(modifiers)
            and not _PREDICATE.fullmatch(operand)
        )
        found += [_word(operand, word) for word in range(2 if is_addend or is_wide else 1)]
    return found


@functools.lru_cache(maxsize=1 << 14)
def decode(text: str) -> Step:
    first, _, rest = (text := text.replace(".reuse", "")).partition(" ")
    guard = _word(first[1:]) if first.startswith("@") else None
    opcode, _, listed = (rest.strip() if guard else text).partition(" ")
    name, *given = opcode.split(".")
    # The uniform twin of an instruction computes the same.
    name, modifiers = name[1:] if name[0] == "U" and name[1:] in OPERATIONS else name, tuple(given)
    words = _result_words(name, modifiers)
    outputs, operands = _split(name, words, [it.strip() for it in listed.split(",") if it])
    step = Step(name, modifiers, guard, tuple(outputs))
    if name in _MEMORY:
        places = [it for it in operands if it.endswith("]")]
        addresses = (
            _address(name, modifiers, it, *use)
            for it, use in zip(places, _MEMORY[name], strict=False)
        )
        # An asynchronous copy has a predicate under which it reads.
        more = _inputs(name, modifiers, words, operands) if name == "STL" else []
        more += [_word(it) for it in operands if name == "LDGSTS" and _PREDICATE.fullmatch(it)]
        return step._replace(addresses=tuple(addresses), inputs=tuple(more))
    if name == "HFMA2" and (halves := _HALVES.search(listed)):  # one more way to load a number
        (number,) = struct.unpack(">I", struct.pack(">ee", *map(float, halves.groups())))
        return step._replace(inputs=(Input(None, number),), operation=OPERATIONS["MOV"][0])
    if name == "BRA":
        return step._replace(inputs=tuple(_word(it) for it in operands if _PREDICATE.fullmatch(it)))
    operation, understood = OPERATIONS.get(name, (None, frozenset()))
    if not operation or not understood.issuperset(modifiers):
        return step
    return step._replace(
        inputs=tuple(_inputs(name, modifiers, words, operands)), operation=operation
    )
