"""What a rule on compiled code answers."""

from collections.abc import Iterator
from typing import NamedTuple

from kernelprof.model.compiled import CompiledKernel, Mark, SourceLine
from kernelprof.rules.rule import Verdict


class Located(NamedTuple):
    verdict: Verdict
    #: None if it is about the whole kernel.
    line: SourceLine | None = None


def marked(code: CompiledKernel, mark: Mark) -> Iterator[tuple[SourceLine, int]]:
    """Nothing in a debug build, whose code says little about the real one's."""
    if not code.debug_option:
        yield from ((line, line.marks[mark]) for line in code.lines if mark in line.marks)
