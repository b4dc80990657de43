"""Turns a spool's origins and operators into tables, with the stacks and lines that they name."""

import functools
import json
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.errors import FormatError
from kernelprof.formats.parts import Place
from kernelprof.formats.source_text import lines_of, read_source
from kernelprof.formats.spool.callers import Callers
from kernelprof.formats.spool.layout import ABSENT, Chunk, Spool
from kernelprof.formats.stacks import StackTable
from kernelprof.formats.tables import make_table, table_from_rows
from kernelprof.model.frames import Stack, users_frame
from kernelprof.model.recording import OPERATORS, ORIGINS, SOURCE_FILES

_DESCRIBED = ("name", "shapes", "types", "scalars")
_LONGEST_LINE = 400
_STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|\s*#.*""")
#: Such as "cuda:0", "float32" and the subscripts of an einsum.
_HARMLESS = re.compile(r"""(["'])([a-z_]{0,14}:?\d{0,3}|[a-zA-Z,. ]*->[a-zA-Z. ]*)\1""")
_SECRET = re.compile(r"(?i)pass|pwd|token|key|secret|auth")


def without_secrets(line: str) -> str:
    """Drops a line's comment, and hides its strings unless they are plain words."""

    def shown(found: re.Match[str]) -> str:
        if not found[1]:
            return ""
        return found[1] if _HARMLESS.fullmatch(found[1]) and not _SECRET.search(line) else '"***"'

    return _STRING_OR_COMMENT.sub(shown, line[:_LONGEST_LINE])


def _ids(values: Array) -> pa.Array:
    return pa.array(values, mask=values == 0)


class OriginTables:
    def __init__(self, spool: Spool, callers: Callers, place: Place) -> None:
        self._spool, self._callers, self._place = spool, callers, place
        self._stacks = StackTable()
        self._lines: defaultdict[str, set[int]] = defaultdict(set)
        self._cupy_functions: dict[int, str | None] = {}
        self._stack_id = functools.cache(self._add)
        self._described = functools.cache(self._describe)

    def of_chunks(self, chunks: Sequence[Chunk]) -> dict[str, pa.Table]:
        return {
            "origins": self._origins(self._spool.records("origins", chunks)),
            "operators": self._operators(self._spool.records("operators", chunks)),
        }

    def at_the_end(self, tables: dict[str, pa.Table]) -> dict[str, pa.Table]:
        """Adds, to the last segment's tables, what all the segments refer to."""
        # CuPy does not tell of its calls, so one row stands for all that a caller made.
        functions = [
            {"operator": -caller, "name": name, "library": "cupy", **self._place._asdict()}
            for caller, name in self._cupy_functions.items()
            if name
        ]
        texts = ((file, self._text(file, lines)) for file, lines in self._lines.items())
        files = [
            {"file": file, "text": text, **self._place._asdict()} for file, text in texts if text
        ]
        return tables | {
            "operators": pa.concat_tables(
                [tables["operators"], table_from_rows(OPERATORS, functions)]
            ),
            "stacks": self._stacks.table(self._place),
            "source_files": table_from_rows(SOURCE_FILES, files),
        }

    def _add(self, stack: Stack) -> int:
        if (frame := users_frame(stack)) and frame.file and frame.line:
            self._lines[frame.file].add(frame.line)
        return self._stacks.add(stack)

    def _origins(self, rows: Array) -> pa.Table:
        distinct, codes = columns.factorize(rows["caller"])
        callers = distinct.tolist()
        for caller in set(callers) - self._cupy_functions.keys():
            self._cupy_functions[caller] = self._callers.cupy_function(caller)
        stacks = np.array([self._stack_id(self._callers.stack_of(it)) for it in callers], np.int64)
        of_cupy = np.array([-it if self._cupy_functions[it] else 0 for it in callers], np.int64)
        made = {
            "correlation": _ids(rows["correlation"]),
            "graph_node": pa.array(rows["graph_node"], mask=rows["graph_node"] == ABSENT),
            "stack": columns.integers(stacks[codes]),
            "operator": _ids(np.where(of_cupy[codes] == 0, rows["operator"], of_cupy[codes])),
        }
        return make_table(ORIGINS, len(rows), made | self._place.columns(len(rows)))

    def _describe(self, identifier: int) -> dict[str, str | None]:
        name, *lines = self._spool.symbols[identifier].split("\n", 3)
        shapes, types, scalars = (line.split("\t")[:-1] for line in lines)
        lists: list[Any] = [[list(map(int, it.split())) for it in shapes], types, scalars]
        return dict(
            zip(_DESCRIBED, [name, *(json.dumps(it) if it else None for it in lists)], strict=True)
        )

    def _operators(self, rows: Array) -> pa.Table:
        distinct, codes = columns.factorize(rows["stack"])
        stacks = [self._stack_id(self._callers.stack(it)) for it in distinct.tolist()]
        made = {name: _ids(rows[name]) for name in ("operator", "parent", "forward")}
        made |= {name: pa.array(rows[name]) for name in ("start_ns", "duration_ns", "thread")}
        made["stack"] = columns.integers(np.array(stacks, np.int64)[codes])
        made["library"] = columns.repeated("torch", columns.TEXT, len(rows))
        distinct, codes = columns.factorize(rows["description"])
        described = list(map(self._described, distinct.tolist()))
        made |= {name: columns.texts(codes, [it[name] for it in described]) for name in _DESCRIBED}
        return make_table(OPERATORS, len(rows), made | self._place.columns(len(rows)))

    def _text(self, file: str, wanted: set[int]) -> str | None:
        """Only the lines that used the GPU are kept, each at its own place among blank ones."""
        if not self._spool.is_own:
            return None
        try:
            if not os.path.isfile(file):  # a notebook's cell
                lines = linecache.getlines(file) if file in linecache.cache else []
            elif os.stat(file).st_mtime_ns > (self._spool.number("origin") or 0):
                return None  # it is no longer what ran
            else:
                lines = lines_of(read_source(Path(file)) or "")
        except (OSError, FormatError):
            return None
        kept = enumerate(lines[: max(wanted)], 1)
        return "\n".join(without_secrets(it.rstrip()) if at in wanted else "" for at, it in kept)
