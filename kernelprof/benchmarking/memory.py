"""Reads and writes the memory of an array, of whichever framework, on the host or the GPU."""

import contextlib
import ctypes
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernelprof.capture.driver import call, has_context
from kernelprof.common.columns import Array

#: NumPy lacks this type, which is the upper half of a float32.
BFLOAT16 = "bfloat16"


@dataclass(frozen=True)
class Memory:
    """The bytes from an array's lowest element to its highest."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    type_name: str
    on_gpu: bool
    array: Any = field(compare=False, repr=False)

    @property
    def _dtype(self) -> np.dtype[Any]:
        return np.dtype("u2" if self.type_name == BFLOAT16 else self.type_name)

    @property
    def _spans(self) -> list[int]:
        return [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]

    @property
    def start(self) -> int:
        return self.address + sum(span for span in self._spans if span < 0)

    @property
    def size(self) -> int:
        return sum(map(abs, self._spans)) + self._dtype.itemsize

    def overlaps(self, other: "Memory") -> bool:
        return self.start < other.start + other.size and other.start < self.start + self.size

    def is_in_place(self) -> bool:
        """A tensor can be resized, and its old memory is then someone else's."""
        return memory_of(self.array) == self

    def read(self, offset: int = 0, size: int | None = None) -> Array:
        content = np.empty(self.size if size is None else size, np.uint8)
        self._copy("cuMemcpyDtoH", content.ctypes.data, self.start + offset, content.size)
        return content

    def write(self, content: Array) -> None:
        if self.is_in_place():
            self._copy("cuMemcpyHtoD", self.start, content.ctypes.data, content.size)

    def _copy(self, function: str, target: int, source: int, size: int) -> None:
        if self.on_gpu:
            call("cuCtxSynchronize")
            call(function, target, source, size)
            call("cuCtxSynchronize")
        else:
            ctypes.memmove(target, source, size)

    def _elements(self, content: Array) -> Array:
        return np.ndarray(self.shape, self._dtype, content, self.address - self.start, self.strides)

    def values(self) -> Array:
        stored = self._elements(self.read())
        if self.type_name == BFLOAT16:
            return np.asarray(stored.astype("u4") << np.uint32(16)).view("f4")
        return stored

    def assign(self, values: Array) -> None:
        if self.type_name == BFLOAT16:
            values = values.astype("f4").view("u4") >> 16
        # A view may have others' elements between its own.
        is_dense = self.size == math.prod(self.shape) * self._dtype.itemsize and all(self.strides)
        content = np.empty(self.size, np.uint8) if is_dense else self.read()
        self._elements(content)[...] = values
        self.write(content)


def _interface(array: Any) -> tuple[dict[str, Any], bool]:
    """Describes an array as NumPy's array interface does, and says whether it is on the GPU."""
    if hasattr(type(array), "data_ptr"):  # PyTorch's own refuses gradients and bfloat16
        if array.is_conj() or array.is_neg():
            raise ValueError("its memory does not hold its values")
        strides = tuple(stride * array.element_size() for stride in array.stride())
        described = {
            "data": (array.data_ptr(), False),
            "shape": tuple(array.shape),
            "strides": strides,
            "typestr": str(array.dtype).removeprefix("torch."),
        }
        return described, {"cpu": False, "cuda": True}[array.device.type]
    if hasattr(type(array), "__cuda_array_interface__"):
        return array.__cuda_array_interface__, True
    return np.ndarray.__array_interface__.__get__(array), False


def memory_of(array: Any) -> Memory | None:
    """Returns the memory of a writable array of plain numbers, and None for anything else."""
    with contextlib.suppress(Exception):  # sparse, lazy and symbolic arrays refuse in many ways
        described, on_gpu = _interface(array)
        (address, read_only), shape = described["data"], tuple(described["shape"])
        name = described["typestr"]
        dtype = np.dtype("u2" if name == BFLOAT16 else name)
        strides = described.get("strides") or [
            dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))
        ]
        is_usable = address and all(shape) and not read_only and dtype.kind in "biufc"
        if is_usable and (not on_gpu or has_context()):
            return Memory(address, shape, tuple(strides), name, on_gpu, array)
    return None
