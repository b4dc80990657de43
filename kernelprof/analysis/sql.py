"""A user's own query over the tables of a profile."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.dataset

from kernelprof.analysis import tables
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.database import THREADS, batches_of, connect, scratch_folder
from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.model.counters import COUNTERS
from kernelprof.model.recording import in_pieces

_BATCH = 1 << 16
#: `launch` is the index into `p.records`, by which counters and findings name a launch.
SCHEMAS = tables.USER_SCHEMAS | {
    "launches": tables.USER_SCHEMAS["launches"].append(pa.field("launch", pa.int64())),
    "counters": COUNTERS,
}


class _View(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """A table as an Arrow dataset, which DuckDB asks for just the columns that a query needs."""

    def __init__(
        self, name: str, read: Callable[[str, list[str]], Iterator[pa.RecordBatch]]
    ) -> None:
        self._name, self._read = name, read

    @property
    def schema(self) -> pa.Schema:
        return SCHEMAS[self._name]

    def scanner(self, columns: Sequence[str] | None = None, filter: Any = None) -> Any:
        wanted = list(columns or self.schema.names)
        if filter is None:
            batches = self._read(self._name, wanted)
        else:  # it does not say which columns it needs
            whole = self._read(self._name, self.schema.names)
            batches = (batch.filter(filter).select(wanted) for batch in whole)
        schema = pa.schema(map(self.schema.field, wanted))
        reader = pa.RecordBatchReader.from_batches(schema, batches)
        return SimpleNamespace(to_reader=lambda: reader)


class _Reader:
    """Reads tables for DuckDB's threads, and keeps our errors, of which DuckDB keeps the text."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._lock = analysis, threading.Lock()
        self.error: KernelprofError | None = None

    def __call__(self, name: str, wanted: list[str]) -> Iterator[pa.RecordBatch]:
        pieces = self._pieces(name, wanted)
        while True:
            with self._lock:
                try:
                    piece = next(pieces, None)
                except KernelprofError as error:
                    self.error = error
                    raise
            if piece is None:
                return
            yield from piece.select(wanted).to_batches(_BATCH)

    def _pieces(self, name: str, wanted: list[str]) -> Iterator[pa.Table]:
        if name == "counters":
            yield from in_pieces(self._analysis.facts.counters.to_table())
        elif name == "launches" and "launch" in wanted:
            first = 0
            for piece in self._pieces(name, [it for it in wanted if it != "launch"] or ["timer"]):
                yield piece.append_column("launch", pa.array(first + np.arange(len(piece))))
                first += len(piece)
        else:
            yield from tables.pieces(self._analysis.scans, name, wanted)


@contextlib.contextmanager
def query(analysis: Analysis, text: str) -> Iterator[pa.RecordBatchReader]:
    """Runs a user's query. Its result is worked out as it is read."""
    if not isinstance(text, str):
        raise UsageError(f"a query is a text, not {text!r}")
    reader = _Reader(analysis)
    with connect(scratch_folder(reader)) as database, database.cursor() as connection:
        # Filters would be left to us, and DuckDB applies them faster.
        connection.execute("SET disabled_optimizers = 'filter_pushdown,join_filter_pushdown'")
        connection.execute(f"SET threads = {THREADS}; SET lock_configuration = true")
        for name in SCHEMAS:
            connection.register(name, _View(name, reader))
        try:
            statements = connection.extract_statements(text)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise UsageError("a query is one SELECT statement, as a profile is read-only")
            yield batches_of(connection, text, _BATCH)
        except (duckdb.Error, pa.ArrowException) as error:
            raise reader.error or UsageError(_explained(error)) from None


def _explained(error: Exception) -> str:
    if isinstance(error, duckdb.PermissionException):
        return "a query reads the profile's tables, and no file or address"
    message = " ".join(str(error).split("\n\nLINE ")[0].split())
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        return f"{message.partition('!')[0]}. There is {', '.join(SCHEMAS)}"
    return message
