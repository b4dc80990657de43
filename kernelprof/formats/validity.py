"""Holds what any reader made to what statistics, rules and writers take for granted."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kernelprof.analysis.unrecorded import with_unrecorded
from kernelprof.common import columns
from kernelprof.common.columns import NULL
from kernelprof.common.input_limits import (
    EARLIEST_NS,
    LATEST_NS,
    MOST_COUNTER,
    MOST_TOTAL,
    check_devices,
)
from kernelprof.formats.source import DAMAGE, reading
from kernelprof.model.device import Device
from kernelprof.model.recording import TIMERS, Part, Recording, joined_warnings, untimed_warning
from kernelprof.model.samples import Samples
from kernelprof.model.vocabulary import COPY_KINDS, MEMSET, STYLES

_NEVER_NULL = {
    "launches": ("name", "timer"),
    "copies": ("kind",),
    "regions": ("path", "start_ns", "host_ns"),
    "ranges": ("name", "style", "start_ns"),
    "api": ("name",),
    "allocations": ("start_ns",),
}
_WORDS = {"timer": TIMERS, "kind": (*COPY_KINDS, MEMSET), "style": STYLES}
_TIMED = ("launches", "copies", "api")
_AMOUNTS = ("duration_ns", "host_ns", "gpu_ns", "bytes")


@contextlib.contextmanager
def checking(path: Path, open_part: Callable[[], AbstractContextManager[Part]]) -> Iterator[Part]:
    with reading(path, *DAMAGE), open_part() as part:
        yield _Checked(part)


class _Checked:
    """Raises ValueError for what cannot be."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._untimed: dict[str, int] = {}

    def facts(self) -> Recording:
        facts = self._part.facts()
        check_devices(len(facts.devices))
        for device in facts.devices:
            _check_device(device)
        for samples in facts.benchmarks:
            _check_samples(samples)
        _require(_is_within(facts.dropped_records, 0, MOST_TOTAL), "the count of dropped records")
        if facts.origin_ns is not None:
            _require(_is_within(facts.origin_ns, EARLIEST_NS, LATEST_NS), "its starting time")
        if untimed := sum(self._untimed.values()):
            warnings = joined_warnings([*facts.warnings, untimed_warning(untimed)])
            facts = replace(facts, warnings=warnings)
        return with_unrecorded(facts, self)

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        table = self._part.table(name, columns)
        if name in _TIMED and "duration_ns" in table.column_names:
            table = self._without_false_times(name, table)
        for index, field in enumerate(table.schema if len(table) else ()):
            if (mended := self._column(name, field.name, table[index])) is not None:
                table = table.set_column(index, field, mended)
        return table

    def _without_false_times(self, name: str, table: pa.Table) -> pa.Table:
        """The GPU's timestamps can run backwards, and are both zero for what it could not time."""
        durations = columns.read_integers(table["duration_ns"])
        false = (durations <= 0) & (durations != NULL)
        if false.any():
            has_starts = "start_ns" in table.column_names
            starts = (table if has_starts else self._part.table(name, ["start_ns"]))["start_ns"]
            false &= (durations < 0) | (columns.read_integers(starts) == 0)
        self._untimed[name] = int(false.sum())
        for index, field in enumerate(table.schema if false.any() else ()):
            if field.name in ("start_ns", "duration_ns"):
                values = np.where(false, NULL, columns.read_integers(table[index]))
                table = table.set_column(index, field, columns.integers(values))
        return table

    def _column(self, table: str, name: str, column: Any) -> pa.Array | None:
        """Returns another if some values only count as not measured."""
        what = f"a {name} among its {table}"
        if name in _NEVER_NULL[table] and column.null_count:
            raise ValueError(f"{what} is missing")
        if column.null_count == len(column):
            return None
        if name in _WORDS:
            _require(set(columns.read_texts(column)[1]) <= {*_WORDS[name]}, what)
        elif column.type == pa.float64():  # declared work, which is whatever the program said
            values = columns.read(column)
            absent = ~((values >= 0) & (values < MOST_COUNTER))
            return columns.numbers(values, absent) if absent.sum() > column.null_count else None
        elif name == "start_ns":
            values = columns.read_integers(column)
            early = np.count_nonzero(values < EARLIEST_NS)
            _require(early == column.null_count and values.max() <= LATEST_NS, what)
        elif name in _AMOUNTS:
            values = columns.read_integers(column)
            _require(values.sum(dtype=float, where=values > 0) <= MOST_TOTAL, what)
            if np.count_nonzero(values < 0) > column.null_count:
                _require(name == "gpu_ns", what)  # a sum of times that ran backwards
                return columns.integers(np.where(values < 0, NULL, values))
        return None


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} cannot be right")


def _is_within(value: object, low: int, high: int, kinds: Any = int) -> bool:
    return isinstance(value, kinds) and low <= value <= high


def _check_device(device: Device) -> None:
    index, name, capability, *sizes = vars(device).values()
    _require(_is_within(index, -(2**15), 2**15), "the number of a GPU")
    _require(name.encode() is not None, "the name of a GPU")
    _require(all(_is_within(part, 0, 999) for part in capability or ()), "a compute capability")
    known = (size for size in sizes if size not in (None, 0))
    _require(all(_is_within(size, 1, MOST_TOTAL, int | float) for size in known), "a GPU's size")


def _check_samples(samples: Samples) -> None:
    times, rounds = np.array(samples.times_ns, float), np.array(samples.rounds, np.int64)
    holds = len(times) == len(rounds) > 0 and ((times >= 0) & (times <= MOST_TOTAL)).all()
    _require(holds and samples.timer in TIMERS, f"the benchmark {samples.name!r}")
    _require(_is_within(samples.clock_mhz or 0, 0, MOST_TOTAL), "a benchmark's clock")
