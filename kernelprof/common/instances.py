"""Knows the frameworks' objects without importing a framework."""

import sys


def loaded_class(target: str) -> type | None:
    """The class "module:Class", if the program has imported it."""
    module, _, name = target.partition(":")
    cls = getattr(sys.modules.get(module), name, None)
    return cls if isinstance(cls, type) else None


def is_instance(obj: object, target: str) -> bool:
    """`isinstance` against "module:Class"."""
    return (cls := loaded_class(target)) is not None and isinstance(obj, cls)
