"""DuckDB under a memory limit, with no way to any file or network.

Our own readers check each table and hand it over as Arrow, so no path that a profile names, and no
text in one, is ever part of a statement.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa

from kernelprof.common.errors import KernelprofError
from kernelprof.model.recording import PIECE_ROWS

MEMORY_LIMIT = "500MB"
#: Each thread needs memory of its own, within that limit.
_MOST_THREADS = 4
_SETTINGS: dict[str, Any] = {
    "memory_limit": MEMORY_LIMIT,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def connect(spill: str = "") -> duckdb.DuckDBPyConnection:
    """With no folder to `spill` to, it starts no thread either.

    Query through its cursors: in a notebook or a shell, it would itself draw a progress bar.
    """
    threads = min(os.cpu_count() or 1, _MOST_THREADS) if spill else 1
    connection = duckdb.connect(config=_SETTINGS | {"temp_directory": spill, "threads": threads})
    # Once this is set, not even the spill folder can be changed.
    connection.execute("SET enable_external_access = false")
    return connection


def scratch_folder(owner: object) -> str:
    """A private folder that goes when its `owner` does, or at exit, but not with a forked child."""
    folder = tempfile.mkdtemp(prefix="kernelprof-")
    weakref.finalize(owner, _remove, folder, os.getpid())
    return folder


def _remove(folder: str, pid: int) -> None:
    if os.getpid() == pid:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def our_errors() -> Iterator[None]:
    """For what is the machine's doing, or the user's, and not the query's."""
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        cause = str(error).splitlines()[0]
        raise KernelprofError(
            f"{cause}. TMPDIR names the folder that takes what memory cannot"
        ) from None
    except (RuntimeError, duckdb.InterruptException) as error:
        if "interrupted" not in str(error).lower():
            raise
        raise KeyboardInterrupt from None


class Database:
    """Temporary tables, which spill to disk, and queries over them."""

    def __init__(self, is_large: bool = False) -> None:
        """A small one leaves no thread and no file behind in the program that made it."""
        self._is_large = is_large
        self._numbers = itertools.count()

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        return connect(scratch_folder(self) if self._is_large else "")

    @contextlib.contextmanager
    def _cursor(self, tables: dict[str, pa.Table]) -> Iterator[duckdb.DuckDBPyConnection]:
        with our_errors(), self._connection.cursor() as cursor:
            for name, table in tables.items():
                cursor.register(name, table.__arrow_c_stream__())
            yield cursor

    def rows(self, query: str, **tables: pa.Table) -> list[Any]:
        """The query may read each of the `tables` once, by its name."""
        with self._cursor(tables) as cursor:
            return cursor.execute(query).fetchall()

    def batches(self, query: str, **tables: pa.Table) -> Iterator[pa.RecordBatch]:
        """For a result that need not fit in memory."""
        with self._cursor(tables) as cursor:
            yield from cursor.sql(query).to_arrow_reader(PIECE_ROWS)

    def store(self, schema: pa.Schema, pieces: Iterable[pa.Table]) -> str:
        """The name of a new table, whose `rowid` counts the rows in the order given."""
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
        """Likewise, for a table that is needed only for a while."""
        name = self.store(schema, pieces)
        try:
            yield name
        finally:
            self.rows(f"DROP TABLE {name}")
