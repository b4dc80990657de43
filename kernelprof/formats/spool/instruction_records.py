"""Turns the native core's samples and counts per instruction into tables."""

import contextlib
import functools
from collections import defaultdict
from pathlib import Path

import numpy as np

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.errors import KernelprofError
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.formats.instruction_tables import (
    InstructionTables,
    Loaded,
    is_per_instruction,
    is_stall,
)
from kernelprof.formats.parts import Place
from kernelprof.formats.source_text import read_source
from kernelprof.formats.spool.layout import Spool
from kernelprof.model.notice import Notice

#: Records have offsets for addresses, so each function is given a stretch of this size.
_ROOM = 1 << 32


class _Code:
    """A spool's cubins, their twins and their source."""

    def __init__(self, spool: Spool) -> None:
        self._is_own = spool.is_own
        self.tables = InstructionTables(functools.cache(self._read_text))
        self._texts = dict(note.split("\t", 1) for note in spool.notes.get("source", ()))
        self._by_crc: dict[int, list[Cubin]] = defaultdict(list)
        self._twins: dict[str, list[Cubin]] = defaultdict(list)
        by_module: dict[str, Cubin] = {}
        for crc, data in dict.fromkeys(spool.cubins()):
            if cubin := self.tables.cubin(data):
                self._by_crc[crc].append(by_module.setdefault(cubin.module, cubin))
        for module, symbol in (note.split(" ", 1) for note in spool.notes.get("twin", ())):
            self._twins[symbol] += filter(None, [by_module.get(module)])

    def _read_text(self, file: str) -> str | None:
        if file not in self._texts and self._is_own:
            with contextlib.suppress(KernelprofError):
                return read_source(Path(file))
        return self._texts.get(file)

    def _twin(self, cubin: Cubin, function: str) -> Cubin | None:
        code = cubin.code(function)
        return next((it for it in self._twins[function] if it.namesake(code, function)), None)

    def cubin(self, crc: int, function: str) -> Cubin | None:
        """Cubins that differ in a few bytes share a CRC. Those with a twin are the likelier."""
        named = [it for it in self._by_crc[crc] if function in it.functions]
        likely = [it for it in named if self._twin(it, function)] or named
        if len({it.code(function) for it in likely}) > 1:
            message = (
                f"CUPTI cannot tell {len(likely)} versions of {function} apart, so it has no "
                "lines. Give each version a name of its own."
            )
            self.tables.notices[Notice("missing_lines", message)] = None
            return None
        if likely and (twin := self._twin(likely[0], function)):
            self.tables.take_lines(likely[0], twin)
        return likely[0] if likely else None


def _groups(rows: Array, *keys: str) -> list[Array]:
    _, group = np.unique(rows[list(keys)], return_inverse=True)
    return columns.runs(group)


def _name_cubins_alike(records: Array, is_sample: Array) -> None:
    """Nothing says that counts name a cubin by the same CRC as samples do."""
    for rows in _groups(records, "kernel", "function"):
        sampled = np.unique(records["crc"][rows[is_sample[rows]]])
        if len(sampled) == 1:
            records["crc"][rows] = sampled[0]


def instruction_tables(spool: Spool, place: Place) -> InstructionTables:
    code, symbols = _Code(spool), spool.symbols
    records = spool.records("instructions", spool.chunks)
    records = records[np.array([*map(is_per_instruction, symbols)], bool)[records["metric"]]]
    _name_cubins_alike(records, np.array([*map(is_stall, symbols)], bool)[records["metric"]])
    # A module's twin must be known before the first of its functions is given lines.
    cubins = {
        (crc, function): code.cubin(crc, symbols[function])
        for crc, function in np.unique(records[["crc", "function"]]).tolist()
    }
    for launch in (records[rows] for rows in _groups(records, "correlation", "kernel")):
        functions, owners = np.unique(launch[["crc", "function"]], return_inverse=True)
        addresses = (owners + 1) * _ROOM + launch["pc_offset"]
        code.tables.add(
            {"correlation": int(launch["correlation"][0]), "symbol": symbols[launch["kernel"][0]]},
            place._asdict(),
            {
                symbols[launch["metric"][rows[0]]]: (addresses[rows], launch["value"][rows])
                for rows in _groups(launch, "metric")
            },
            [
                Loaded(index * _ROOM, _ROOM, symbols[function], cubins[crc, function])
                for index, (crc, function) in enumerate(functions.tolist(), 1)
            ],
        )
    return code.tables
