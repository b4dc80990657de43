"""Builds the tables of a recording from what a reader has of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from kernelprof.common.columns import SHAPE, read_shapes, shapes, with_column


def make_table(schema: pa.Schema, rows: int, columns: Mapping[str, Any]) -> pa.Table:
    """A table of `schema` from Arrow arrays; the columns not given are null."""

    def column(name: str, kind: pa.DataType) -> Any:
        if name not in columns:
            return pa.nulls(rows, kind)
        return columns[name] if columns[name].type == kind else columns[name].cast(kind)

    return pa.Table.from_arrays(list(map(column, schema.names, schema.types)), schema=schema)


def table_from_rows(schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Raises OverflowError or ArrowInvalid for an integer that its column cannot hold."""
    table = pa.Table.from_pylist(list(rows), schema)
    for name in (column.name for column in schema if column.type == SHAPE):
        table = with_column(table, name, shapes(read_shapes(table[name])))  # zeros mean unknown
    return table
