"""Turns stored JSON back into the model's types, and refuses what does not fit them.

msgspec would do this, but recording and reading a profile must need no more than a GPU machine's
usual packages: it may be installed there with no network, and so without its dependencies.
"""

import dataclasses
import functools
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

Kind = TypeVar("Kind")

_fields = functools.cache(get_type_hints)


def typed(value: Any, kind: type[Kind]) -> Kind:
    """Raises ValueError or TypeError. A key that a later version has added is passed over."""
    result: Kind = _typed(value, kind)
    return result


def _typed(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if type(value) is int and abs(value) >= 2**63:
        raise ValueError("a number has over 64 bits")
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    if origin in (Union, UnionType):  # always with None, as the last
        return None if value is None else _typed(value, parts[0])
    if origin is Literal and value in parts:
        return value
    if isinstance(value, dict) and origin is dict:
        return {_typed(key, parts[0]): _typed(item, parts[1]) for key, item in value.items()}
    if isinstance(value, dict) and isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = _fields(kind)
        return kind(**{key: _typed(value[key], fields[key]) for key in fields.keys() & value})
    if isinstance(value, list | tuple):
        if origin is list or parts[1:] == (...,):
            return origin(_typed(item, parts[0]) for item in value)
        if origin is tuple:
            return tuple(_typed(*pair) for pair in zip(value, parts, strict=True))
        if hasattr(kind, "_fields"):
            return kind(
                *(_typed(*pair) for pair in zip(value, _fields(kind).values(), strict=True))
            )
    raise ValueError(f"{value!r:.40} is not of type {getattr(kind, '__name__', kind)}")
