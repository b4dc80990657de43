"""Reads the JSON that we store, and checks it against the types that it stands for.

Python's parser reads the text and msgspec checks the result. msgspec's own parser refuses NaN and
lone surrogates, and our files have both: a file name that is not UTF-8 holds surrogates.
"""

import json
from typing import Any, TypeVar

import msgspec

from kernelprof.formats import version_1

Document = TypeVar("Document")


def parse(text: str | bytes) -> Any:
    return json.loads(text, parse_int=_number)


def _number(digits: str) -> int | float:
    """An integer of over 64 bits becomes a float, so that it is refused where an int is wanted."""
    return number if len(digits) <= 20 and abs(number := int(digits)) < 2**63 else float(digits)


def convert(stated: Any, kind: type[Document], what: str) -> Document:
    """Raises a ValueError that names `what`. A key that a later release has added is ignored."""
    try:
        return msgspec.convert(version_1.with_notices(stated), kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"in {what}: {error}") from None


def read(text: str, kind: type[Document], what: str) -> Document:
    return convert(parse(text), kind, what)
