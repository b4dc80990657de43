"""An array without its data: all that a kernel's addresses depend on."""

import math
from typing import Any, NamedTuple

#: CUDA aligns every allocation to this.
ALIGNMENT = 256


class Layout(NamedTuple):
    #: NumPy's, or PyTorch's.
    dtype: Any
    shape: tuple[int, ...]
    #: In bytes, like the next.
    strides: tuple[int, ...]
    #: Of its first element from an aligned address.
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        dense = contiguous(self.dtype, self.shape).strides
        return all(
            n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True)
        )


def contiguous(dtype: Any, shape: tuple[int, ...]) -> Layout:
    strides = (dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Layout(dtype, shape, tuple(strides))


def _on_the_host(array: Any) -> int:
    """Its owner would be aligned on a GPU."""
    owner = array
    while hasattr(getattr(owner, "base", None), "__array_interface__"):
        owner = owner.base
    return int(array.__array_interface__["data"][0] - owner.__array_interface__["data"][0])


def without_data(value: Any) -> Any:
    """Gives an array's Layout, a number as it is, and None for anything else."""
    if isinstance(value, Layout | int | float | complex) or (
        hasattr(value, "dtype") and not hasattr(value, "__len__") and hasattr(value, "item")
    ):
        return value
    if isinstance(value, tuple):
        return tuple(map(without_data, value))
    if hasattr(value, "data_ptr") and hasattr(value, "element_size"):
        strides = tuple(step * value.element_size() for step in value.stride())
        start = value.storage_offset() * value.element_size()
        return Layout(value.dtype, tuple(value.shape), strides, start % ALIGNMENT)
    if not all(hasattr(value, name) for name in ("dtype", "shape", "strides")):
        return None
    on_gpu = getattr(value, "__cuda_array_interface__", None)
    start = on_gpu["data"][0] if on_gpu else _on_the_host(value)
    return Layout(value.dtype, tuple(value.shape), tuple(value.strides), start % ALIGNMENT)
