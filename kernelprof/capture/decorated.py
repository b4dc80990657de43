"""The object that `kernel` and `region` put in a callable's place."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kernelprof import _core
from kernelprof._core import ScopeKind
from kernelprof.capture.adapters.adapter import Adapter
from kernelprof.capture.labels import label_id
from kernelprof.common.errors import UsageError
from kernelprof.model.label import Label


@dataclass(frozen=True)
class Decoration:
    label: Label
    adapter: Adapter
    is_region: bool = False
    #: `bytes` and `flops`, where they are functions of the arguments.
    work_functions: dict[str, Callable[..., float]] = field(default_factory=dict)


_OWN_ATTRIBUTES = frozenset(
    ("__wrapped__", "__call__", "__reduce_ex__", "_kp_decoration", "_kp_derive")
)


class Decorated(_core.Proxy):
    """Calls and `k[grid, block]` are handled natively; all else goes to the wrapped object.

    That includes `__class__`, so that the frameworks' own `isinstance` checks pass.
    """

    __slots__ = ("__weakref__",)

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN_ATTRIBUTES or (name == "__getitem__" and hasattr(self.__wrapped__, name)):
            return object.__getattribute__(self, name)
        value = getattr(self.__wrapped__, name)
        if name in self._kp_decoration.adapter.launcher_methods:
            return lambda *args, **kwargs: self._kp_derive(value(*args, **kwargs))
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    # Numba finds the functions that it can compile by looking them up in dictionaries.
    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if type(other) is Decorated else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        bound = bind(self.__wrapped__, instance, owner) if bind else self.__wrapped__
        return self if bound is self.__wrapped__ else self._kp_derive(bound)

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A function is pickled by name, and its name now leads to us.
        if inspect.isfunction(self.__wrapped__) and _named(self.__wrapped__) is self:
            return self.__wrapped__.__qualname__
        return decorate, (self.__wrapped__, self._kp_decoration)


def _named(function: Any) -> object:
    """What the function's own qualified name refers to."""
    found: object = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    return found


def decorate(target: Any, decoration: Decoration) -> Decorated:
    kind = ScopeKind.REGION if decoration.is_region else decoration.adapter.kind
    return Decorated(
        target,
        decoration,
        label_id(decoration.label),
        int(ScopeKind.FUNCTION if kind is None else kind),
        kind is None or bool(decoration.work_functions),
    )


def check_callable(target: object) -> None:
    if not callable(target):
        hint = " Decorate its get_function(name)." if hasattr(target, "get_function") else ""
        raise UsageError(f"cannot profile a {type(target).__name__}, which is not callable.{hint}")
    deferred = (
        inspect.isgeneratorfunction,
        inspect.iscoroutinefunction,
        inspect.isasyncgenfunction,
    )
    if any(test(target) for test in deferred):
        raise UsageError(
            f"cannot time {target!r}, whose body runs after the call has returned; "
            "use `with kernelprof.region(name):` inside it"
        )
