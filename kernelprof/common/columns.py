"""The column types of our tables, and the NumPy arrays that stand for them.

A column of text is a dictionary, so that a name of a thousand letters takes four bytes a row.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]

TEXT = pa.dictionary(pa.int32(), pa.string())
SHAPE = pa.list_(pa.int32())
#: Stands for null among integers, where a float would round a Unix time.
NULL = -(2**63)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def integers(values: Array) -> pa.Array:
    """Makes an Arrow array, with null in place of NULL."""
    return pa.array(values, mask=values == NULL)


def repeated(value: str | int | None, kind: pa.DataType, rows: int) -> pa.Array:
    if kind == TEXT and not isinstance(value, int):
        return texts(np.zeros(rows, np.int32), [value])
    return pa.repeat(pa.scalar(value, kind), rows)


def texts(indices: Array, choices: Sequence[str | None]) -> pa.Array:
    """Makes a text column of `choices[i]` for each index, with null for -1 and for None."""
    return pa.array([*choices, None], TEXT).take(np.where(indices < 0, len(choices), indices))


def _encode(values: Array) -> tuple[Array, Array]:
    encoded = pa.array(values).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.int64)


def factorize(values: Array) -> tuple[Array, Array]:
    """Returns the distinct integers, ascending, and each value's place among them."""
    distinct, codes = _encode(values)
    return np.sort(distinct), distinct.argsort().argsort()[codes]


def named(ids: Array, name_of: Callable[[int], str | None]) -> pa.Array:
    """Makes a text column of `name_of(id)`, which is called once per distinct id."""
    distinct, indices = _encode(ids)
    return texts(indices, [name_of(identifier) for identifier in distinct.tolist()])


def shapes(extents: Array) -> pa.Array:
    """Makes a column of grids or blocks from rows of three sizes. Zeros become null."""
    if extents.min(initial=0) < 0 or extents.max(initial=0) >= 2**31:
        raise OverflowError("the size of a grid or a block is out of range")
    offsets, absent = np.arange(0, extents.size + 1, 3), pa.array(extents[:, 0] == 0)
    return pa.ListArray.from_arrays(offsets, extents.astype(np.int32).ravel(), mask=absent)


def read(column: Any) -> Array:
    """Reads numbers or booleans as floats, with NaN for null."""
    return np.asarray(column.cast(pa.float64(), safe=False))


def read_integers(column: Any) -> Array:
    """Reads integers or booleans, with NULL for null."""
    if column.null_count == len(column):
        return np.full(len(column), NULL)
    return np.asarray(np.require(column.cast(pa.int64()).fill_null(NULL), requirements="W"))


def read_texts(column: Any) -> tuple[Array, list[str]]:
    """Returns a code for each row, -1 for null, and the text of each code."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.require(array.indices.fill_null(-1), requirements="W"), array.dictionary.to_pylist()


def read_shapes(column: Any) -> Array:
    """Reads grids or blocks as rows of three sizes, with zeros for null."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    sizes = np.zeros((len(array), 3), np.int64)
    sizes[np.asarray(array.is_valid())] = np.asarray(array.flatten()).reshape(-1, 3)
    return sizes


def to_list(column: Any) -> list[Any]:
    """Lists a column's values. Arrow lists text fifty times as fast once it is decoded."""
    return list((column.cast(pa.large_string()) if column.type == TEXT else column).to_pylist())


def read_keys(*key_columns: Any) -> tuple[Array, list[tuple[Any, ...]]]:
    """Returns a code for each row's values, and the distinct rows by first appearance."""
    # Each column is a digit of one number, so that the rows are hashed once.
    numbers: Array = np.zeros(len(key_columns[0]), np.int64)
    possible = 1
    for column in key_columns:
        if column.null_count == len(column):
            continue
        digits, choices = read_texts(column if column.type == TEXT else column.dictionary_encode())
        if digits.min() == digits.max():
            continue
        if possible * (base := len(choices) + 1) >= 2**63:
            distinct, numbers = _encode(numbers)
            possible = len(distinct)
        numbers *= base
        numbers += digits + 1
        possible *= base
    distinct, codes = _encode(numbers)
    examples = np.empty(len(distinct), np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, list(zip(*(to_list(it.take(examples)) for it in key_columns), strict=True))


def where(column: Any, test: Callable[[str], object]) -> Array:
    """Marks the rows whose text passes the test."""
    codes, choices = read_texts(column)
    return np.asarray(np.array([*(bool(test(text)) for text in choices), False])[codes])


def is_in(column: Any, wanted: Collection[str]) -> Array:
    return where(column, wanted.__contains__)


def find(needles: Array, haystack: Array) -> Array:
    """Returns where each needle first occurs in the haystack, or -1."""
    return np.array(pc.index_in(needles, pa.array(haystack)).fill_null(-1), np.int64)


def runs(keys: Array) -> list[Array]:
    """Groups the row numbers by key, in ascending order of the keys."""
    if not len(keys) or keys.min() == keys.max():
        return [np.arange(len(keys))] if len(keys) else []
    # NumPy sorts small integers in linear time.
    keys = keys.astype(np.int16) if keys.min() >= -1 and keys.max() < 2**15 else keys
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def groups(column: Any) -> dict[str, Array]:
    """Groups the row numbers by text, in order of first appearance."""
    codes, keys = read_keys(column)
    return {keys[code][0]: rows for code, rows in enumerate(runs(codes)) if keys[code] != (None,)}


def with_column(table: pa.Table, name: str, column: Any) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)


def hashed(*arrays: Array) -> Array:
    """Hashes each row of some columns of integers to 64 bits."""
    mixed = np.zeros(len(arrays[0]), np.uint64)
    for values in arrays:
        mixed = (mixed + values.astype(np.uint64) + 1) * _ODD
        mixed = (mixed ^ (mixed >> 29)) * _ODD
    return mixed
