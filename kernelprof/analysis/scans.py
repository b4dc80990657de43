"""Passes over all the parts of a profile, and what each part says of itself."""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.analysis.executors import Executor, Item, Task
from kernelprof.analysis.narrowing import Narrowed
from kernelprof.analysis.series import Piece, Series, keyed
from kernelprof.analysis.unrecorded import Unrecorded, unrecorded, with_unrecorded
from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.progress import Progress
from kernelprof.formats.parts import Part, Place, join_counters, merge_facts, read_places
from kernelprof.model.device import Device
from kernelprof.model.recording import PLACE, SCHEMAS, Recording, schema_of


class Survey(NamedTuple):
    facts: Recording
    unrecorded: dict[Place, Unrecorded]
    #: Those that ran a launch or a copy. Files also describe the machine's others.
    used_devices: list[Device]


class Scans:
    def __init__(self, executor: Executor, progress: Progress, is_running: bool) -> None:
        self._executor, self._progress, self._is_running = executor, progress, is_running
        self.database = executor.database
        self.parts = range(len(executor.rows))

    def rows(self, *tables: str, part: int | None = None) -> int:
        chosen = self._executor.rows if part is None else [self._executor.rows[part]]
        return sum(rows[table] for rows in chosen for table in tables)

    def having(self, *tables: str) -> list[int]:
        """Lists the parts that have a row in any of the `tables`."""
        return [part for part in self.parts if self.rows(*tables, part=part)]

    @cached_property
    def first_launches(self) -> Array:
        """The number of each part's first launch in the profile, and last the count of all."""
        return np.cumsum([0, *(self.rows("launches", part=part) for part in self.parts)])

    def run(self, tasks: Sequence[tuple[int, Task[Item]]], apart: bool = False) -> Iterator[Item]:
        """Runs tasks on parts. With `apart`, no two parts share a process and a window."""
        windows = self._windows if apart else {}
        tasks = [
            (part, functools.partial(_in_window, task, part) if part in windows else task)
            for part, task in tasks
        ]
        for done, items in enumerate(self._executor.run(tasks)):
            self._progress(done, len(tasks))
            yield from items

    def each(self, task: Task[Item], *tables: str, apart: bool = False) -> Iterator[Item]:
        """Runs a task on each part that has a row in any of the `tables`."""
        return self.run([(part, task) for part in self.having(*tables)], apart)

    def series(self, table: str, keys: Sequence[str], values: Sequence[str]) -> Series:
        """Gathers the `values` columns of a table, grouped by its `keys` columns."""
        pieces = self.each(functools.partial(_keyed, table, keys, values), table)
        return Series(self.database, {f.name: f.type for f in schema_of(table, values)}, pieces)

    def launches_at(self, rows: Array, wanted: Sequence[str]) -> pa.Table:
        """Reads those rows of the profile's launches, in the order given."""
        distinct, places = np.unique(rows, return_inverse=True)
        tasks = [
            (part, functools.partial(_take, own - self.first_launches[part], wanted))
            for part, own in enumerate(
                np.split(distinct, distinct.searchsorted(self.first_launches[1:-1]))
            )
            if own.size
        ]
        empty = schema_of("launches", wanted).empty_table()
        return pa.concat_tables([empty, *self.run(tasks)]).take(places)

    @cached_property
    def surveys(self) -> list[Survey]:
        # Until the end, another thread's call may be on record before its work is.
        task = functools.partial(_survey, not self._is_running)
        return list(self.run([(part, task) for part in self.parts]))

    def facts(self) -> Recording:
        """Merges what the parts say, apart from their tables."""
        parts = [survey.facts for survey in self.surveys]
        counters = [part.counters for part in parts]
        sizes = np.diff(self.first_launches).tolist()
        return replace(merge_facts(parts), counters=join_counters(counters, sizes))

    @cached_property
    def places(self) -> dict[int, set[Place]]:
        """The processes and windows of each part that has any rows."""
        parts = self.having(*SCHEMAS)
        return dict(zip(parts, self.run([(part, _places) for part in parts]), strict=True))

    def narrowed(self, places: Collection[Place]) -> tuple[Executor, Progress, bool]:
        """The arguments for the scans of those places alone."""
        return Narrowed(self._executor, self.places, places), self._progress, self._is_running

    @cached_property
    def _windows(self) -> set[int]:
        """The parts that repeat an earlier part's process, and so are given a window."""
        seen, windows = set[Place](), set()
        for part, places in self.places.items() if self.having(*SCHEMAS)[1:] else ():
            if places & seen:
                windows.add(part)
            else:
                seen |= places
        return windows


def _survey(is_finished: bool, part: Part, database: Database) -> Iterator[Survey]:
    facts = part.facts()
    lacking = unrecorded(part, database) if is_finished else {}
    tables = ("launches", "copies") if facts.devices else ()
    pieces = (piece for table in tables for piece in part.pieces(table, ["device"]))
    used = {index for piece in pieces for index in piece[0].unique().to_pylist()}
    devices = [device for device in facts.devices if device.index in used]
    yield Survey(with_unrecorded(facts, lacking), lacking, devices)


def _keyed(
    table: str, keys: Sequence[str], values: Sequence[str], part: Part, database: Database
) -> Iterator[Piece]:
    return (keyed(piece, *keys) for piece in part.pieces(table, [*keys, *values]))


def _take(rows: Array, wanted: Sequence[str], part: Part, database: Database) -> Iterator[pa.Table]:
    for piece in part.pieces("launches", wanted):
        yield piece.take(rows[rows < len(piece)])
        if not (rows := rows[rows >= len(piece)] - len(piece)).size:
            return


def _places(part: Part, database: Database) -> Iterator[set[Place]]:
    pieces = (piece for table in SCHEMAS for piece in part.pieces(table, list(PLACE)))
    yield {place for piece in pieces for place in read_places(piece)[1]}


def _in_window(task: Task[Item], window: int, part: Part, database: Database) -> Iterable[Item]:
    return task(_Window(part, window), database)


class _Window:
    """A part whose rows all have one `window`."""

    def __init__(self, part: Part, window: int) -> None:
        self._part, self._window = part, window

    def facts(self) -> Recording:
        return self._part.facts()

    def rows(self, name: str) -> int:
        return self._part.rows(name)

    def pieces(self, name: str, wanted: Sequence[str] | None = None) -> Iterator[pa.Table]:
        for piece in self._part.pieces(name, wanted):
            if "window" in piece.column_names:
                window = columns.repeated(self._window, PLACE["window"], len(piece))
                piece = columns.with_column(piece, "window", window)
            yield piece
