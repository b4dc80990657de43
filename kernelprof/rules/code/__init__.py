"""Rules on compiled code, which need no GPU. Each is given a `CompiledKernel`.

Each rule is one file. Its docstring and its fixes make up its section of docs/rules.md.
"""

from collections.abc import Collection, Iterator
from typing import TypedDict

from kernelprof.model.compiled import Access, Cause, CompiledKernel, Mark, SourceLine


class Position(TypedDict):
    """A place in the source, as keywords of `Finding`."""

    file: str | None
    line: int | None
    source: str | None


def at(line: SourceLine | Access) -> Position:
    return {"file": line.file, "line": line.line, "source": line.text}


def marked(code: CompiledKernel, mark: Mark) -> Iterator[tuple[SourceLine, int]]:
    """The lines with that mark, and how many instructions of each have it.

    A debug build gives none, as its code says little about the real one's.
    """
    if not code.debug_option:
        yield from ((line, line.marks[mark]) for line in code.lines if mark in line.marks)


def wasteful(code: CompiledKernel, causes: Collection[Cause]) -> Iterator[list[Access]]:
    """For each line, its accesses with one of the causes, the worst first."""
    by_line: dict[tuple[str | None, int | None], list[Access]] = {}
    for access in () if code.debug_option else code.accesses:
        if access.cause in causes:
            by_line.setdefault((access.file, access.line), []).append(access)
    return (sorted(own, key=lambda it: -(it.excess or 0)) for own in by_line.values())


def assuming(access: Access) -> str:
    return f" That assumes that {' and '.join(access.assumed)}." * bool(access.assumed)
