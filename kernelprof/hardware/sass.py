"""What the 16 bytes of a machine instruction say of its waits, from Volta to Blackwell.

nvdisasm prints no scoreboards, is optional, and refuses Volta, so these few fields are read here.
A test holds the names, the registers and the branch targets to its listings.
"""

from kernelprof.hardware.opcodes import kind_of
from kernelprof.model.compiled import Kind

SIZE = 16
#: Older chips encode their instructions otherwise.
OLDEST_CC = 70
UNKNOWN = "?"

_OPCODES = """
002 MOV 003 P2R 004 R2P 005 CS2R 006 VOTE 007 SEL 008 FSEL 009 FMNMX 00a FSET 00b FSETP 00c ISETP
010 IADD3 011 LEA 012 LOP3 013 IABS 014 VABSDIFF 016 PRMT 017 IMNMX 019 SHF 01a SGXT 01b BMSK
01c PLOP3 020 FMUL 021 FADD 023 FFMA 024 IMAD 025 IMAD 026 IDP 027 IMAD 028 DMUL 029 DADD 02a DSETP
02b DFMA 02f ELECT 030 HADD2 031 HFMA2 032 HMUL2 033 HSET2 034 HSETP2 035 HFMA2 036 VIADD 037 IMMA
03a MOVM 03b LDSM 03c HMMA 03e F2FP 03f DMMA 040 HMNMX2 044 STSM 045 I2FP 046 VIADDMNMX 048 VIMNMX
04a UVIMNMX 051 UFSEL 082 UMOV 086 VOTEU 087 USEL 08c UISETP 090 UIADD3 091 ULEA 092 ULOP3 096 UPRMT
099 USHF 09c UPLOP3 0a4 UIMAD 0a5 UIMAD 0b9 ULDC 0bd UFLO 0bf UPOPC 0ca R2UR 0cb CS2UR
100 FLO 101 BREV 102 FCHK 104 F2F 105 F2I 106 I2F 107 FRND 108 MUFU 109 POPC 110 F2F 111 F2I 112 I2F
113 FRND 118 NOP 119 S2R 11a DEPBAR 11c B2R 11d BAR 141 BSYNC 142 BREAK 143 CALL 144 CALL 145 BSSY
146 YIELD 147 BRA 148 WARPSYNC 149 BRX 14a JMP 14c JMX 14d EXIT 14e LEPC 150 RET 155 BMOV 156 BMOV
15c BPT 15d NANOSLEEP 160 TEX 161 TEX 164 TLD4 166 TLD 167 TLD 16d TXD
180 LD 181 LDG 182 LDC 183 LDL 184 LDS 185 ST 186 STG 187 STL 188 STS 189 SHFL 18a ATOM 18b ATOM
18c ATOMS 18d ATOMS 18e RED 18f CCTL 192 MEMBAR 199 SULD 19d SUST 1a1 MATCH 1a2 ATOM 1a3 ATOMG
1a6 REDG 1a7 SYNCS 1a8 ATOMG 1a9 ATOMG 1aa QSPC 1ab ERRBAR 1ac LDCU 1ae LDGSTS 1af LDGDEPBAR
1b2 SYNCS 1b4 UTMALDG 1b5 UTMASTG 1c2 R2UR 1c3 S2UR 1c4 REDUX 1c5 WARPGROUP 1c6 FENCE 1f0 HGMMA
1f1 IGMMA 1f3 QGMMA
""".split()  # noqa: SIM905
_NAMES = {int(code, 16): name for code, name in zip(_OPCODES[::2], _OPCODES[1::2], strict=True)}
_BLACKWELL_NAMES = _NAMES | {0x035: "IADD"}

_FUNCTIONS = ("COS", "SIN", "EX2", "LG2", "RCP", "RSQ", "RCP64H", "RSQ64H", "SQRT", "TANH")

_RELATIVE_CALL = 0x144
_NO_REGISTER, _ALWAYS, _NO_SCOREBOARD = 255, 7, 7
#: The form of arithmetic that has no constant among its operands.
_REGISTERS_ONLY = 1
_THREE_OPERANDS = {
    "IADD3",
    "LEA",
    "LOP3",
    "PRMT",
    "SHF",
    "FFMA",
    "IMAD",
    "IDP",
    "DFMA",
    "HFMA2",
    "VIADDMNMX",
    "VABSDIFF",
}
_ONE_OPERAND = {"MOV", "IABS", "FLO", "BREV", "POPC", "MUFU", "F2F", "F2I", "I2F", "I2FP", "FRND"}
_COMPARISONS = {"ISETP", "FSETP", "DSETP", "HSETP2", "PLOP3"}
_SELECTIONS = {"SEL", "FSEL", "BRA", *_COMPARISONS}
_ARITHMETIC: tuple[Kind, ...] = ("fp64", "fp32", "fp16", "integer", "special")
_MEMORY: tuple[Kind, ...] = ("load", "store", "atomic", "shared", "local")


class Sass:
    """One instruction. Its registers and predicates are named as in a listing, such as "R4"."""

    __slots__ = ("_bits", "_cc", "kind", "name")

    def __init__(self, encoded: bytes, cc: int) -> None:
        self._bits, self._cc = int.from_bytes(encoded, "little"), cc
        self.name = (_BLACKWELL_NAMES if cc >= 100 else _NAMES).get(self._field(0, 9), UNKNOWN)
        self.kind = kind_of(tuple(self.opcode.split(".")))

    @property
    def opcode(self) -> str:
        """Its name, and for the special function unit the function."""
        if self.name != "MUFU":
            return self.name
        return ".".join([self.name, *_FUNCTIONS[self._field(74, 4) :][:1]])

    def _field(self, first: int, width: int) -> int:
        return self._bits >> first & (1 << width) - 1

    @property
    def stall_cycles(self) -> int:
        """How long its warp pauses after it."""
        return self._field(105, 4)

    @property
    def result_scoreboard(self) -> int:
        """A mask with the scoreboard that it holds until its result is there, if any."""
        return 1 << self._field(110, 3) & ~(1 << _NO_SCOREBOARD)

    @property
    def operand_scoreboard(self) -> int:
        """Likewise until it has read its registers, which may then be overwritten."""
        return 1 << self._field(113, 3) & ~(1 << _NO_SCOREBOARD)

    @property
    def clears(self) -> int:
        """A mask of the scoreboards that nothing holds once it has issued."""
        return (
            self.awaits if self.name != "DEPBAR" or not self._field(38, 6) else self._field(116, 6)
        )

    @property
    def awaits(self) -> int:
        """A mask of the scoreboards that it waits for. DEPBAR can wait for part of one."""
        return self._field(116, 6) | (self.name == "DEPBAR") << self._field(44, 3)

    @property
    def falls_through(self) -> bool:
        if self.name not in ("BRA", "BRX", "JMP", "JMX", "EXIT", "RET"):
            return True
        # A branch may also have a condition among its operands, or be taken only on divergence.
        has_condition = self._field(87, 5) != _ALWAYS or (self.name == "BRA" and self._field(32, 2))
        return self._field(12, 4) != _ALWAYS or bool(has_condition)

    @property
    def jump(self) -> int | None:
        """For a branch or a relative call, its target in bytes from the next instruction."""
        if self.name != "BRA" and self._field(0, 9) != _RELATIVE_CALL:
            return None
        words = self._field(34, 48) - (self._field(81, 1) << 48)
        return 4 * (words << 8 | self._field(16, 8) if self._cc >= 90 else words)

    @property
    def is_uniform(self) -> bool:
        return self.name.startswith("U")

    @property
    def writes(self) -> set[str]:
        """The first register or predicate of its result, if it is a move or arithmetic."""
        if self.name in _COMPARISONS:
            return self._predicates(81)
        computes = self.kind in _ARITHMETIC or self.name == "MOV"
        return (
            self._registers(16)
            if computes and not self.is_uniform and self.name != "FCHK"
            else set()
        )

    @property
    def reads(self) -> set[str]:
        """The first register of each operand, and its predicates. Uniform ones are left out."""
        if self.is_uniform:
            return set()
        found = self._predicates(12, *[87] * (self.name in _SELECTIONS and not self._is_on_uniform))
        if self.kind in _MEMORY:
            stores = self.name in ("STG", "STS", "STL", "RED", "REDG", "ATOMG")
            return found | self._registers(24, *[32] * stores)
        if self.kind not in _ARITHMETIC and self.name != "MOV":
            return found
        has_second = self._field(9, 3) == _REGISTERS_ONLY
        fields = [24] * (self.name not in _ONE_OPERAND) + [64] * (self.name in _THREE_OPERANDS)
        return found | self._registers(*fields, *[64 if self.name == "DADD" else 32] * has_second)

    @property
    def _is_on_uniform(self) -> bool:
        return self.name == "BRA" and bool(self._field(91, 1))

    def _registers(self, *fields: int) -> set[str]:
        return {f"R{it}" for first in fields if (it := self._field(first, 8)) != _NO_REGISTER}

    def _predicates(self, *fields: int) -> set[str]:
        return {f"P{it}" for first in fields if (it := self._field(first, 3)) != _ALWAYS}


def decode(code: bytes, cc: int) -> list[Sass]:
    if cc < OLDEST_CC:
        return []
    return [Sass(code[at : at + SIZE], cc) for at in range(0, len(code) - SIZE + 1, SIZE)]
