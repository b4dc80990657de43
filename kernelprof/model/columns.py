"""Arrow columns to and from NumPy arrays.

They go through buffers because `pyarrow.array` and `to_numpy` import pandas wherever it is
installed, which takes longer than reading and analysing a report.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

TEXT = pa.dictionary(pa.int32(), pa.string())
SHAPE = pa.list_(pa.int32())


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def numbers(values: Array, absent: Array | None = None) -> pa.Array:
    """Integers, floats or booleans; null where `absent`."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    valid = None if absent is None else _bits(~absent)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def floats(values: Array) -> pa.Array:
    """Null for NaN."""
    return numbers(values, np.isnan(values))


def strings(items: Sequence[str]) -> pa.Array:
    encoded = [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(items), buffers)


def texts(indices: Array, choices: Sequence[str | None]) -> pa.Array:
    """`choices[i]` for each index; null for -1 and for None."""
    distinct: dict[str, int] = {}
    code_of = [-1 if text is None else distinct.setdefault(text, len(distinct)) for text in choices]
    codes = np.array([*code_of, -1], np.int32)[indices]
    return pa.DictionaryArray.from_arrays(
        numbers(np.maximum(codes, 0), codes < 0), strings(list(distinct))
    )


def named(ids: Array, name_of: Callable[[int], str | None]) -> pa.Array:
    """`name_of(id)` for each id, asked once per distinct one."""
    distinct, indices = np.unique(ids, return_inverse=True)
    return texts(indices, [name_of(identifier) for identifier in distinct.tolist()])


def shapes(extents: Array) -> pa.Array:
    """Rows of three sizes; null where they are zero."""
    offsets = np.arange(0, extents.size + 1, 3, dtype=np.int32)
    buffers = [_bits(extents[:, 0] != 0), pa.py_buffer(offsets)]
    sizes = numbers(extents.astype(np.int32).ravel())
    return pa.Array.from_buffers(SHAPE, len(extents), buffers, children=[sizes])


def _dtype(kind: pa.DataType) -> np.dtype[Any]:
    return np.dtype(str(kind))


def from_list(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Null for None. Raises OverflowError for an integer that `kind` cannot hold."""
    if kind == TEXT:
        return texts(np.arange(len(values)), values)
    if kind == SHAPE:
        sizes = [size for shape in values for size in shape or (0, 0, 0)]
        return shapes(read(from_list(sizes, pa.int32())).reshape(-1, 3))
    present = [value or 0 for value in values]
    if pa.types.is_integer(kind) and max(map(abs, present), default=0) >> (kind.bit_width - 1):
        raise OverflowError(f"{max(present, key=abs)} is out of range")
    absent = np.array([value is None for value in values], bool)
    return numbers(np.array(present, _dtype(kind)), absent)


def _whole(column: Any) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def _read_bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def read(column: Any) -> Array:
    """Numbers or booleans as floats, with NaN for null."""
    array = _whole(column)
    if array.null_count == len(array):
        return np.full(len(array), np.nan)
    valid, data = array.buffers()
    if array.type == pa.bool_():
        values = _read_bits(data, array).astype(float)
    else:
        stored = np.frombuffer(data, _dtype(array.type), array.offset + len(array))
        values = stored[array.offset :].astype(float)
    if array.null_count:
        values[~_read_bits(valid, array)] = np.nan
    return values


def read_texts(column: Any) -> tuple[Array, list[str]]:
    """A code for each row, -1 for null, and the text of each code."""
    array = _whole(column)
    return np.nan_to_num(read(array.indices), nan=-1).astype(np.int32), array.dictionary.to_pylist()


def read_shapes(column: Any) -> Array:
    """Rows of three sizes, zeros for null."""
    array = _whole(column)
    sizes = np.zeros((len(array), 3), np.int64)
    if array.null_count < len(array):
        valid = _read_bits(array.buffers()[0], array) if array.null_count else slice(None)
        starts = read(array.offsets)[:-1][valid].astype(np.int64)
        sizes[valid] = read(array.values)[starts[:, None] + np.arange(3)]
    return sizes


def groups(column: Any) -> dict[str, Array]:
    """The rows of each text, in order of first appearance."""
    codes, choices = read_texts(column)
    order = np.argsort(codes, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    runs = sorted((rows for rows in runs if len(rows) and codes[rows[0]] >= 0), key=lambda r: r[0])
    return {choices[codes[rows[0]]]: rows for rows in runs}
