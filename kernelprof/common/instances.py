"""Knows the frameworks' objects without importing a framework."""

import sys


def is_instance(obj: object, target: str) -> bool:
    """`isinstance` against "module:Class"."""
    module, _, name = target.partition(":")
    cls = getattr(sys.modules.get(module), name, None)
    return isinstance(cls, type) and isinstance(obj, cls)
