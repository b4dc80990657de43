"""One set of arguments, which each side is called with from the same start."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelprof.benchmarking.correctness.parts import Part, Parts, Path, is_series, part_of, walk
from kernelprof.benchmarking.memory import memory_of
from kernelprof.common.columns import Array


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # many built-in functions have none
        return None


def _bound(signature: inspect.Signature | None, args: Any, kwargs: Any) -> dict[str, Any] | None:
    try:
        return dict(signature.bind(*args, **kwargs).arguments) if signature else None
    except TypeError:
        return None


class Arguments:
    """`made` is a tuple or list of arguments, a dict of keywords, or else the only argument."""

    def __init__(self, made: Any, reference: Callable[..., Any]) -> None:
        signature = _signature(reference)
        self.args: tuple[Any, ...] = (made,)
        self.kwargs: dict[str, Any] = {}
        if isinstance(made, dict) and _bound(signature, (), made) is not None:
            self.args, self.kwargs = (), made
        elif type(made) is tuple:
            self.args = made
        elif isinstance(made, tuple | list) and not is_series(made):
            is_one = _bound(signature, made, {}) is None and _bound(signature, [made], {})
            self.args = (made,) if is_one else tuple(made)
        names = [
            parameter.name
            for parameter in (signature.parameters.values() if signature else ())
            if parameter.kind < parameter.VAR_POSITIONAL and parameter.name != "result"
        ]
        if len(names) < len(self.args):
            names = [f"argument {number}" for number in range(1, len(self.args) + 1)]
        self._named = dict(zip(names, self.args, strict=False))
        self._named |= {k if k != "result" else "result=": v for k, v in self.kwargs.items()}
        found = self._walk()
        self._containers: list[tuple[Any, Any]] = [
            (held, held.copy())
            for _, value, is_leaf in found
            if isinstance(held := _contents(value, is_leaf), list | dict | set | bytearray)
        ]
        self.memories = {path: it for path, value, _ in found if (it := memory_of(value))}
        self._series = {
            p: value for p, value, _ in found if type(value) is list and is_series(value)
        }
        #: What they held when they were made.
        self.given = self.read()

    def _walk(self) -> list[tuple[Path, Any, bool]]:
        return [found for name, value in self._named.items() for found in walk(value, (name,))]

    def read(self) -> Parts:
        return {path: part_of(value) for path, value, is_leaf in self._walk() if is_leaf}

    @property
    def writable(self) -> list[Path]:
        return [*self.memories, *self._series]

    def changed(self, change: Callable[[Part], Array], contents: Parts, is_whole: bool) -> Parts:
        """Returns contents with the floats changed, and if `is_whole` the whole numbers too."""
        chosen = (path for path in self.writable if is_whole or contents[path].is_inexact)
        return contents | {it: contents[it]._replace(values=change(contents[it])) for it in chosen}

    def could_hold(self, other: Parts) -> bool:
        """Whether other contents differ from the given ones only in what can be written."""
        return other.keys() == self.given.keys() and all(
            (own.type_name, own.values.shape) == (other[path].type_name, other[path].values.shape)
            and (path in self.memories or path in self._series or own.is_identical(other[path]))
            for path, own in self.given.items()
        )

    def load(self, contents: Parts) -> None:
        for container, items in self._containers:
            container.clear()
            (container.update if hasattr(container, "update") else container.extend)(items)
        for path, memory in self.memories.items():
            memory.assign(contents[path].values)
        for path, series in self._series.items():
            if (part := contents[path]) is not self.given[path]:
                series[:] = list(part.values) if part.type_name else np.ravel(part.values).tolist()


def _contents(value: Any, is_leaf: bool) -> Any:
    return value if is_leaf or isinstance(value, list | dict) else getattr(value, "__dict__", None)
