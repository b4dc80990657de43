"""Arrow columns from the native core's arrays, with its markers for "absent" turned into nulls."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from kernelprof import _core
from kernelprof.capture.scope_tree import Array


def integers(values: Array) -> pa.Array:
    return pa.array(np.ascontiguousarray(values), mask=values == _core.ABSENT)


def floats(values: Array) -> pa.Array:
    return pa.array(values, mask=np.isnan(values))


def texts(indices: Array, choices: Sequence[str | None]) -> pa.Array:
    """`choices[i]` for each index; null for -1 and for None."""
    distinct = pa.array([*choices, None], pa.string()).dictionary_encode()
    return distinct.take(np.where(indices < 0, len(choices), indices))


def named(ids: Array, name_of: Callable[[int], str | None]) -> pa.Array:
    """`name_of(id)` for each id, asked once per distinct one."""
    distinct, indices = np.unique(ids, return_inverse=True)
    return texts(indices, [name_of(identifier) for identifier in distinct.tolist()])


def shapes(extents: Array) -> pa.Array:
    """Rows of three sizes; null where they are zero."""
    offsets = np.arange(0, extents.size + 1, 3, dtype=np.int32)
    return pa.ListArray.from_arrays(
        offsets, extents.astype(np.int32).ravel(), mask=pa.array(extents[:, 0] == 0)
    )
