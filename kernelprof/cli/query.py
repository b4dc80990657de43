"""`kernelprof query`."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from kernelprof.analysis import sql
from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    count_or_all,
    declare_files,
    declare_format,
    print_json,
    print_rows,
    say,
)
from kernelprof.common.errors import UsageError
from kernelprof.common.units import ABSENT
from kernelprof.report.documents import notices_document
from kernelprof.report.terminal.console import (
    console_for,
    print_prose,
    print_table,
    unlimited_width,
)
from kernelprof.report.terminal.progress import ProgressLine
from kernelprof.report.terminal.warnings import print_warnings


def declare(parser: ArgumentParser) -> None:
    declare_files(parser)
    parser.add_argument("sql", metavar="SQL", help=f"one SELECT over {', '.join(sql.SCHEMAS)}")
    parser.add_argument(
        "--top", type=count_or_all, default=50, metavar="N|all", help="rows of a printed table"
    )
    declare_format(parser, one_table=True)


def execute(options: Namespace) -> int:
    with contextlib.ExitStack() as stack:
        with ProgressLine("reading") as progress:
            analysis = stack.enter_context(opened(options.files, options, progress))
            warnings = analysis.facts.warnings
        result = stack.enter_context(sql.query(analysis, options.sql))
        names, rows = result.schema.names, _rows(result)
        if options.format == "table":
            _print_table(result.schema, rows, options.top)
            print_warnings(console_for(), warnings)
        elif options.format == "csv":
            print_rows(names, ([_flat(cell) for cell in row] for row in rows))
        elif len(set(names)) < len(names):
            raise UsageError("JSON needs a name of its own for each column; give them with AS")
        else:
            listed = [dict(zip(names, row, strict=True)) for row in rows]
            print_json({"rows": listed} | notices_document(analysis.facts))
    for warning in warnings if options.format == "csv" else ():
        say(warning)
    return DONE


def _rows(result: pa.RecordBatchReader) -> Iterator[list[Any]]:
    for batch in result:
        # Python's own times would lose the nanoseconds.
        columns = (
            it.cast(pa.string()) if pa.types.is_timestamp(it.type) else it for it in batch.columns
        )
        for row in zip(*(column.to_pylist() for column in columns), strict=True):
            yield [_plain(cell) for cell in row]


def _plain(cell: Any) -> Any:
    """Converts a cell to what JSON can hold. A sum of integers comes as a decimal."""
    if isinstance(cell, Decimal):
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, dict):
        return {key: _plain(value) for key, value in cell.items()}
    return cell if isinstance(cell, int | float | str | None) else str(cell)


def _flat(cell: Any) -> Any:
    return str(cell) if isinstance(cell, list | dict) else cell


def _print_table(schema: pa.Schema, rows: Iterator[list[Any]], top: int | None) -> None:
    console = console_for()
    shown = [[ABSENT if cell is None else str(cell) for cell in row] for row in islice(rows, top)]
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    texts = [i for i, kind in enumerate(schema.types) if not any(test(kind) for test in is_number)]
    with unlimited_width(console):  # what was asked for is never cut short
        print_table(console, schema.names, shown, texts)
    if next(rows, None):
        print_prose(console, f"These are the first {top}; --top all lists them all.", "dim", 2)
