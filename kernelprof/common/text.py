"""Keeps users' text from being taken for a command by a terminal or a spreadsheet."""

import re
import textwrap
from collections.abc import Mapping

PROSE_WIDTH = 100

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# Where the decimal mark is a comma, a spreadsheet cuts cells at semicolons, and ignores our quotes.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\n]))(?=[ "]*+[=+\-@])|^(?=[\t\n])')


def printable(text: str) -> str:
    """Spells out the control characters in `text` as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def not_a_formula(cell: str) -> str:
    """Puts an apostrophe before whatever a spreadsheet would evaluate.

    Control characters but tab and line feed are spelt out, as CSV is also piped to terminals.
    """
    return _FORMULA.sub("'", _CONTROL.sub(lambda found: repr(found[0])[1:-1], cell))


def wrap(text: str, width: int, margin: str) -> list[str]:
    """Breaks lines only between words, so that names and paths can be copied."""
    return textwrap.wrap(
        text,
        width,
        initial_indent=margin,
        subsequent_indent=" " * len(margin),
        break_long_words=False,
        break_on_hyphens=False,
    )


def spelled(params: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


def middle_cut(name: str, most: int) -> str:
    """Keeps both ends of a long name, as template instances differ late."""
    half = (most - 3) // 2
    return name if len(name) <= most else f"{name[: most - 3 - half]}...{name[-half:]}"
