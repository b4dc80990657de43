"""The bytes of a kernel's parameters: those of example arguments, or what is assumed instead."""

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.model.layout import Layout, without_data

#: For a size that is not given.
ASSUMED_SIZE = 1024
#: A parameter with such a name is as likely to be 1, so nothing is assumed of it.
_STEP = re.compile(r"(?i)stride|step|^inc|_inc|increment")
_FLOATING = re.compile(r"\b(float|double|_*half|__nv_bfloat16|b?fp?\d+)\d?\b")


class Argument(NamedTuple):
    """One parameter of the machine code, of which an array can take several."""

    name: str
    #: None if nothing is known, or nothing that an address can come from.
    data: bytes | None = None
    is_pointer: bool = False
    #: In words, if it was not given.
    assumed: str | None = None


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *(number % 2**64 for number in numbers))


def pointer(name: str, layout: Layout | None = None, *more: int) -> Argument:
    """Only its alignment matters. `more` are the fields after it, if it begins a structure."""
    return Argument(name, words(ASSUMED_SIZE + (layout.offset if layout else 0), *more), True)


def given(name: str, value: Any) -> Argument:
    if isinstance(value := without_data(value), Layout):
        return pointer(name, value)
    is_whole = isinstance(value, Integral) or getattr(value, "dtype", None) == "bool"
    return Argument(name, words(int(value)) if is_whole else None)


def assumed_number(name: str) -> Argument:
    if _STEP.search(name):
        return Argument(name)
    return Argument(name, words(ASSUMED_SIZE), assumed=f"{name} is {ASSUMED_SIZE:,}")


def assumed(name: str, kind: str, size: int) -> Argument:
    """`kind` is its type in C++ or Triton, or empty. A structure's fields are never guessed."""
    if "*" in kind or "[" in kind or (not kind and size == 8):
        return pointer(name)
    is_flag = size == 1 or "bool" in kind
    return Argument(name) if size > 8 or is_flag or _FLOATING.search(kind) else assumed_number(name)


class Keywords(dict[str, Any]):
    """Examples by name, for one kernel or several. A name is wrong only if none of them has it."""

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        super().__init__(given or {})
        self._known: dict[str, None] = {}

    def among(self, names: Iterable[str]) -> dict[str, Any]:
        self._known |= (own := dict.fromkeys(names))
        return {name: self[name] for name in own if name in self}

    def check(self) -> None:
        for name in self.keys() - self._known:
            raise unknown_name("parameter", name, self._known)


def by_name(names: Sequence[str], args: Any, kwargs: Keywords) -> dict[str, Any]:
    """The examples that were given, in the order of the parameters. A signature gives none."""
    args = args if isinstance(args, tuple | list) else ()
    if len(args) > len(names):
        raise UsageError(f"there are {len(args)} arguments for ({', '.join(names)})")
    values = dict(zip(names, args, strict=False)) | kwargs.among(names)
    return {name: values[name] for name in names if name in values}


def _split(parameters: str) -> list[str]:
    """Splits at the commas outside brackets."""
    found, depth = [""], 0
    for character in parameters:
        depth += (character in "<([") - (character in ">)]")
        if depth < 0:
            break
        found += [""] * (character == "," and not depth)
        found[-1] += character * (character != "," or depth > 0)
    return found


def declared(name: str, signature: str, source: str, count: int) -> list[tuple[str, str]]:
    """The name and type of each parameter, from the source or else the demangled `signature`."""
    plain = re.escape(name.partition("<")[0].rpartition("::")[2])
    kinds = _split(signature[signature.rfind(">(") + 1 :].partition("(")[2])
    kinds = kinds if "(" in signature and len(kinds) == count else [""] * count
    for found in re.finditer(rf"__global__[^;{{]*?\b{plain}\s*\(", source):
        parameters = _split(source[found.end() :])
        names = [re.search(r"(\w+)\s*(\[.*)?$", it.partition("=")[0].strip()) for it in parameters]
        if len(parameters) == count and all(names):
            return [(it[1], kind or it.string) for it, kind in zip(names, kinds, strict=True) if it]
    return [(f"parameter {number}", kind) for number, kind in enumerate(kinds, 1)]


def of_c_kernel(
    parameters: Sequence[tuple[str, str]],
    sizes: Sequence[int],
    args: Any,
    kwargs: Keywords,
) -> list[Argument]:
    values = by_name([name for name, _ in parameters], args, kwargs)
    return [
        given(name, values[name]) if name in values and size <= 8 else assumed(name, kind, size)
        for (name, kind), size in zip(parameters, sizes, strict=True)
    ]
