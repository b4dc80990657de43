"""Arrow columns to and from NumPy arrays.

They go through buffers because `pyarrow.array` and `to_numpy` import pandas wherever it is
installed, which takes longer than reading and analysing a report.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

TEXT = pa.dictionary(pa.int32(), pa.string())
SHAPE = pa.list_(pa.int32())

#: Stands for null among integers, where a float would round a Unix time.
NULL = -(2**63)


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


def integers(values: Array) -> pa.Array:
    """Null for NULL."""
    return numbers(values, values == NULL)


def repeated(value: str | int | None, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    if isinstance(value, str):
        return pa.DictionaryArray.from_arrays(numbers(np.zeros(rows, np.int32)), strings([value]))
    return numbers(np.full(rows, value, _dtype(kind)))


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


def factorize(values: Array) -> tuple[Array, Array]:
    """The distinct integers, ascending, and for each value its place among them."""
    low = int(values.min(initial=0))
    if int(values.max(initial=0)) - low > 4 * len(values):
        return np.unique(values, return_inverse=True)
    offsets = values.astype(np.int64) - low  # ids lie close together, so nothing need be sorted
    present = np.bincount(offsets) > 0
    return np.flatnonzero(present) + low, (present.cumsum() - 1)[offsets]


def named(ids: Array, name_of: Callable[[int], str | None]) -> pa.Array:
    """`name_of(id)` for each id, asked once per distinct one."""
    distinct, indices = factorize(ids)
    return texts(indices, [name_of(identifier) for identifier in distinct.tolist()])


def shapes(extents: Array) -> pa.Array:
    """Rows of three sizes; null where they are zero."""
    if extents.min(initial=0) < 0 or extents.max(initial=0) >= 2**31:
        raise OverflowError("the size of a grid or a block is out of range")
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


def _filled(column: Any, dtype: type, absent: float) -> Array:
    array = _whole(column)
    if array.null_count == len(array):
        return np.full(len(array), absent, dtype)
    valid, data = array.buffers()
    if array.type == pa.bool_():
        stored = _read_bits(data, array)
    else:
        stored = np.frombuffer(data, _dtype(array.type), array.offset + len(array))[array.offset :]
    values: Array = stored.astype(dtype)
    if array.null_count:
        values[~_read_bits(valid, array)] = absent
    return values


def read(column: Any) -> Array:
    """Numbers or booleans as floats, with NaN for null."""
    return _filled(column, float, np.nan)


def read_integers(column: Any) -> Array:
    """Integers or booleans, with NULL for null."""
    return _filled(column, np.int64, NULL)


def read_texts(column: Any) -> tuple[Array, list[str]]:
    """A code for each row, -1 for null, and the text of each code."""
    array = _whole(column)
    return _filled(array.indices, np.int32, -1), array.dictionary.to_pylist()


def to_list(column: Any) -> list[Any]:
    """Like `to_pylist`, and many times faster for integers and texts."""
    if column.type == TEXT:
        codes, choices = read_texts(column)
        return list(np.array([*choices, None], object)[codes])
    if column.type == SHAPE:
        return [shape if shape[0] else None for shape in read_shapes(column).tolist()]
    values = read_integers(column)
    return list(
        np.where(values == NULL, np.array(None), values) if column.null_count else values.tolist()
    )


def read_keys(*text_columns: Any) -> tuple[Array, list[tuple[str, ...]]]:
    """A code for each row's combination of texts, and those combinations; null reads as ""."""
    codes: Array = np.zeros(len(text_columns[0]), np.int64)
    keys: list[tuple[str, ...]] = [()]
    for column in text_columns:
        own, choices = read_texts(column)
        choices.insert(0, "")
        pairs, codes = factorize(codes * len(choices) + own + 1)
        keys = [(*keys[p // len(choices)], choices[p % len(choices)]) for p in pairs.tolist()]
    return codes, keys


def where(column: Any, test: Callable[[str], object]) -> Array:
    """Which rows have a text that passes."""
    codes, choices = read_texts(column)
    return np.asarray(np.array([*(bool(test(text)) for text in choices), False])[codes])


def is_in(column: Any, wanted: Collection[str]) -> Array:
    return where(column, wanted.__contains__)


def read_shapes(column: Any) -> Array:
    """Rows of three sizes, zeros for null."""
    array = _whole(column)
    sizes = np.zeros((len(array), 3), np.int64)
    if array.null_count < len(array):
        valid = _read_bits(array.buffers()[0], array) if array.null_count else slice(None)
        starts = read(array.offsets)[:-1][valid].astype(np.int64)
        sizes[valid] = read(array.values)[starts[:, None] + np.arange(3)]
    return sizes


def find(needles: Array, haystack: Array) -> Array:
    """Where each first occurs, or -1."""
    if not len(haystack):
        return np.full(len(needles), -1)
    order = np.argsort(haystack, kind="stable")
    found = order[np.minimum(np.searchsorted(haystack[order], needles), len(order) - 1)]
    return np.where(haystack[found] == needles, found, -1)


def runs(keys: Array) -> list[Array]:
    """The rows of each distinct key, by ascending key."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1) if len(keys) else []


def groups(column: Any) -> dict[str, Array]:
    """The rows of each text, in order of first appearance."""
    codes, choices = read_texts(column)
    found = sorted((rows for rows in runs(codes) if codes[rows[0]] >= 0), key=lambda rows: rows[0])
    return {choices[codes[rows[0]]]: rows for rows in found}
