"""What a decorator or a region says about the work inside it. Records carry only its id."""

import functools
from dataclasses import dataclass

from kernelprof import _core
from kernelprof.model.errors import UsageError
from kernelprof.model.language import Language


@dataclass(frozen=True)
class Label:
    name: str
    source: tuple[str, int] | None = None
    language: Language | None = None
    bytes: float | None = None
    flops: float | None = None


LABELS: dict[int, Label] = {}


@functools.cache
def label_id(label: Label) -> int:
    identifier = _core.add_label(label.name)
    LABELS[identifier] = label
    return identifier


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise UsageError(f"a name must be a non-empty string, not {name!r}")
    return name.encode(errors="backslashreplace").decode()  # file names may hold surrogates
