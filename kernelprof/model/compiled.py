"""What a compiler made of a kernel, line by line. It is plain data, and is stored with profiles."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from textwrap import dedent
from typing import Literal

from kernelprof.model.language import Language

#: What an instruction does. "load" and "store" are of global memory.
Kind = Literal[
    "fp64",
    "fp32",
    "fp16",
    "integer",
    "special",
    "tensor",
    "load",
    "store",
    "atomic",
    "shared",
    "local",
    "barrier",
    "branch",
    "other",
]

#: What the rules look for. The maths library's and printf's own doings are never marked.
Mark = Literal["float64", "division_in_loop", "spill", "local_array", "assertion"]


@dataclass(frozen=True)
class SourceLine:
    """`mix` counts instructions in the code, not how often they run.

    `file` and `line` are None for those of no line, such as the compiler's own subroutines.
    """

    file: str | None
    line: int | None
    text: str | None = None
    mix: dict[Kind, int] = field(default_factory=dict, hash=False)
    marks: dict[Mark, int] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class CompiledKernel:
    """`lines` are in the source's order, with short stretches that made no code filled in."""

    name: str
    symbol: str
    arch: str
    language: Language
    #: Where the kernel begins.
    file: str | None
    line: int | None
    registers_per_thread: int
    #: Without what a launch adds.
    shared_bytes: int
    #: Per thread: its stack, which holds spills and local arrays.
    local_bytes: int
    lines: tuple[SourceLine, ...]
    barriers: int = 0
    #: The largest block that its launch bounds allow.
    most_threads: int | None = None
    carveout_percent: int | None = None
    #: Whether it works on float32 or narrower data, with no sign that it wants float64.
    is_float32: bool = False
    #: Scalar arguments that became float64 by the type of the value passed.
    float64_arguments: tuple[str, ...] = ()
    #: The option that turned optimisation off, and the line that it is on.
    debug_option: str | None = None
    debug_line: int | None = None
    #: A cap that lets one more block fit, under which it was compiled and spilled nothing.
    register_cap: int | None = None

    @property
    def mix(self) -> dict[Kind, int]:
        """Counts the whole kernel's instructions by kind, commonest first."""
        return dict(sum((Counter(line.mix) for line in self.lines), Counter()).most_common())

    def by_file(self) -> Iterator[tuple[str | None, list[SourceLine]]]:
        """Groups the lines by file, with their tabs expanded and their common margin removed."""
        for file, same_file in groupby(self.lines, lambda line: line.file):
            lines = list(same_file)
            plain = ((line.text or "").expandtabs(4).replace("\n", " ") for line in lines)
            texts = dedent("\n".join(plain)).split("\n")
            yield file, [replace(it, text=text) for it, text in zip(lines, texts, strict=True)]


def mix_text(mix: dict[Kind, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in mix.items())
