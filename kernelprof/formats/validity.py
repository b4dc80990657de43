"""Holds what any reader made to what statistics, rules and writers take for granted."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array
from kernelprof.common.input_limits import (
    EARLIEST_NS,
    LATEST_NS,
    MOST_COUNTER,
    MOST_TOTAL,
    check_devices,
)
from kernelprof.formats.parts import Part
from kernelprof.formats.source import DAMAGE, reading
from kernelprof.model import notice
from kernelprof.model.device import Device
from kernelprof.model.recording import INSTRUCTION_COUNTS, TIMERS, Recording, schema_of
from kernelprof.model.samples import Samples
from kernelprof.model.vocabulary import COPY_KINDS, MEMSET, STYLES

_NEVER_NULL = {
    "launches": ("name", "timer"),
    "copies": ("kind",),
    "regions": ("path", "start_ns", "host_ns"),
    "ranges": ("name", "style", "start_ns"),
    "api": ("name",),
    "allocations": ("start_ns",),
    "instructions": ("function", "pc_offset"),
    "stalls": ("function", "pc_offset", "reason", "samples"),
    "modules": ("module",),
    "source_files": ("file",),
    "operators": ("operator", "name"),
    "stacks": ("stack",),
    "origins": (),
}
_WORDS = {"timer": TIMERS, "kind": (*COPY_KINDS, MEMSET), "style": STYLES}
_TIMED = ("launches", "copies", "api")
_SPAN = ("start_ns", "duration_ns")
_AMOUNTS = ("duration_ns", "host_ns", "gpu_ns", "bytes", "not_issued_samples", *INSTRUCTION_COUNTS)


@contextlib.contextmanager
def checking(path: Path, open_part: Callable[[], AbstractContextManager[Part]]) -> Iterator[Part]:
    with reading(path, *DAMAGE), open_part() as part:
        yield _Checked(path, part)


class _Checked:
    """Raises FormatError for what cannot be."""

    def __init__(self, path: Path, part: Part) -> None:
        self._path, self._part = path, part

    def facts(self) -> Recording:
        with reading(self._path, *DAMAGE):
            return self._facts()

    def rows(self, name: str) -> int:
        with reading(self._path, *DAMAGE):
            return self._part.rows(name)

    def pieces(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        wanted = list(schema_of(name, columns).names)
        totals: defaultdict[str, float] = defaultdict(float)
        with reading(self._path, *DAMAGE):
            in_doubt = "duration_ns" in wanted and self._may_have_false_times(name)
            read = columns and list(dict.fromkeys([*wanted, *["start_ns"] * in_doubt]))
            for piece in self._part.pieces(name, read):
                piece = (_without_false_times(piece) if in_doubt else piece).select(wanted)
                for index, field in enumerate(piece.schema):
                    if (mended := _mended(name, field.name, piece[index], totals)) is not None:
                        piece = piece.set_column(index, field, mended)
                yield piece

    def _may_have_false_times(self, name: str) -> bool:
        """Nearly every table has only positive durations, and its starts need not be read."""
        pieces = self._part.pieces(name, ["duration_ns"]) if name in _TIMED else ()
        return any(pc.less_equal(pc.min(piece[0]), 0).as_py() for piece in pieces)

    def _facts(self) -> Recording:
        facts = self._part.facts()
        check_devices(len(facts.devices))
        for device in facts.devices:
            _check_device(device)
        for samples in facts.benchmarks:
            _check_samples(samples)
        if facts.cpu:
            _require(all(count > 0 for _, count in facts.cpu.counts), "a count of CPU samples")
        _require(_is_within(facts.dropped_records, 0, MOST_TOTAL), "the count of dropped records")
        if facts.origin_ns is not None:
            _require(_is_within(facts.origin_ns, EARLIEST_NS, LATEST_NS), "its starting time")
        in_doubt = filter(self._may_have_false_times, _TIMED)
        pieces = (piece for name in in_doubt for piece in self._part.pieces(name, _SPAN))
        if untimed := sum(int(_false_times(piece).sum()) for piece in pieces):
            facts = replace(facts, notices=notice.joined([*facts.notices, notice.untimed(untimed)]))
        return facts


def _false_times(table: pa.Table) -> Array:
    """The GPU's timestamps can run backwards, and are both zero for what it could not time."""
    starts, durations = (columns.read_integers(table[name]) for name in _SPAN)
    return np.asarray(((durations < 0) & (durations != NULL)) | ((durations == 0) & (starts == 0)))


def _without_false_times(table: pa.Table) -> pa.Table:
    false = _false_times(table)
    for name in _SPAN if false.any() else ():
        table = columns.with_column(table, name, pc.if_else(false, None, table[name]))
    return table


def _mended(table: str, name: str, column: Any, totals: dict[str, float]) -> pa.Array | None:
    """Checks a column, and returns another if some values count as not measured."""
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
        return pa.array(values, mask=absent) if absent.sum() > column.null_count else None
    elif name == "start_ns":
        first, last = pc.min_max(column).as_py().values()
        _require(first >= EARLIEST_NS and last <= LATEST_NS, what)
    elif name in _AMOUNTS:
        if is_negative := pc.min(column).as_py() < 0:
            _require(name == "gpu_ns", what)  # a sum of times that ran backwards
            column = pc.if_else(pc.less(column, 0), None, column)
        totals[name] += pc.sum(column.cast(pa.float64(), safe=False), min_count=0).as_py()
        _require(totals[name] <= MOST_TOTAL, what)
        return column if is_negative else None
    return None


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} cannot be right")


def _is_within(value: object, low: int, high: int, kinds: Any = int) -> bool:
    return isinstance(value, kinds) and low <= value <= high


def _check_device(device: Device) -> None:
    index, name, capability, *sizes = astuple(device)
    _require(_is_within(index, -(2**15), 2**15), "the number of a GPU")
    _require(name.encode() is not None, "the name of a GPU")
    _require(all(_is_within(part, 0, 999) for part in capability or ()), "a compute capability")
    known = (size for size in sizes if size not in (None, 0))
    _require(all(_is_within(size, 1, MOST_TOTAL, int | float) for size in known), "a GPU's size")


def _check_samples(samples: Samples) -> None:
    times, rounds = np.array(samples.times_ns, float), np.array(samples.rounds, np.int64)
    holds = len(times) == len(rounds) > 0 and ((times >= 0) & (times <= MOST_TOTAL)).all()
    _require(holds and samples.timer in TIMERS, f"the benchmark {samples.name!r}")
    yardstick = np.array(samples.yardstick_ns, float)
    _require(bool(((yardstick > 0) & (yardstick <= MOST_TOTAL)).all()), "a benchmark's yardstick")
    _require(_is_within(samples.clock_mhz or 0, 0, MOST_TOTAL), "a benchmark's clock")
