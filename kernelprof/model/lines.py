"""Where a kernel's warps were seen, and which lines caused it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple

from kernelprof.model.compiled import Kind

#: A file, and a line in it.
Place = tuple[str, int]

#: For an address in no function that the source names.
UNKNOWN_FUNCTION = "(unknown)"
#: With fewer samples, a share can be off by over 3 points one time in twenty.
ENOUGH_SAMPLES = 1000

#: The files of toolkits and installed packages, and the symbols of the compiler's subroutines.
LIBRARY_FILE = re.compile(
    r"[/\\](site|dist)-packages[/\\]|/triton/language/|/include/(cute|cutlass/arch)/|"
    r"/cuda[-\d.]*/(bin/\.\./|targets/[\w-]+/)+include/|^/usr/(local/cuda[-\d.]*/)?include/|^__nv_|"
    r"NVIDIA GPU Computing Toolkit|[/\\]targets/\w+-linux/include/"
)
COMPILERS_ROUTINE = re.compile(r"(^|\$)__(cuda_sm|internal_|nv_)")


class MachineCode(NamedTuple):
    encoded: bytes = b""
    #: The compute capability as one number, such as 89.
    cc: int = 0


@dataclass(frozen=True, kw_only=True)
class Measured:
    """`samples` are warps that were seen here, and `stalls` counts them by what they were doing.

    `caused_share` is the part of the kernel's samples that it caused, wherever they were seen, and
    `causes` splits that by the same reasons. A count that was not measured is None.
    """

    samples: int = 0
    stalls: dict[str, int] = field(default_factory=dict, hash=False)
    caused_share: float = 0.0
    causes: dict[str, float] = field(default_factory=dict, hash=False)
    #: By warp, and by thread whose predicate was true.
    executions: int | None = None
    predicated_on_executions: int | None = None
    sectors: int | None = None
    ideal_sectors: int | None = None
    wavefronts: int | None = None
    ideal_wavefronts: int | None = None

    @property
    def excess_sectors(self) -> int:
        return _excess(self.sectors, self.ideal_sectors)

    @property
    def excess_wavefronts(self) -> int:
        return _excess(self.wavefronts, self.ideal_wavefronts)


def _excess(count: int | None, ideal: int | None) -> int:
    return max(0, count - ideal) if count and ideal else 0


@dataclass(frozen=True, kw_only=True)
class MeasuredInstruction(Measured):
    """A call's `caused_share` includes that of a callee that has no lines of the user's."""

    module: str | None
    function: str
    pc_offset: int
    opcode: str
    kind: Kind
    #: The subroutine that it calls, if it is a call.
    callee: str | None = None
    #: For a barrier, the part of the kernel's samples that were waiting at it.
    barrier_share: float = 0.0


@dataclass(frozen=True, kw_only=True)
class MeasuredLine(Measured):
    """`samples` and `stalls` go by the innermost inlined line, and all else by the user's own.

    The instructions of no line are summed by `function`, with None as their `file` and `line`.
    """

    file: str | None
    line: int | None
    text: str | None = None
    function: str | None = None
    instructions: tuple[MeasuredInstruction, ...] = ()

    @property
    def label(self) -> str:
        if self.file is None:
            return f"{self.function} (no line)"
        return f"{base_name(self.file)}:{self.line}"


@dataclass(frozen=True)
class KernelLines:
    """The sum of a kernel's sampled `launches`. `lines` are in the order of the source."""

    name: str
    full_name: str
    launches: int
    samples: int
    lines: tuple[MeasuredLine, ...]
    #: What is missing or uncertain, and what to do about it.
    notes: tuple[str, ...] = ()
    #: The lines of each file whose text is known.
    texts: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False, hash=False)
    #: By module and function.
    code: Mapping[tuple[str | None, str], MachineCode] = field(
        default_factory=dict, repr=False, hash=False
    )

    @property
    def has_lines(self) -> bool:
        return any(line.line for line in self.lines)

    def by_cause(self) -> list[MeasuredLine]:
        """Lists the lines that caused most first."""
        return sorted(self.lines, key=lambda line: (-line.caused_share, -line.samples))


def base_name(file: str) -> str:
    """A report may come from another system, with the other kind of slash."""
    return PureWindowsPath(file).name
