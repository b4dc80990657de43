"""Sorts machine instructions by what they do, from Volta to Blackwell."""

import functools

from kernelprof.model.compiled import Kind

Opcode = tuple[str, ...]

_NAMES: dict[Kind, str] = {
    "fp64": "DADD DMUL DFMA DSETP DMNMX",
    "fp32": "FADD FADD2 FMUL FMUL2 FFMA FFMA2 FADD32I FMUL32I FFMA32I FSETP FSET FSEL FMNMX FMNMX3 "
    "FCHK FSWZADD UFADD UFMUL UFFMA UFSETP UFSEL UFMNMX",
    "fp16": "HADD2 HMUL2 HFMA2 HSETP2 HSET2 HMNMX2 VHMNMX HADD2_32I HMUL2_32I HFMA2_32I",
    "integer": "IMAD IMUL IADD IADD3 IADD32I ISETP IABS IMNMX IDP ISCADD LEA LOP LOP3 SHF SHL SHR "
    "SEL PRMT BMSK BREV FLO POPC SGXT VIADD VIMNMX VIMNMX3 VIADDMNMX VABSDIFF VABSDIFF4 I2I I2IP "
    "UIMAD UIADD3 UISETP UIABS UIMNMX ULEA ULOP ULOP3 USHF USEL UPRMT UFLO UPOPC UBMSK UBREV USGXT "
    "UVIADD UVIMNMX",
    "special": "MUFU F2F F2FP F2I F2IP I2F I2FP FRND UF2F UF2FP UF2I UI2F UI2FP UFRND",
    "tensor": "HMMA IMMA DMMA BMMA QMMA OMMA HGMMA IGMMA QGMMA BGMMA UTCHMMA UTCIMMA UTCQMMA "
    "UTCOMMA",
    "load": "LDG LD LDGSTS UTMALDG UBLKCP TEX TLD TLD4 TXD SULD",
    "store": "STG ST UTMASTG SUST",
    "atomic": "ATOM ATOMG ATOMS RED REDG SUATOM SURED UTMAREDG UBLKRED",
    "shared": "LDS STS LDSM STSM",
    "local": "LDL STL",
    "barrier": "BAR MEMBAR SYNCS UCGABAR_ARV UCGABAR_WAIT",
    "branch": "BRA BRX BRXU JMP JMX CALL RET EXIT BSSY BSYNC BREAK WARPSYNC",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}

CONVERSIONS = ("F2F", "F2I", "I2F", "FRND")


@functools.cache
def kind_of(opcode: Opcode) -> Kind:
    name, *modifiers = opcode
    if (name in CONVERSIONS and "F64" in modifiers) or (
        name == "MUFU" and "64H" in "".join(modifiers)
    ):
        return "fp64"
    if is_move(opcode):
        return "other"
    return _KINDS.get(name, "other")


def is_move(opcode: Opcode) -> bool:
    """The compiler also copies registers by multiplying, to spread the work over its pipes."""
    return opcode[0] in ("MOV", "UMOV", "R2UR") or opcode[:2] == ("IMAD", "MOV")


def reads_float64(opcode: Opcode) -> bool:
    """A conversion names the type of its result first, and leaves out 32-bit integers."""
    if opcode[0] == "F2F":
        return [part for part in opcode if part in ("F16", "BF16", "F32", "F64")][-1:] == ["F64"]
    return opcode[0] == "DMMA" or (kind_of(opcode) == "fp64" and opcode[0] != "I2F")


def writes_float64(opcode: Opcode) -> bool:
    if opcode[0] == "F2F":
        return not reads_float64(opcode)
    return kind_of(opcode) == "fp64" and opcode[0] not in ("F2I", "DSETP", "MUFU")


def registers_moved(opcode: Opcode) -> int:
    """How many registers a load, a store, or an instruction with a 64-bit result fills or reads."""
    wide = "64" in opcode or "WIDE" in opcode or writes_float64(opcode)
    return 8 if "256" in opcode else 4 if "128" in opcode else 2 if wide else 1
