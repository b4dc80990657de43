"""Takes a nested result apart, and copies its parts to the host."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from kernelprof.benchmarking.memory import memory_of
from kernelprof.common.columns import Array

#: The name of a whole, then the indices and keys that lead to a part of it.
Path = tuple[Any, ...]
RESULT: Path = ("result",)
#: A sequence of more numbers than this counts as one array.
_FEW = 8
_MOST_DEPTH = 12


class Part(NamedTuple):
    values: Array
    #: None for Python's own values, which do not tell in what precision they were computed.
    type_name: str | None

    @property
    def is_inexact(self) -> bool:
        return self.values.dtype.kind in "fc"

    def is_identical(self, other: "Part") -> bool:
        return self.values.shape == other.values.shape and bool(
            identical(self.values, other.values).all()
        )


Parts = dict[Path, Part]


def identical(first: Array, other: Array) -> Array:
    """Marks the equal values, with NaN equal to NaN."""
    equal = np.asarray(first == other)
    return equal if equal.all() else equal | ((first != first) & (other != other))


def are_identical(first: Parts, other: Parts) -> bool:
    return first.keys() == other.keys() and all(first[it].is_identical(other[it]) for it in first)


def name_of(path: Path) -> str:
    return str(path[0]) + "".join(f"[{step!r}]" for step in path[1:])


def is_series(value: Any) -> bool:
    if not isinstance(value, tuple | list) or len(value) <= _FEW:
        return False
    return isinstance(value[0], Number) and len(set(map(type, value))) == 1


def _children(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, tuple | list):
        return None if is_series(value) else dict(enumerate(value))
    if isinstance(value, Mapping):
        return value
    if callable(value) or isinstance(value, ModuleType) or hasattr(value, "shape"):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if memory_of(value) or isinstance(value, Number | str):
        return None
    # Libraries keep their caches in private attributes.
    return {k: v for k, v in getattr(value, "__dict__", {}).items() if k[:1] != "_"} or None


def walk(value: Any, path: Path, above: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any, bool]]:
    """Yields the value and all that it holds, each with its path and whether it is a leaf."""
    children = _children(value)
    yield path, value, children is None
    if id(value) not in above and len(above) < _MOST_DEPTH:
        for key, child in (children or {}).items():
            yield from walk(child, (*path, key), (*above, id(value)))


def leaves(value: Any, path: Path = RESULT) -> dict[Path, Any]:
    return {own: part for own, part, is_leaf in walk(value, path) if is_leaf}


def mapped(value: Any, change: Callable[[Path, Any], Any], path: Path = RESULT) -> Any:
    """Returns lists and dicts in the shape of the value, with each leaf changed."""
    if (children := _children(value)) is None:
        return change(path, value)
    changed = {key: mapped(child, change, (*path, key)) for key, child in children.items()}
    return list(changed.values()) if isinstance(value, tuple | list) else changed


def on_host(value: Any) -> Any:
    """Copies a result to the host, as implementations may share one output buffer."""
    if memory := memory_of(value):
        return memory.values()
    if hasattr(value, "detach"):
        value = value.detach().to_dense()
        return (value.double() if value.is_floating_point() else value).numpy(force=True).copy()
    if hasattr(value, "toarray"):
        return on_host(value.toarray())
    if hasattr(value, "copy_to_host"):
        return value.copy_to_host()
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        return value.get()
    return value.copy() if isinstance(value, np.ndarray | list | set | bytearray) else value


def part_of(value: Any) -> Part:
    content = on_host(value)
    if isinstance(content, Number | tuple | list | bytearray) or hasattr(content, "__array__"):
        values = content if type(content) is np.ndarray else np.array(content)
    else:
        (values := np.empty((), object))[()] = content
    if hasattr(value, "dtype"):
        return Part(values, str(value.dtype).removeprefix("torch."))
    is_array = isinstance(content, np.ndarray) or (is_series(value) and hasattr(value[0], "dtype"))
    return Part(values, values.dtype.name if is_array else None)


def parts_of(value: Any, path: Path = RESULT) -> Parts:
    return {own: part_of(leaf) for own, leaf in leaves(value, path).items()}
