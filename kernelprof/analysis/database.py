"""DuckDB under a memory limit, with no way to any file or network.

Our own readers check each table and hand it over as Arrow, so no path that a profile names, and no
text in one, is ever part of a statement.
"""

import contextlib
import ctypes
import itertools
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import cached_property
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.model.recording import PIECE_ROWS

Result = TypeVar("Result")

MEMORY_LIMIT = "500MB"
#: Each thread needs memory of its own, within that limit.
THREADS = min(os.cpu_count() or 1, 4)
_SETTINGS: dict[str, Any] = {
    "memory_limit": MEMORY_LIMIT,
    # A child that is forked while DuckDB has threads crashes when it exits.
    "threads": 1,
    "async_threads": 0,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def connect(spill: str = "") -> duckdb.DuckDBPyConnection:
    """Opens a locked-down database. Query it by cursors, which draw no progress bar."""
    connection = duckdb.connect(config=_SETTINGS | {"temp_directory": spill})
    # Once this is set, not even the spill folder can be changed.
    connection.execute("SET enable_external_access = false")
    return connection


def scratch_folder(owner: object) -> str:
    """Makes a private folder that is removed with its `owner`, but not by a forked child."""
    folder = tempfile.mkdtemp(prefix="kernelprof-")
    weakref.finalize(owner, _remove, folder, os.getpid())
    return folder


def _remove(folder: str, pid: int) -> None:
    if os.getpid() == pid:
        shutil.rmtree(folder, ignore_errors=True)


def wait_for(cursor: duckdb.DuckDBPyConnection, work: Callable[[], Result]) -> Result:
    """Runs `work` on another thread. On the main one, DuckDB would swallow a Ctrl-C."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    (thread := threading.Thread(target=run, name="kernelprof query")).start()
    try:
        return outcome.result()
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        cause = str(error).splitlines()[0]
        raise KernelprofError(f"{cause}. What memory cannot hold goes to TMPDIR") from None
    finally:
        while not outcome.done():
            cursor.interrupt()
            thread.join(0.05)
        thread.join()


def batches_of(cursor: duckdb.DuckDBPyConnection, query: str, rows: int) -> pa.RecordBatchReader:
    """Returns a query's result, which is worked out as it is read."""
    reader = wait_for(cursor, lambda: cursor.sql(query).to_arrow_reader(rows))
    batches = iter(lambda: wait_for(cursor, lambda: next(reader, None)), None)
    return pa.RecordBatchReader.from_batches(reader.schema, batches)


def _leave_to_the_parent() -> None:
    """If a forked child closed them, DuckDB would delete the files that its parent spilled."""
    for connection in _spilling:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))


_spilling = weakref.WeakSet[duckdb.DuckDBPyConnection]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)


class Database:
    """Temporary tables, which spill to disk, and queries over them."""

    def __init__(self, is_large: bool = False) -> None:
        """Only a large one has a folder to spill to, and threads while a statement runs."""
        self._is_large, self._pid = is_large, os.getpid()
        self._numbers = itertools.count()
        self._cursors: set[duckdb.DuckDBPyConnection] = set()

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        if not self._is_large:
            return connect()
        _spilling.add(connection := connect(scratch_folder(self)))
        return connection

    @contextlib.contextmanager
    def _cursor(self, tables: dict[str, pa.Table]) -> Iterator[duckdb.DuckDBPyConnection]:
        if self._is_large and os.getpid() != self._pid:
            raise UsageError("a large profile is not shared with a forked child; load it there")
        with self._connection.cursor() as cursor:
            for name, table in tables.items():
                cursor.register(name, table.__arrow_c_stream__())
            self._cursors.add(cursor)
            try:
                if self._is_large:
                    cursor.execute(f"SET threads = {THREADS}")
                yield cursor
            finally:
                self._cursors.remove(cursor)
                if self._is_large and not self._cursors:
                    cursor.execute("SET threads = 1")

    def rows(self, query: str, **tables: pa.Table) -> list[Any]:
        """Runs a query, which may read each of the Arrow `tables` once, by its name."""
        with self._cursor(tables) as cursor:
            return wait_for(cursor, lambda: cursor.execute(query).fetchall())

    def batches(self, query: str, **tables: pa.Table) -> Iterator[pa.RecordBatch]:
        """Runs a query whose result need not fit in memory."""
        with self._cursor(tables) as cursor:
            yield from batches_of(cursor, query, PIECE_ROWS)

    def store(self, schema: pa.Schema, pieces: Iterable[pa.Table]) -> str:
        """Stores the pieces in a new table and returns its name. `rowid` keeps their order."""
        name = f"table_{next(self._numbers)}"
        self.rows(f"CREATE TABLE {name} AS FROM piece", piece=schema.empty_table())
        waiting: list[pa.Table] = []
        rows = 0
        # A profile may have thousands of small parts, and a statement takes a millisecond or two.
        for piece in itertools.chain(pieces, [None]):
            if piece is not None:
                waiting.append(piece.cast(schema))
                rows += len(piece)
            if rows >= (1 if piece is None else PIECE_ROWS // 2):
                self.rows(f"INSERT INTO {name} FROM piece", piece=pa.concat_tables(waiting))
                waiting, rows = [], 0
        return name

    @contextlib.contextmanager
    def stored(self, schema: pa.Schema, pieces: Iterable[pa.Table]) -> Iterator[str]:
        """Stores the pieces in a table that is dropped at the end of the block."""
        name = self.store(schema, pieces)
        try:
            yield name
        finally:
            self.rows(f"DROP TABLE {name}")
