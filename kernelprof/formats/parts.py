"""Tells apart the processes, and the windows of one, that share a table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.model.recording import PLACE, SCHEMAS, Recording


class Place(NamedTuple):
    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    window: int | None = None

    def columns(self, rows: int) -> dict[str, Any]:
        """For a table whose rows all come from here."""
        return {
            name: columns.repeated(value, kind, rows)
            for (name, kind), value in zip(PLACE.items(), self, strict=True)
        }

    def order(self) -> tuple[int, str, int, int]:
        return self.rank or 0, self.host or "", self.pid or 0, self.window or 0

    def __str__(self) -> str:
        who = "the process" if self.pid is None else f"process {self.pid}"
        return who if self.rank is None else f"rank {self.rank}"


def rows_by_place(table: pa.Table) -> dict[Place, Array]:
    """Ascending rows. The table needs only the PLACE columns."""
    if not len(table):
        return {}
    key = np.zeros(len(table), np.int64)
    for name in PLACE:
        column = table[name]
        if column.null_count == len(table):
            continue
        values = columns.read_texts(column)[0] if name == "host" else columns.read_integers(column)
        if (values != values[0]).any():
            distinct, codes = columns.factorize(values)
            key = columns.factorize(key * len(distinct) + codes)[1]
    return {
        Place(*(table[name][int(rows[0])].as_py() for name in PLACE)): rows
        for rows in columns.runs(key)
    }


def split_by_place(recording: Recording) -> dict[Place, Recording]:
    """Each has the facts of the whole."""
    rows = {name: rows_by_place(recording.table(name)) for name in SCHEMAS}
    places = sorted({place for found in rows.values() for place in found}, key=Place.order)
    if len(places) == 1:
        return {places[0]: recording}
    none = np.empty(0, np.int64)
    parts = {}
    for place in places:
        tables = {
            name: recording.table(name).take(columns.numbers(rows[name].get(place, none)))
            for name in SCHEMAS
        }
        counters = recording.counters.of_launches(rows["launches"].get(place, none))
        parts[place] = replace(recording, counters=counters, **tables)
    return parts


def set_apart(recordings: Iterable[Recording]) -> Iterator[Recording]:
    """Separate files may not name separate processes. The later ones then become windows."""
    seen: set[Place] = set()
    for count, recording in enumerate(recordings):
        places = {place for name in SCHEMAS for place in rows_by_place(recording.table(name))}
        if not places & seen:
            seen |= places
            yield recording
            continue
        tables = {}
        for name, schema in SCHEMAS.items():
            table = recording.table(name)
            window = columns.repeated(count, PLACE["window"], len(table))
            tables[name] = table.set_column(schema.get_field_index("window"), "window", window)
        yield replace(recording, **tables)
