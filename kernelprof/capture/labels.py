"""Gives labels their ids in the native core."""

import functools
import json

from kernelprof import _core
from kernelprof.common.errors import UsageError
from kernelprof.model.label import Label


@functools.cache
def label_id(label: Label) -> int:
    identifier = _core.add_label(label.name)
    stated = {key: value for key, value in vars(label).items() if value is not None}
    _core.describe_label(json.dumps([identifier, stated]))
    return identifier


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise UsageError(f"a name must be a non-empty string, not {name!r}")
    return name.encode(errors="backslashreplace").decode()  # file names may hold surrogates
