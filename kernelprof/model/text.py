"""Keeps users' text inert on a terminal."""


def printable(text: str) -> str:
    """`text` with control characters spelt out as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
