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

AccessSpace = Literal["global", "shared"]
AccessKind = Literal["load", "store", "atomic"]

#: What the rules look for. The maths library's and printf's own doings are never marked.
Mark = Literal[
    "float64", "narrowed_float64", "division_in_loop", "spill", "local_array", "assertion"
]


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


#: Why an access wastes enough to matter.
Cause = Literal[
    "swapped",  # threadIdx.y runs along the array, and threadIdx.x runs along none
    "transposed",  # the same, but threadIdx.x runs along another array
    "own_rows",  # each thread goes through a stretch of its own
    "fields",  # threads are a few elements apart
    "strided",
    "narrow_block",
    "column",  # of a tile in shared memory
    "interleaved",  # likewise, a few words apart
    "one_address",
]


@dataclass(frozen=True)
class Access:
    """A line's loads, stores or atomics that use one array in one way.

    `excess` is a warp's sectors or wavefronts over the fewest that its bytes need. It is None if
    the address depends on data or on an unknown argument, or if no thread gets there.
    """

    file: str | None
    line: int | None
    space: AccessSpace
    kind: AccessKind
    excess: float | None = None
    text: str | None = None
    #: The argument that it goes through, if that is known.
    array: str | None = None
    #: In bytes: what a thread moves, and the usual distance between neighbouring threads.
    width: int | None = None
    stride: int | None = None
    #: The sectors or wavefronts of a whole launch, if its grid and all that it does are known.
    transactions: float | None = None
    cause: Cause | None = None
    #: What was assumed of the arguments that its address comes from.
    assumed: tuple[str, ...] = ()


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
    #: Whether its source spells out a float64 type, which shows that it is meant.
    names_float64: bool = False
    #: Scalar arguments that became float64 by the type of the value passed.
    float64_arguments: tuple[str, ...] = ()
    #: The option that turned optimisation off, and the line that it is on.
    debug_option: str | None = None
    debug_line: int | None = None
    #: A cap that lets one more block fit, under which it was compiled and spilled nothing.
    register_cap: int | None = None
    accesses: tuple[Access, ...] = ()
    #: What had to be assumed to work those out.
    assumptions: tuple[str, ...] = ()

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
