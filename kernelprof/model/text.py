"""Text for a terminal."""

import textwrap

PROSE_WIDTH = 100


def printable(text: str) -> str:
    """`text` with control characters spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrap(text: str, width: int, margin: str) -> list[str]:
    """Only between words, so that names and paths can be copied."""
    return textwrap.wrap(
        text,
        width,
        initial_indent=margin,
        subsequent_indent=" " * len(margin),
        break_long_words=False,
        break_on_hyphens=False,
    )
