"""Reads the metric values of a report's launches into a matrix.

Visiting every metric from Python takes a microsecond each, and a launch has thousands. So protobuf
merges a launch's metrics into one list per type, and the first launch of each layout is visited to
learn which metric each place in those lists belongs to. A metric keeps its type within a report.
"""

from typing import Any, NamedTuple

import numpy as np

from kernelprof.formats.ncu_messages import message_class
from kernelprof.model.columns import Array
from kernelprof.model.counters import CounterTable

#: Its instances become metrics of their own, such as sass__inst_executed_per_opcode[FFMA].
_PER_OPCODE = "sass__inst_executed_per_opcode"
_DEVICE_NAME = "device__attribute_display_name"
_NUMBERS = ("f32", "f64", "u32", "u64")


class DamagedError(Exception):
    pass


class _Layout(NamedTuple):
    #: Of the values of all types in _NUMBERS, one type after another.
    columns: Array
    #: Places among the launch's metrics.
    valueless: list[int]
    per_opcode: int | None
    device_name: int | None


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


class Values:
    def __init__(self, names: list[str]) -> None:
        """`names` is the report's string table."""
        self._names = names
        self._column_of: dict[str, int] = {}
        self._opcode_columns: dict[bytes, int] = {}
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._cells: list[tuple[int, Any, Array]] = []
        self._launches = 0

    def add(self, raw: bytes, kernel: Any) -> str | None:
        """Takes a kernel result and its parsed form, and returns the name of its device."""
        merged = message_class("MergedKernel").FromString(raw).metrics
        lists = [getattr(merged.value, kind) for kind in _NUMBERS]
        key = (np.asarray(merged.name).tobytes(), len(merged.value.text), *map(len, lists))
        metrics, layout = kernel.metrics, self._layouts.get(key)
        if layout is None or any(metrics[place].value.ByteSize() for place in layout.valueless):
            layout = self._layouts[key] = self._learn(metrics)
        values = np.concatenate([np.asarray(one, float) for one in lists])
        if len(values) != len(layout.columns):
            raise DamagedError("a metric has several values")
        self._cells.append((self._launches, layout.columns, values))
        if layout.per_opcode is not None:
            self._add_opcodes(metrics[layout.per_opcode])
        self._launches += 1
        return None if layout.device_name is None else text(metrics[layout.device_name].value.text)

    def _column(self, name: str) -> int:
        return self._column_of.setdefault(name, len(self._column_of))

    def _learn(self, metrics: Any) -> _Layout:
        columns: dict[str, list[int]] = {kind: [] for kind in _NUMBERS}
        places, valueless = {}, []
        for place, metric in enumerate(metrics):
            if metric.name >= len(self._names):
                raise DamagedError(f"the name of metric {metric.name} is missing")
            name, fields = self._names[metric.name], metric.value.ListFields()
            places[name] = place
            if not fields:
                valueless.append(place)
            elif (kind := fields[0][0].name) in columns:
                columns[kind].append(self._column(name))
        ordered = np.array([column for kind in _NUMBERS for column in columns[kind]], np.intp)
        return _Layout(ordered, valueless, places.get(_PER_OPCODE), places.get(_DEVICE_NAME))

    def _add_opcodes(self, metric: Any) -> None:
        columns, counts = [], []
        for instance in map(message_class("Instance").FromString, metric.instances):
            opcode, count = instance.key.text, instance.value
            if opcode not in self._opcode_columns:
                self._opcode_columns[opcode] = self._column(f"{_PER_OPCODE}[{text(opcode)}]")
            columns.append(self._opcode_columns[opcode])
            counts.append(count.u64 or count.f64 or count.u32 or count.f32)
        self._cells.append((self._launches, columns, np.array(counts, float)))

    def table(self) -> CounterTable:
        values = np.full((self._launches, len(self._column_of)), np.nan)
        for launch, columns, found in self._cells:
            values[launch, columns] = found
        values[np.isinf(values)] = np.nan
        return CounterTable(tuple(self._column_of), np.arange(self._launches), values)
