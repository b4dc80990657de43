"""Finds float64 arithmetic that starts from narrower values and ends in a narrower store.

Instructions that pass float64 values to each other form a web. Like values.py, which feeds it, it
goes in the order of the code.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from kernelprof.compiled.listing import Instruction
from kernelprof.hardware import opcodes

Register = tuple[str, int]

#: These only finish what the code before the call began, so no value is lost from sight in them.
_SLOW_PATH = re.compile(r"__cuda_sm\d+_|^\.L")


@dataclass(eq=False)
class _Web:
    instructions: set[int] = field(default_factory=set)
    #: Of "promoted", "from 64-bit integers", "meant", "stored as float" and "stored as integer".
    facts: set[str] = field(default_factory=set)
    merged_into: "_Web | None" = None

    @property
    def whole(self) -> "_Web":
        web = self
        while web.merged_into:
            web = web.merged_into
        return web

    @property
    def is_accident(self) -> bool:
        # Float32 would not hold a large integer, so one that passes through float64 is left alone.
        is_exact = "stored as integer" in self.facts and "from 64-bit integers" not in self.facts
        is_narrowed = is_exact or "stored as float" in self.facts
        return is_narrowed and "promoted" in self.facts and "meant" not in self.facts


#: A web that a value comes from, and what its store would show: None while it is still float64.
_Tag = tuple[_Web, str | None]


class Promotions:
    def __init__(self) -> None:
        self._tags: dict[Register, frozenset[_Tag]] = {}
        self._webs: list[_Web] = []
        self._loses_sight = False

    def _of(self, registers: Iterable[Register]) -> frozenset[_Tag]:
        return frozenset((w.whole, how) for it in registers for w, how in self._tags.get(it, ()))

    def step(
        self,
        index: int,
        it: Instruction,
        written: list[Register],
        read: list[Register],
        is_meant: bool,
    ) -> None:
        """It `is_meant` if it reads float64 memory or a float64 argument."""
        opcode, kind = it.opcode, opcodes.kind_of(it.opcode)
        tags = self._of(read)
        if kind == "fp64":
            tags = frozenset([self._arithmetic(index, opcode, tags, is_meant)])
        elif kind in ("store", "atomic") or opcode[0] == "STS":
            self._store(opcode, read[-1:] if not it.operands.endswith("RZ") else [])
        elif kind == "local" or (opcode[0] == "CALL" and not _SLOW_PATH.search(it.target or "")):
            self._loses_sight = True
        is_loaded = kind in ("load", "atomic", "shared", "local")
        self._tags |= dict.fromkeys(written, frozenset() if is_loaded else tags)

    def _arithmetic(
        self, index: int, opcode: opcodes.Opcode, tags: frozenset[_Tag], is_meant: bool
    ) -> _Tag:
        self._webs.append(web := _Web({index}, {"meant"} if is_meant else set()))
        for other in (other for other, how in tags if how is None and other is not web):
            other.merged_into = web
            web.instructions |= other.instructions
            web.facts |= other.facts
            other.instructions = set()
        if opcode[0] in ("I2F", "F2F") and opcodes.writes_float64(opcode):
            web.facts |= {"promoted", *["from 64-bit integers"] * (opcode[-1] in ("S64", "U64"))}
            return web, None
        return web, {"F2F": "stored as float", "F2I": "stored as integer"}.get(opcode[0])

    def _store(self, opcode: opcodes.Opcode, data: list[Register]) -> None:
        is_wide = opcodes.registers_moved(opcode) > 1 or "F64" in opcode
        for web, how in self._of(data):
            if how == "stored as float" or (how and not is_wide):
                web.facts.add(how)
            elif not how:
                web.facts.add("meant")

    def accidents(self) -> set[int]:
        webs = [it for it in self._webs if not it.merged_into]
        if self._loses_sight and any("meant" in it.facts for it in webs):
            return set()
        return {index for it in webs if it.is_accident for index in it.instructions}
