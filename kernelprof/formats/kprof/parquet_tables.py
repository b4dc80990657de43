"""Reads a Parquet file into one of our tables, after checking what it says of itself."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kernelprof.common import columns, input_limits
from kernelprof.common.input_limits import LimitError
from kernelprof.formats.tables import make_table
from kernelprof.model.recording import BYTES, PIECE_ROWS

#: For each of our dictionary types, the types that other programs write its values as.
_PLAIN_FORMS = {
    columns.TEXT: (pa.string(), pa.large_string()),
    BYTES: (pa.binary(), pa.large_binary()),
}


def rows(file: Any, size: int) -> int:
    metadata = pq.ParquetFile(file).metadata
    _check_size(metadata, size, set())
    return int(metadata.num_rows)


def pieces(file: Any, size: int, schema: pa.Schema) -> Iterator[pa.Table]:
    """The columns that the file lacks are null, and those that `schema` lacks are not read."""
    stated = pq.ParquetFile(file)
    kinds = dict(zip(stated.schema_arrow.names, stated.schema_arrow.types, strict=True))
    present = [field for field in schema if field.name in kinds]
    if len(kinds) < len(stated.schema_arrow):
        raise ValueError("a table has two columns of one name")
    for field in present:
        if not _is_plain(kinds[field.name], field.type):
            raise ValueError(f"the column {field.name} has the type {kinds[field.name]}")
    _check_size(stated.metadata, size, {field.name for field in present})
    # As dictionaries, so that one long value is not copied to every row.
    encoded = [field.name for field in present if field.type in _PLAIN_FORMS]
    parquet = pq.ParquetFile(
        file, metadata=stated.metadata, read_dictionary=encoded, pre_buffer=False
    )
    left = stated.metadata.num_rows
    for batch in parquet.iter_batches(PIECE_ROWS, columns=[field.name for field in present]):
        batch.validate(full=True)
        table = make_table(schema, len(batch), {f.name: batch[f.name] for f in present})
        for field in present:
            if field.type == columns.SHAPE and not _are_shapes(table[field.name]):
                raise ValueError(f"a {field.name} is not three sizes")
        left -= len(batch)
        yield table
    if left:
        raise ValueError("a table's counts of rows disagree")


def _is_plain(kind: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether a type is ours, or what pandas or DuckDB makes of ours, and no extension."""
    types = pa.types
    if types.is_dictionary(kind):
        return wanted in _PLAIN_FORMS and _is_plain(kind.value_type, wanted)
    if types.is_list(kind) or types.is_large_list(kind):
        return wanted == columns.SHAPE and _is_plain(kind.value_type, pa.int32())
    if wanted in (*_PLAIN_FORMS, columns.SHAPE):
        return kind in (pa.null(), *_PLAIN_FORMS.get(wanted, ()))
    return types.is_integer(kind) or kind in (pa.null(), pa.bool_(), pa.float32(), pa.float64())


def _check_size(metadata: Any, size: int, wanted: set[str]) -> None:
    if metadata.num_rows > input_limits.ALWAYS_ROWS + input_limits.MOST_ROWS_PER_BYTE * size:
        raise LimitError(f"a table of {size:,} bytes claims {metadata.num_rows:,} rows")
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    if sum(abs(group.num_rows) for group in groups) != metadata.num_rows:
        raise ValueError("a table's counts of rows disagree")
    unpacked = 0
    for group in groups:
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema.partition(".")[0] in wanted:
                unpacked += abs(chunk.total_uncompressed_size)
                if chunk.num_values > 3 * group.num_rows:
                    raise ValueError(f"{chunk.path_in_schema} has too many values for its rows")
    input_limits.check_expansion(unpacked, size, "a table")


def _are_shapes(shapes: pa.ChunkedArray) -> bool:
    lengths, sizes = pc.list_value_length(shapes).drop_null(), pc.list_flatten(shapes)
    return bool((np.asarray(lengths) == 3).all() and (np.asarray(sizes) >= 0).all())
