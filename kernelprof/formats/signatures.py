"""Takes C++ signatures apart, as demanglers print them."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from kernelprof.model.vocabulary import TRIALS

# What looks like an angle bracket and is none: operators by name, and in expressions.
_OPERATOR = (
    r"operator ?(?:<=>|<<|>>|->|[<>])=?|->|[<>]=|(?<=\))(?:<<?|>>(?=\())| (?:<<?|>>|(?<!> )>) "
)
_MARK = re.compile(rf"(?:{_OPERATOR})|([<>()\[\]{{}}])")
_QUALIFIERS = re.compile(r"\)( (const|volatile|&&?))+$")
_NAME = re.compile(r"[\w~$.]+|operator.*")
_CLOSING = {"<": ">", "(": ")", "[": "]", "{": "}"}


class Signature(NamedTuple):
    """Each part is as it was written, without its outer brackets."""

    result: str
    scope: str
    name: str
    arguments: str
    parameters: str


def _groups(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost pair of brackets begins and ends. The last may have been cut off."""
    open_: list[str] = []
    start = 0
    for found in _MARK.finditer(text):
        mark, inside = found[1], open_[-1] if open_ else ""
        # Between other brackets, an angle bracket may compare numbers, and need not be followed.
        if mark in _CLOSING and (mark != "<" or inside in ("", ">")):
            start = start if open_ else found.start()
            open_.append(_CLOSING[mark])
        elif mark == inside:
            open_.pop()
            if not open_:
                yield start, found.end()
    if open_:
        yield start, len(text)


@functools.lru_cache(maxsize=4096)
def parse(signature: str) -> Signature:
    text = _QUALIFIERS.sub(")", signature)
    groups, pieces, position = list(_groups(text)), [], 0
    for start, end in groups:
        pieces += [text[position:start], "\0" * (end - start)]
        position = end
    outside = "".join(pieces) + text[position:]
    words = list(re.finditer(r"(?:[^\s\0:]|(?<!:):(?!:))+", outside))
    if not words or not _NAME.fullmatch(words[-1][0]):
        return Signature("", "", signature, "", "")
    begins, ends = words[-1].span()
    qualified = outside.rfind(" ", 0, begins) + 1
    after = {text[start]: text[start + 1 : end - 1] for start, end in groups if start >= ends}
    result, scope = text[:qualified].strip(), text[qualified:begins].removesuffix("::")
    return Signature(result, scope, text[begins:ends], after.get("<", ""), after.get("(", ""))


def function_name(signature: str) -> str:
    """Strips the return type, namespaces, template arguments, parameters and qualifiers."""
    return parse(signature).name + TRIALS * signature.endswith(TRIALS)
