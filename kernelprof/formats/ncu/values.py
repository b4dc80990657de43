"""Reads the metric values of a report's launches into a matrix.

Visiting every metric from Python takes a microsecond each, and a launch has thousands. So protobuf
merges a launch's metrics into one list per type, and the first launch of each layout is visited to
learn which metric each place in those lists belongs to. A metric keeps its type within a report.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from kernelprof.common.columns import Array
from kernelprof.formats.instruction_tables import is_per_instruction
from kernelprof.formats.ncu.messages import message_class
from kernelprof.hardware import opcode_counts
from kernelprof.model.counters import CounterTable, is_plausible, unmeasured

_DEVICE_NAME = "device__attribute_display_name"
FUNCTION_ADDRESSES = "launch__function_pcs"
_NUMBERS = ("f32", "f64", "u32", "u64")


class DamagedError(Exception):
    pass


class _Layout(NamedTuple):
    #: Of the values of all types in _NUMBERS, one type after another.
    columns: Array
    #: Places among the launch's metrics.
    valueless: list[int]
    per_opcode: int | None
    with_modifiers: int | None
    device_name: int | None
    #: By name, those that tell of single instructions.
    per_instruction: dict[str, int]


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


@functools.lru_cache(maxsize=64)  # the few that are asked for seldom change
def _value(metric: bytes) -> Any:
    return message_class("Metric").FromString(metric).value


def instances(metric: bytes) -> tuple[list[Any], list[Any]]:
    """The key of each of a metric's instances, and its value."""
    raw = message_class("Metric").FromString(metric).instances
    parsed = list(map(message_class("Instance").FromString, raw))
    return [it.key for it in parsed], [
        max(getattr(it.value, kind) for kind in _NUMBERS) for it in parsed
    ]


def _by_opcode(metric: bytes) -> tuple[tuple[bytes, ...], Array]:
    merged = message_class("MergedInstances").FromString(metric).instances
    opcodes = tuple(merged.key.text)
    counts = merged.value.u64 or merged.value.f64
    if len(counts) != len(opcodes):  # they differ in type, or some lack a value
        keys, counts = instances(metric)
        opcodes = tuple(key.text for key in keys)
    return opcodes, np.array(counts, float)


class Values:
    def __init__(self, names: list[str]) -> None:
        """`names` is the report's string table."""
        self._names = names
        self._column_of: dict[str, int] = {}
        self._opcode_columns: dict[tuple[bytes, ...], Array] = {}
        self._summers: dict[tuple[bytes, ...], tuple[Array, Array]] = {}
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._cells: list[tuple[int, Array, Array]] = []
        self._launches = 0

    def add(self, raw: bytes, kernel: Any) -> tuple[str | None, dict[str, bytes]]:
        """Takes a kernel result and its ShallowKernel.

        Returns the name of its device, and the metrics that tell of single instructions.
        """
        merged = message_class("MergedKernel").FromString(raw).metrics
        lists = [getattr(merged.value, kind) for kind in _NUMBERS]
        key = (np.asarray(merged.name).tobytes(), len(merged.value.text), *map(len, lists))
        metrics, layout = kernel.metrics, self._layouts.get(key)
        if layout is None or any(_value(metrics[place]).ByteSize() for place in layout.valueless):
            layout = self._layouts[key] = self._learn(metrics)
        values = np.concatenate([np.asarray(one, float) for one in lists if one] or [np.empty(0)])
        if len(values) != len(layout.columns):
            raise DamagedError("a metric has several values")
        self._cells.append((self._launches, layout.columns, values))
        if layout.per_opcode is not None:
            self._add_opcodes(metrics[layout.per_opcode])
        if layout.with_modifiers is not None:
            self._add_sums(metrics[layout.with_modifiers])
        self._launches += 1
        device = None if layout.device_name is None else _value(metrics[layout.device_name]).text
        found = {name: metrics[place] for name, place in layout.per_instruction.items()}
        return text(device) if device else None, found

    def _column(self, name: str) -> int:
        return self._column_of.setdefault(name, len(self._column_of))

    def _learn(self, metrics: Any) -> _Layout:
        columns: dict[str, list[int]] = {kind: [] for kind in _NUMBERS}
        places, valueless, per_instruction = {}, [], {}
        for place, metric in enumerate(map(message_class("Metric").FromString, metrics)):
            if metric.name >= len(self._names):
                raise DamagedError(f"the name of metric {metric.name} is missing")
            name, fields = self._names[metric.name], metric.value.ListFields()
            places[name] = place
            if is_per_instruction(name) or name == FUNCTION_ADDRESSES:
                per_instruction[name] = place
            if not fields:
                valueless.append(place)
            elif (kind := fields[0][0].name) in columns:
                columns[kind].append(self._column(name))
        ordered = np.array([column for kind in _NUMBERS for column in columns[kind]], np.intp)
        opcodes = places.get(opcode_counts.PER_OPCODE), places.get(opcode_counts.WITH_MODIFIERS)
        return _Layout(ordered, valueless, *opcodes, places.get(_DEVICE_NAME), per_instruction)

    def _add_opcodes(self, metric: bytes) -> None:
        """Its instances become metrics of their own."""
        opcodes, counts = _by_opcode(metric)
        if opcodes not in self._opcode_columns:
            found = [self._column(opcode_counts.opcode(text(opcode))) for opcode in opcodes]
            self._opcode_columns[opcodes] = np.array(found, np.intp)
        self._cells.append((self._launches, self._opcode_columns[opcodes], counts))

    def _add_sums(self, metric: bytes) -> None:
        opcodes, counts = _by_opcode(metric)
        if opcodes not in self._summers:
            parts = [opcode_counts.contribution(text(opcode)) or (None, 0) for opcode in opcodes]
            names = list(dict.fromkeys(name for name, _ in parts if name))
            weights = [[weight * (own == name) for own, weight in parts] for name in names]
            columns = np.array([self._column(name) for name in names], np.intp)
            self._summers[opcodes] = columns, np.reshape(weights, (len(names), len(parts)))
        columns, summer = self._summers[opcodes]
        self._cells.append((self._launches, columns, summer @ counts))

    def mark(self, name: str, launches: list[int]) -> None:
        """Gives those launches a metric of our own, with the value 1."""
        self._cells += ((it, np.array([self._column(name)]), np.ones(1)) for it in launches)

    def table(self) -> CounterTable:
        values = unmeasured(self._launches, len(self._column_of))
        for launch, columns, found in self._cells:
            values[launch][columns] = found
        values[~is_plausible(values)] = np.nan
        return CounterTable(tuple(self._column_of), np.arange(self._launches), values)
