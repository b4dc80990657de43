"""Which unit an x86 instruction runs on."""

import functools
import re
from typing import NamedTuple

from iced_x86 import (
    CpuidFeature,
    EncodingKind,
    Instruction,
    Mnemonic,
    OpCodeInfo,
    OpCodeOperandKind,
    OpKind,
)

from kernelprof.model.cpu import SCALAR_FLOAT, Unit


class Kind(NamedTuple):
    unit: Unit
    bits: int | None = None
    family: str | None = None


SCALAR, FLOAT = Kind("scalar"), Kind("scalar", None, SCALAR_FLOAT)


def _names(constants: object) -> dict[object, str]:
    return {value: name for name, value in vars(constants).items() if name.isupper()}


_FEATURES, _MNEMONICS, _OPERANDS = map(_names, (CpuidFeature, Mnemonic, OpCodeOperandKind))

_VECTOR_OPERAND = re.compile("[XYZ]MM|MEM_VSIB")
# Packed integers (vpdpbusd, pmaxsd) and broadcasts have such endings too.
_ON_ONE_FLOAT = re.compile("(?!V?P|VP4|VBROADCAST).*S[SDH](2U?SI)?")
_MOVES_ONE_INTEGER = re.compile("V?MOV[WDQ]")
#: Features that an instruction needs beside its own.
_GENERAL = ("AVX512VL", "AVX", "AVX512F")

# Scalar code also uses these, to copy and clear a register, and to change a sign.
_COPIES = re.compile("V?MOV(AP[SD]|DQA(32|64)?)")
_MASKS = re.compile("V?((X?OR|ANDN?|BLENDV)P[SD]|PXOR)")
_BOOKKEEPING = re.compile("ADD|SUB|INC|DEC|CMP|TEST|MOV|J(?!MP).*")
_TOUCHES_NO_MEMORY = re.compile("LEA|NOP|PREFETCH.*")

_kinds: dict[object, Kind] = {}


def kind_of(instruction: Instruction) -> Kind:
    code = instruction.code
    if code not in _kinds:
        features = [_FEATURES[feature] for feature in instruction.cpuid_features()]
        _kinds[code] = _classify(instruction.op_code(), features)
    return _kinds[code]


def _classify(form: OpCodeInfo, features: list[str]) -> Kind:
    """Operands count as well as features, as `mfence` is SSE2 and `kmovw` is encoded like AVX."""
    mnemonic = _MNEMONICS[form.mnemonic]
    operands = [_OPERANDS[operand] for operand in form.op_kinds()]
    family = next((f for f in reversed(features) if f not in _GENERAL), features[-1])
    if family.startswith("AMX"):
        return Kind("amx", None, family)
    if not any(map(_VECTOR_OPERAND.match, operands)) and not mnemonic.startswith("VFPCLASS"):
        if any(operand.startswith("K_") for operand in operands):
            return Kind("avx512", None, family)
        if any(operand.startswith("MM_") for operand in operands):
            return Kind("sse", 64, "MMX")
        return FLOAT if any(feature.startswith("FPU") for feature in features) else SCALAR
    if _ON_ONE_FLOAT.fullmatch(mnemonic):
        return FLOAT
    if _MOVES_ONE_INTEGER.fullmatch(mnemonic):
        return SCALAR
    if form.encoding == EncodingKind.LEGACY:
        return Kind("sse", 128, family)
    return Kind("avx512" if form.encoding == EncodingKind.EVEX else "avx", 128 << form.l, family)


@functools.cache
def _is(pattern: re.Pattern[str], mnemonic: object) -> bool:
    return bool(pattern.fullmatch(_MNEMONICS[mnemonic]))


def touches_memory(instruction: Instruction) -> bool:
    operands = map(instruction.op_kind, range(instruction.op_count))
    return OpKind.MEMORY in operands and not _is(_TOUCHES_NO_MEMORY, instruction.mnemonic)


def is_bookkeeping(instruction: Instruction) -> bool:
    """Whether it counts, compares or branches, and so finishes with the instruction before."""
    mnemonic = instruction.mnemonic
    return _is(_TOUCHES_NO_MEMORY, mnemonic) or (
        _is(_BOOKKEEPING, mnemonic) and not touches_memory(instruction)
    )


def may_serve_scalars(instruction: Instruction) -> bool:
    mnemonic = instruction.mnemonic
    return kind_of(instruction).bits == 128 and (
        _is(_MASKS, mnemonic) or (_is(_COPIES, mnemonic) and not touches_memory(instruction))
    )
