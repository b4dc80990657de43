"""Whether two results are the same but for rounding."""

from typing import Any

import numpy as np

from kernelprof.common.columns import Array

#: For each type, what a result may be off by: a share of its value, and near zero, where the type
#: runs out of digits or is flushed, an amount. Half types round once, at the end; the wider ones
#: gather the errors of long sums.
_TOLERANCES = {
    "bfloat16": (3e-2, 1.2e-38),
    "float16": (4e-3, 1.2e-7),
    "float32": (1e-4, 1.2e-38),
    "complex64": (1e-4, 1.2e-38),
    "float64": (1e-7, 0),
    "complex128": (1e-7, 0),
}
_MOST_LOOKED_AT = 1_000_000


def type_name(value: Any) -> str:
    """A Python number does not tell in what precision it was computed, so it counts as float32."""
    return str(getattr(value, "dtype", "float32")).removeprefix("torch.")


def _typical_size(values: Array) -> float:
    """Each size counts once, so that neither one huge value nor many masked ones decide."""
    some = values.ravel()[:: 1 + values.size // _MOST_LOOKED_AT]
    sizes = np.unique(np.abs(some[np.isfinite(some)]))
    if not sizes.any():
        return 0
    return float(sizes[(len(sizes) - 1) // 2] or min(sizes[-1], 1))


def difference(first: Any, other: Any, types: tuple[str, str]) -> str | None:
    """Says how two results differ, or returns None. `types` are those they were computed in."""
    first, other = np.asarray(first), np.asarray(other)
    if first.shape != other.shape:
        return f"its shape is {other.shape}, not {first.shape}"
    inexact = [t for t, it in zip(types, (first, other), strict=True) if it.dtype.kind in "fc"]
    if inexact:
        if first.size and np.isnan(first).all():
            return "the result to compare with is all NaN"
        share, floor = max(_TOLERANCES.get(name, _TOLERANCES["float32"]) for name in inexact)
        wide = np.result_type(first, other, np.float32)
        first, other = first.astype(wide, copy=False), other.astype(wide, copy=False)
        # Where terms cancel, the error is a share of the terms, which are of the typical size.
        amount = max(share * _typical_size(first), floor)
        wrong = ~np.isclose(other, first, rtol=share, atol=amount, equal_nan=True)
    else:
        wrong = np.asarray(first != other)
    if not wrong.any():
        return None
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    values = f"{other[place]}, not {first[place]}"
    if not place:
        return f"it is {values}"
    index = ", ".join(map(str, place))
    return f"{wrong.sum():,} of {wrong.size:,} values differ; at [{index}] it has {values}"
