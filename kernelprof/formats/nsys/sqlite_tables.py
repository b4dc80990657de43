"""Reads columns of a SQLite file, of which any table or column may be absent."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from kernelprof.common import input_limits
from kernelprof.common.columns import NULL, Array
from kernelprof.common.input_limits import LimitError

_ROWS_AT_A_TIME = 1 << 18
_STEPS_AT_A_TIME = 10_000


@contextlib.contextmanager
def open_database(file: Path) -> Iterator["Database"]:
    """Nothing beside the file is read or written, and the work is bounded by its size."""
    if (log := Path(f"{file}-wal")).is_file() and log.stat().st_size:
        raise ValueError(f"part of it is still in {log.name}; close the program that has it open")
    steps = input_limits.MOST_SQL_STEPS_PER_BYTE * file.stat().st_size
    allowed = repeat(False, (input_limits.ALWAYS_SQL_STEPS + steps) // _STEPS_AT_A_TIME)
    uri = f"{file.absolute().as_uri()}?mode=ro&immutable=1"
    # The threads of a user's query take turns to read it.
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    with contextlib.closing(connection):
        # No Python code, in which SQLite would swallow a Ctrl-C.
        connection.set_progress_handler(chain(allowed, repeat(True)).__next__, _STEPS_AT_A_TIME)
        connection.execute("PRAGMA trusted_schema = OFF")
        yield Database(connection)


class Database:
    """Table and column names come from our code, never from the file.

    Views, virtual tables, generated columns and long defaults count as absent: they are programs,
    or make much of little.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = lambda text: text.decode(errors="replace")
        listed = self._execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE 'CREATE TABLE %'"
        )
        self._tables = {name for (name,) in listed}
        self._counts: dict[str, int] = {}

    def _execute(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            if str(error) == "interrupted":
                raise LimitError("its tables take more work than their size explains") from None
            raise ValueError(error) from None

    def columns(self, table: str) -> set[str]:
        if table not in self._tables:
            return set()
        listed = self._execute(f"PRAGMA table_info({table})")
        return {name for _, name, _, _, default, _ in listed if len(default or "") < 100}

    def count(self, table: str) -> int:
        if table in self._tables and table not in self._counts:
            # count(*) would be a single step, however long it took.
            self._counts[table] = self._execute(f"SELECT count(1) FROM {table}")[0][0]
        return self._counts.get(table, 0)

    def rows(self, table: str, names: Sequence[str], where: str = "1", *values: Any) -> list[Any]:
        """Reads the rows of a table, with None for a column that it lacks."""
        if not (present := self.columns(table)):
            return []
        listed = ", ".join(f'"{name}"' if name in present else "NULL" for name in names)
        return self._execute(f"SELECT {listed} FROM {table} WHERE {where}", values)

    def integers(self, table: str, expressions: Sequence[str]) -> Iterator[list[Array]]:
        """Yields batches of rows as an array for each expression, with NULL for null.

        SQLite joins each into one text, which is several times faster than a tuple per row.
        """
        joined = ", ".join(f"group_concat(ifnull({e}, {NULL}))" for e in expressions)
        first = self._next_row(table, NULL) if table in self._tables else None
        while first is not None:
            last = min(first + _ROWS_AT_A_TIME, 2**63 - 1)
            query = f"SELECT count(*), {joined} FROM {table} WHERE _rowid_ BETWEEN ? AND ?"
            rows, *texts = self._execute(query, (first, last))[0]
            named = zip(texts, expressions, strict=True)
            yield [_parse(text, rows, f"{expression} in {table}") for text, expression in named]
            first = self._next_row(table, last)

    def _next_row(self, table: str, after: int) -> Any:
        query = f"SELECT min(_rowid_) FROM {table} WHERE _rowid_ > ?"
        (row,) = self._execute(query, (after,))[0]
        if row is not None and row <= after:
            raise ValueError(f"the rows of {table} are out of order")
        return row

    def strings(self, ids: Sequence[int]) -> dict[int, str]:
        """Reads only the strings asked for: the table also holds the machine's environment."""
        where = "id IN (SELECT value FROM json_each(?))"
        found = self.rows("StringIds", ("id", "value"), where, json.dumps(ids))
        return {identifier: str(value) for identifier, value in found if value is not None}


def _parse(text: str, rows: int, what: str) -> Array:
    try:
        # pandas saves a column with gaps as floats.
        values = np.fromstring(text.replace(".0", "") if "." in text else text, np.int64, sep=",")
        if len(values) == rows:
            return values
    except ValueError:
        pass
    raise ValueError(f"{what} is not always a whole number")
