"""What the instructions that make addresses and conditions compute, for all threads at once.

A word is an array of 64-bit integers with an item for each thread, or one for all. Its value is in
the lower 32 bits, and a predicate's is 0 or 1. Each function is given an instruction's modifiers
and inputs, and returns its words and then its predicates.
"""

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.hardware.occupancy import WARP

MASK = 0xFFFFFFFF
MOVES = ("MOV", "R2UR", "S2R", "S2UR", "CS2R", "LDC", "LDCU")

Modifiers = tuple[str, ...]
Words = Sequence[Array]
Operation = Callable[..., Words]

#: By name: the function, and the modifiers that it understands.
OPERATIONS: dict[str, tuple[Operation, frozenset[str]]] = {}

_COMPARISONS = {
    name: getattr(operator, name.lower()) for name in ("LT", "LE", "GT", "GE", "EQ", "NE")
}
_LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def _computes(names: str, modifiers: str = "") -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(names.split(), (function, frozenset(modifiers.split()))))
        return function

    return register


def signed(word: Array) -> Array:
    return word.astype(np.int32).astype(np.int64)


def _number(modifiers: Modifiers, word: Array) -> Array:
    return word & MASK if "U32" in modifiers else signed(word)


def _wide(low: Array, high: Array) -> Array:
    return np.asarray((high << 32) + low)


def _carries(total: Array) -> Words:
    """A negated input is 2^32 less its value, which gives a subtraction its carry."""
    return total & MASK, np.minimum(total >> 32, 1), total >> 33


def _as_float(word: Array) -> Array:
    return word.astype(np.uint32).view(np.float32)


def _as_word(number: Array) -> Array:
    return number.astype(np.float32).view(np.uint32).astype(np.int64)


@_computes(" ".join(MOVES), "32 64 128 U8 U16 S8 S16 BROADCAST")
def _move(modifiers: Modifiers, *words: Array) -> Words:
    for name, bits in (("8", 8), ("16", 16)):
        if f"U{name}" in modifiers or f"S{name}" in modifiers:
            return _extend(("U32",) * (f"U{name}" in modifiers), words[0], np.array([bits]))
    return [word & MASK for word in words]


@_computes("IADD3 IADD VIADD", "X 64 S32 U32")
def _add(modifiers: Modifiers, *words: Array) -> Words:
    if "64" not in modifiers:
        return _carries(sum(words[1:], words[0]))
    total = sum(map(_wide, words[2::2], words[3::2]), _wide(*words[:2]))
    return total & MASK, total >> 32 & MASK


@_computes("IMAD", "MOV SHL IADD U32 WIDE HI X")
def _multiply_add(modifiers: Modifiers, a: Array, b: Array, c: Array, *rest: Array) -> Words:
    if "WIDE" not in modifiers and "HI" not in modifiers:
        return _carries(sum(rest, (a * b & MASK) + c))
    product = _number(modifiers, a) * _number(modifiers, b)
    low = sum(rest[1:], (product & MASK) + c)
    high, carry, _ = _carries((product >> 32 & MASK) + rest[0] + (low >> 32))
    return (high, carry) if "HI" in modifiers else (low & MASK, high, carry)


@_computes("LEA", "HI X SX32")
def _scale_add(modifiers: Modifiers, a: Array, b: Array, *rest: Array) -> Words:
    if "HI" not in modifiers:
        return _carries(sum(rest[1:], (a << rest[0] & MASK) + b))
    high, shift, *carry = (signed(a) >> 31, *rest) if "SX32" in modifiers else rest
    return _carries(sum(carry, (_wide(a & MASK, high) << shift >> 32 & MASK) + b))


@_computes("SHF", "L R W U32 S32 U64 S64 HI")
def _shift(modifiers: Modifiers, low: Array, count: Array, high: Array) -> Words:
    size = 64 if "U64" in modifiers or "S64" in modifiers else 32
    count = count & size - 1 if "W" in modifiers else np.minimum(count, size)
    both = _wide(low, high)
    if "L" in modifiers:
        both = both << count
    elif "S32" in modifiers or "S64" in modifiers:
        both = both >> count
    else:
        both = (both.astype(np.uint64) >> count.astype(np.uint64)).astype(np.int64)
    return ((both >> 32 if "HI" in modifiers else both) & MASK,)


def _by_table(table: Array, a: Array, b: Array, c: Array) -> Array:
    terms = (
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        for row in range(8)
        if table[0] >> row & 1
    )
    return functools.reduce(operator.or_, terms, table & 0)


@_computes("LOP3", "LUT")
def _logic(_: Modifiers, a: Array, b: Array, c: Array, table: Array, *also: Array) -> Words:
    result = _by_table(table, a, b, c) & MASK
    return result, functools.reduce(operator.or_, also, np.minimum(result, 1))


@_computes("PLOP3", "LUT")
def _predicate_logic(_: Modifiers, a: Array, b: Array, c: Array, *tables: Array) -> Words:
    return [_by_table(table, a, b, c) & 1 for table in tables]


def _numbers(modifiers: Modifiers, words: Words) -> tuple[Array, Array, Words]:
    """The first two operands as numbers, and the words after them."""
    if "U64" not in modifiers and "S64" not in modifiers:
        return _number(modifiers, words[0]), _number(modifiers, words[1]), words[2:]
    kind = np.uint64 if "U64" in modifiers else np.int64
    return _wide(*words[:2]).astype(kind), _wide(*words[2:4]).astype(kind), words[4:]


@_computes("ISETP", "LT LE GT GE EQ NE AND OR XOR U32 U64 S64 EX")
def _compare(modifiers: Modifiers, *words: Array) -> Words:
    a, b, (other, *of_low_words) = _numbers(modifiers, words)
    result = _COMPARISONS[modifiers[0]](a, b).astype(np.int64)
    if of_low_words:
        result = np.where(a == b, of_low_words[0], result)
    combine = next(_LOGIC[it] for it in modifiers if it in _LOGIC)
    return combine(result, other), combine(result ^ 1, other)


@_computes("SEL", "64")
def _select(_: Modifiers, *words: Array) -> Words:
    half = len(words) // 2
    return [
        np.where(words[-1], a, b) & MASK for a, b in zip(words[:half], words[half:-1], strict=True)
    ]


@_computes("IMNMX VIMNMX", "U32 S32 U64 S64")
def _extreme(modifiers: Modifiers, *words: Array) -> Words:
    a, b, (least, *_) = _numbers(modifiers, words)
    result = np.where(least, np.minimum(a, b), np.maximum(a, b)).astype(np.int64)
    return (result & MASK, result >> 32 & MASK)[: 1 + ("U64" in modifiers or "S64" in modifiers)]


@_computes("VIADDMNMX", "U32 S32")
def _add_extreme(modifiers: Modifiers, a: Array, b: Array, *rest: Array) -> Words:
    return _extreme(modifiers, a + b, *rest)


@_computes("IABS")
def _absolute(_: Modifiers, a: Array) -> Words:
    return (np.abs(signed(a)),)


@_computes("SGXT", "U32")
def _extend(modifiers: Modifiers, a: Array, bits: Array) -> Words:
    bits = np.minimum(bits, 32)
    kept, sign = a & (1 << bits) - 1, 0 if "U32" in modifiers else 1 << bits >> 1
    return ((kept ^ sign) - sign & MASK,)


@_computes("BMSK")
def _bit_mask(_: Modifiers, first: Array, bits: Array) -> Words:
    return ((1 << np.minimum(bits, 32)) - 1 << np.minimum(first, 32) & MASK,)


@_computes("PRMT")
def _permute(_: Modifiers, a: Array, choice: Array, b: Array) -> Words:
    result = choice & 0
    for place in range(4):
        code = choice >> 4 * place
        byte = _wide(a, b) >> 8 * (code & 7) & 0xFF
        result = result | np.where(code & 8, (byte >> 7) * 0xFF, byte) << 8 * place
    return (result,)


def _bits(word: Array) -> Array:
    return word[:, None] >> np.arange(32) & 1


@_computes("POPC")
def _count_ones(_: Modifiers, a: Array) -> Words:
    return (_bits(a).sum(axis=1),)


@_computes("BREV")
def _reverse(_: Modifiers, a: Array) -> Words:
    return (_bits(a) @ (1 << np.arange(32))[::-1],)


@_computes("FLO", "U32 SH")
def _leading_one(modifiers: Modifiers, a: Array) -> Words:
    number = _number(modifiers, a)
    place = np.frexp(np.maximum(number, ~number))[1].astype(np.int64) - 1
    return (np.where(("SH" in modifiers) & (place >= 0), 31 - place, place) & MASK,)


# An integer division begins with an estimate of the reciprocal, which it then corrects.
@_computes("I2F", "U32 U64 RP")
def _to_float(modifiers: Modifiers, a: Array, *high: Array) -> Words:
    number = _wide(a, *high).astype(np.uint64) if high else _number(modifiers, a)
    word = _as_word(number)
    is_short = ("RP" in modifiers) & (_as_float(word).astype(np.longdouble) < number)
    return (word + is_short * np.where(number < 0, -1, 1),)


@_computes("MUFU", "RCP")
def _reciprocal(_: Modifiers, a: Array) -> Words:
    return (_as_word(1 / _as_float(a)),)


@_computes("F2I", "FTZ U32 U64 TRUNC NTZ")
def _to_integer(modifiers: Modifiers, a: Array) -> Words:
    number = np.nan_to_num(_as_float(a).astype(float))
    number = np.trunc(number) if "TRUNC" in modifiers else number.round()
    if "U64" in modifiers:
        high, low = np.divmod(number.clip(0, 2.0**64), 2.0**32)
        return np.where(high > MASK, MASK, low).astype(np.int64), high.clip(0, MASK).astype(
            np.int64
        )
    least = 0 if "U32" in modifiers else -(1 << 31)
    return (number.clip(least, least + MASK).astype(np.int64) & MASK,)


@_computes("P2R", "B1 B2 B3")
def _pack_predicates(modifiers: Modifiers, base: Array, chosen: Array, *predicates: Array) -> Words:
    first = 8 * int(modifiers[0][1]) if modifiers else 0
    places = [first + bit for bit in range(7) if chosen[0] >> bit & 1]
    return (sum(map(operator.lshift, predicates, places), base & ~(chosen << first)),)


@_computes("R2P")
def _unpack_predicates(_: Modifiers, word: Array, chosen: Array) -> Words:
    return [word >> bit & 1 for bit in range(7) if chosen[0] >> bit & 1]


# These are given first which threads are active.
ACROSS_THE_WARP = ("SHFL", "VOTE", "VOTEU", "ELECT")


@_computes("SHFL", "IDX BFLY UP DOWN")
def _shuffle(modifiers: Modifiers, active: Array, a: Array, by: Array, bounds: Array) -> Words:
    threads = np.arange(len(active))
    lane, by, segment = threads % WARP, by % WARP, bounds >> 8 & WARP - 1
    limit = lane & segment | bounds & WARP - 1 & ~segment
    sources = {"IDX": lane & segment | by & ~segment, "BFLY": lane ^ by, "UP": lane - by}
    source = sources.get(modifiers[0], lane + by)
    is_inside = source >= limit if modifiers[0] == "UP" else source <= limit
    taken = threads + np.where(is_inside, source - lane, 0)
    return np.broadcast_to(a, threads.shape)[taken], is_inside.astype(np.int64)


@_computes("VOTE VOTEU", "ANY ALL")
def _vote(modifiers: Modifiers, active: Array, predicate: Array) -> Words:
    ballot, voters = (
        it.reshape(-1, WARP) @ (1 << np.arange(WARP)) for it in (active * predicate, active)
    )
    verdict = ballot == voters if "ALL" in modifiers else ballot != 0
    return ballot.repeat(WARP), verdict.astype(np.int64).repeat(WARP)


@_computes("ELECT")
def _elect(_: Modifiers, active: Array, *__: Array) -> Words:
    first = active.reshape(-1, WARP).argmax(axis=1).repeat(WARP)
    return first.astype(np.int64), (np.arange(len(active)) % WARP == first).astype(np.int64)
