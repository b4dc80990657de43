"""A framework's operator, with the arguments of one of its calls."""

import contextlib
import re
from typing import Any, NamedTuple

import msgspec

_CUPY_KERNEL = re.compile(r"(cupyx?)_(\w+?)(?:__(\w+))?")
_OPERATOR_NAME = re.compile(r"[a-z_]\w*::|record_param_comms$")
#: What PyTorch's `emit_nvtx` adds to the name of a range.
EMITTED = re.compile(
    r"(.*?)(?:, (?:stashed )?seq = (\d{1,18}))?, op_id = \d+(?:, sizes = (\[[\d\[\], ]*\]))?"
)

Shape = tuple[int, ...]


class Operator(NamedTuple):
    """All but the name are JSON arrays, or None if not recorded."""

    name: str
    shapes: str | None = None
    strides: str | None = None
    types: str | None = None
    scalars: str | None = None
    output_shapes: str | None = None


def items(text: str | None) -> list[Any]:
    """Decodes one of those arrays. Anything else has no items."""
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text or "[]", type=list)
    return []


def shapes_in(text: str | None) -> list[Shape | None]:
    """None stands for an argument that is a list of tensors, or has sizes that are not numbers."""
    return [
        tuple(it)
        if isinstance(it, list)
        and len(it) <= 64
        and all(type(n) is int and 0 <= n < 2**40 for n in it)
        else None
        for it in items(text)
    ]


def is_emitted_operator(name: str) -> bool:
    """Whether a range stands for an operator. A program's own `record_function` looks alike."""
    found = EMITTED.match(name) if ", op_id = " in name else None
    return bool(found and (found[2] or _OPERATOR_NAME.match(found[1])))


def operator_of_kernel(name: str) -> Operator | None:
    """CuPy names a kernel after its ufunc, and the types of its inputs and its output."""
    if not (found := _CUPY_KERNEL.fullmatch(name)):
        return None
    types = found[3] and msgspec.json.encode(found[3].split("_")).decode()
    return Operator(f"{found[1]}.{found[2]}", types=types)
