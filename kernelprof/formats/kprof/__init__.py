"""Our own format, which docs/format.md describes."""
