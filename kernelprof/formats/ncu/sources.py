"""Reads a report's cubins and source files, and its launches' counts per instruction."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelprof.formats.cubin.elf import Cubin, CubinError
from kernelprof.formats.instruction_tables import Counts, InstructionTables, Loaded
from kernelprof.formats.ncu.messages import message_class
from kernelprof.formats.ncu.values import FUNCTION_ADDRESSES, instances, text
from kernelprof.formats.source_text import decoded

#: Stands for the size of a function whose cubin is missing.
_LARGEST_FUNCTION = 1 << 24


@dataclass
class _Module:
    binary: bytes = b""
    cubin: Cubin | None = None
    #: By load address.
    functions: dict[int, str] = field(default_factory=dict)


def _counts(metric: bytes) -> Counts:
    merged = message_class("MergedInstances").FromString(metric).instances
    addresses, values = merged.key.u64, merged.value.u64
    if len(addresses) != len(values):  # they differ in type, or some lack a value
        keys, values = instances(metric)
        addresses, values = [key.u64 for key in keys], list(map(int, values))
    found = np.array([addresses, values], np.uint64)
    if (found >> 63).any():
        raise OverflowError("an instruction's address or count is out of range")
    return found[0].astype(np.int64), found[1].astype(np.int64)


class Sources:
    def __init__(self) -> None:
        self._modules: dict[int, _Module] = {}
        self._texts: dict[str, bytes] = {}
        self.tables = InstructionTables(self._text)

    def _text(self, file: str) -> str | None:
        return decoded(found) if (found := self._texts.get(_plain(file))) else None

    def add_source(self, source: Any) -> None:
        """A module comes again, without its cubin, when more of its functions have run."""
        module = self._modules.setdefault(source.id, _Module())
        if source.binary and source.binary != module.binary:
            module = self._modules[source.id] = _Module(source.binary)
        module.functions |= {it.address: text(it.symbol) for it in source.functions.functions}
        self._texts |= {_plain(text(it.path)): it.text for it in source.files.files if it.text}

    def add_launch(
        self, launch: dict[str, Any], number: int, module: int, metrics: Mapping[str, bytes]
    ) -> None:
        """A launch that has counts is given its `number` as the `correlation` that joins them."""
        measured = {name: it for name, it in metrics.items() if name != FUNCTION_ADDRESSES}
        merged = message_class("MergedInstances").FromString(b"".join(measured.values()))
        if not merged.HasField("instances"):
            return
        counts = {name: _counts(metric) for name, metric in measured.items()}
        launch["correlation"] = number
        addresses = instances(metrics.get(FUNCTION_ADDRESSES, b""))[1]
        functions = self._functions(self._modules.get(module, _Module()), addresses)
        keys = {"correlation": number, "symbol": launch["symbol"]}
        self.tables.add(keys, {"pid": launch["pid"]}, counts, functions)

    def _functions(self, module: _Module, addresses: list[int]) -> list[Loaded]:
        if module.binary and not module.cubin:
            module.cubin = self.tables.cubin(module.binary)
        named, cubin = module.functions, module.cubin
        try:
            if cubin and not named:  # an old report, whose symbols have their load addresses
                named = {at: name for name, at in cubin.starts.items() if at in addresses}
        except CubinError as error:
            self.tables.note_damage(error)
        return [
            Loaded(address, cubin.size(name) if cubin else _LARGEST_FUNCTION, name, cubin)
            for address, name in sorted(named.items())
        ]


def _plain(path: str) -> str:
    """Spells a path as a line table and a report agree on it, on Windows too."""
    return posixpath.normpath(path.replace("\\", "/"))
