"""Prose with roles, which plain text and a terminal each show in their own way."""

from collections.abc import Iterable
from typing import NamedTuple

from kernelprof.common.text import PROSE_WIDTH, printable, wrap


class Paragraph(NamedTuple):
    text: str
    indent: int = 0
    #: "heading", "note", "detail", a severity, "code", "marked code", or nothing.
    role: str = ""
    #: Of code: its line number, its source and its instructions, which `text` joins.
    cells: tuple[str, ...] = ()


def as_text(outline: Iterable[Paragraph]) -> str:
    lines = []
    for text, indent, role, cells in outline:
        if role == "heading":
            lines += ["", printable(text)]
        elif cells:
            lines.append(" " * indent + printable(text))
        else:
            lines += wrap(printable(text), PROSE_WIDTH, " " * indent)
    return "\n".join(lines).strip()
