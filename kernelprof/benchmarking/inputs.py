"""Finds the arrays and lists that a call works on, and puts back what they held."""

import contextlib
import functools
import gc
import itertools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kernelprof.benchmarking.memory import Memory, memory_of
from kernelprof.capture.decorated import Decorated
from kernelprof.common.errors import ToolkitError

#: Copies are kept on the host. Of the arrays past this, only a few pieces are watched.
MOST_KEPT_BYTES = 2 * 10**9
_PIECES, _PIECE_BYTES = 32, 1024
_MOST_STEPS, _MOST_ITEMS = 6, 64
#: A list this short holds a program's counters and flags, and no data that takes time.
_SHORT_LIST = 8
_CACHED_FUNCTION = type(functools.cache(abs))
#: The methods that run when an object is called.
_CALLED = ("__call__", "forward")


class _KeptArray:
    def __init__(self, memory: Memory, is_whole: bool) -> None:
        self.memory, self.is_whole = memory, is_whole
        self.original = self.read()

    def read(self) -> Any:
        memory = self.memory
        if not memory.is_in_place():
            return self.original
        if self.is_whole:
            return memory.read()
        size = min(_PIECE_BYTES, memory.size)
        offsets = np.linspace(0, memory.size - size, _PIECES).astype(int).tolist()
        return np.concatenate([memory.read(offset, size) for offset in offsets])

    def has_changed(self) -> bool:
        return not np.array_equal(self.read(), self.original)

    def write(self, content: Any) -> None:
        if self.is_whole:
            self.memory.write(content)


class _KeptList:
    memory, is_whole = None, True

    def __init__(self, items: list[Any]) -> None:
        self._items, self.original = items, items.copy()

    def read(self) -> Any:
        return self._items.copy()

    def has_changed(self) -> bool:
        """A container that grows is collecting results, and does not count as changed."""
        now, before = self._items, self.original
        return len(now) < len(before) or (
            len(now) == len(before) and any(map(operator.is_not, now, before))
        )

    def write(self, content: Any) -> None:
        self._items[:] = content


Kept = _KeptArray | _KeptList


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _parts(value: Any, names: set[str]) -> Iterable[Any]:
    """Lists what a value holds. Of an object's attributes, only those that the code names count."""
    if isinstance(value, FunctionType):
        names.update(own := set(_names(value.__code__)))
        parts = [value.__globals__[name] for name in own if name in value.__globals__]
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # it is not assigned yet
                parts.append(cell.cell_contents)
        # Other modules' functions get their inputs as arguments.
        at_home = (p for p in parts if _module(p) in (None, value.__module__))
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return [*at_home, *defaults, *vars(value).values()]
    if isinstance(value, _CACHED_FUNCTION):
        return gc.get_referents(value)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType | BuiltinMethodType):
        return [getattr(value, "__func__", None), value.__self__]
    if type(value) is Decorated:
        return [value.__wrapped__]
    if isinstance(value, tuple | list | dict | deque):
        return itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
    if isinstance(value, ModuleType | type) or not type(value).__dictoffset__:
        return ()
    methods = [
        it for name in _CALLED if type(it := getattr(type(value), name, None)) is FunctionType
    ]
    names.update(*(_names(method.__code__) for method in methods))
    attributes = {**vars(type(value)), **getattr(value, "__dict__", {})}
    return [*methods, *(part for name, part in attributes.items() if name in names)]


def _module(value: Any) -> str | None:
    return value.__module__ if isinstance(value, FunctionType) else None


def data_of(call: Callable[..., Any]) -> Iterator[Memory | list[Any]]:
    """Finds the data of a call among its arguments, its object and the variables that it names."""
    seen: dict[int, Any] = {}
    level: list[Any] = [call]
    names: set[str] = set()
    for _ in range(_MOST_STEPS):
        fresh = {id(value): value for value in level if id(value) not in seen}
        seen |= fresh
        level = []
        for value in sorted(fresh.values(), key=lambda it: not isinstance(it, FunctionType)):
            if memory := memory_of(value):
                yield memory
                continue
            if type(value) is list and len(value) > _SHORT_LIST:
                yield value
            level += _parts(value, names)


class Inputs:
    """What some calls' data holds now, before any of them has run."""

    def __init__(self, calls: Iterable[Callable[[], Any]]) -> None:
        self._kept: dict[Memory | int, Kept] = {}
        self._room = MOST_KEPT_BYTES
        #: For each call.
        self.used = [self.add(call) for call in calls]

    def add(self, call: Callable[[], Any]) -> list[Kept]:
        return list(dict.fromkeys(self._keep(data_of(call))))

    def _keep(self, found: Iterable[Memory | list[Any]]) -> Iterator[Kept]:
        for data in found:
            key = data if isinstance(data, Memory) else id(data)
            if key not in self._kept:
                if isinstance(data, list):
                    self._kept[key] = _KeptList(data)
                else:
                    fits = data.size <= self._room
                    try:
                        self._kept[key] = _KeptArray(data, fits)
                    except ToolkitError:  # the call will say what is wrong with it
                        continue
                    self._room -= data.size * fits
            yield self._kept[key]

    def changed(self) -> list[Kept]:
        return [kept for kept in self._kept.values() if kept.has_changed()]


def writer(contents: dict[Kept, Any]) -> Callable[[], None]:
    def write() -> None:
        for kept, content in contents.items():
            kept.write(content)

    return write


def restorer(changed: Iterable[Kept]) -> Callable[[], None]:
    return writer({kept: kept.original for kept in changed})
