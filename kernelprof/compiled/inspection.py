"""What `inspect` answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TextIO

from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.outline import Paragraph, as_text
from kernelprof.common.units import counted
from kernelprof.hardware.occupancy import Occupancy, Resource
from kernelprof.hardware.transactions import NEARLY_IDEAL
from kernelprof.model.compiled import Access, CompiledKernel, Kind, SourceLine, mix_text
from kernelprof.model.finding import Finding
from kernelprof.report.terminal.advice import print_outline
from kernelprof.report.terminal.console import console_for
from kernelprof.rules.outline import code_outline


@dataclass(frozen=True)
class Inspected:
    """One kernel, at one block size."""

    code: CompiledKernel
    block: int
    dynamic_shared_bytes: int
    occupancy: Occupancy
    findings: list[Finding]
    sass: str


def _accesses_text(code: CompiledKernel) -> str:
    known = [it.excess for it in code.accesses if it.excess]
    ideal = sum(excess < NEARLY_IDEAL for excess in known)
    counts = {
        "ideal": ideal,
        f"at up to {max(known, default=1):.3g} times the ideal": len(known) - ideal,
        "not known": len(code.accesses) - len(known),
    }
    listed = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f"Accesses: {listed}." + f" Assumed: {'; '.join(code.assumptions)}." * bool(
        code.assumptions
    )


class Inspection(Sequence["Inspection"]):
    """A kernel's resources, occupancy, instructions by line, and findings.

    That of a module or file with several kernels has the findings of all. For the rest, index it by
    name or iterate over it.
    """

    def __init__(self, kernels: Sequence[Inspected]) -> None:
        self._kernels = kernels

    @classmethod
    def joined(cls, parts: Iterable["Inspection"]) -> "Inspection":
        """A kernel that several parts hold stands once."""
        kernels = (kernel for part in parts for kernel in part._kernels)
        return cls(list({(it.code.symbol, it.sass): it for it in kernels}.values()))

    @property
    def _only(self) -> Inspected:
        if len(self) > 1:
            names = [it.code.name for it in self._kernels]
            raise UsageError(
                f"there are {len(self)} kernels ({', '.join(names)}): choose one, as in "
                f"result[{names[0]!r}]"
            )
        return self._kernels[0]

    def __len__(self) -> int:
        return len(self._kernels)

    def __getitem__(self, key: Any) -> "Inspection":
        if not isinstance(key, str):
            return Inspection(
                self._kernels[key] if isinstance(key, slice) else [self._kernels[key]]
            )
        if found := [it for it in self._kernels if key in (it.code.name, it.code.symbol)]:
            return Inspection(found)
        raise unknown_name("kernel", key, (it.code.name for it in self._kernels))

    def __contains__(self, name: object) -> bool:
        return any(name in (it.code.name, it.code.symbol) for it in self._kernels)

    @property
    def name(self) -> str:
        return self._only.code.name

    @property
    def arch(self) -> str:
        return self._kernels[0].code.arch

    @property
    def block(self) -> int:
        """The threads per block that the occupancy is for."""
        return self._only.block

    @property
    def registers_per_thread(self) -> int:
        return self._only.code.registers_per_thread

    @property
    def shared_bytes(self) -> int:
        """The shared memory of a block, with the dynamic part where that is known."""
        return self._only.code.shared_bytes + self._only.dynamic_shared_bytes

    @property
    def local_bytes(self) -> int:
        """The local memory of a thread."""
        return self._only.code.local_bytes

    @property
    def occupancy(self) -> float:
        """The share of a multiprocessor's warp slots that can be filled, from 0 to 1."""
        return self._only.occupancy.fraction

    @property
    def occupancy_limiter(self) -> Resource:
        return self._only.occupancy.limiter

    @property
    def best_block_sizes(self) -> list[int]:
        return list(self._only.occupancy.best_block_sizes)

    @property
    def registers_to_shed(self) -> int | None:
        """How many fewer registers would let one more block fit; None if they are no limit."""
        return self._only.occupancy.registers_to_shed

    @property
    def shared_bytes_to_shed(self) -> int | None:
        return self._only.occupancy.shared_bytes_to_shed

    @property
    def lines(self) -> list[SourceLine]:
        """Each has `file`, `line`, `text`, and `mix`: its instructions, counted by kind."""
        return list(self._only.code.lines)

    @property
    def accesses(self) -> list[Access]:
        """Its loads, stores and atomics, each with `file`, `line`, `space`, `kind` and `excess`."""
        return list(self._only.code.accesses)

    @property
    def assumptions(self) -> list[str]:
        """What was assumed to work out the `accesses`."""
        return list(self._only.code.assumptions)

    @property
    def mix(self) -> dict[Kind, int]:
        return self._only.code.mix

    @property
    def sass(self) -> str:
        """The machine code, as nvdisasm prints it."""
        return self._only.sass

    @property
    def findings(self) -> list[Finding]:
        return [finding for kernel in self._kernels for finding in kernel.findings]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON. If there is only one kernel, its keys are at the top too."""
        kernels = [kernel._document() for kernel in self]
        findings = [asdict(finding) for finding in self.findings]
        return (kernels[0] if len(self) == 1 else {}) | {"kernels": kernels, "findings": findings}

    def _document(self) -> dict[str, Any]:
        code, occupancy = self._only.code, self._only.occupancy
        names = (
            *("name", "arch", "block", "registers_per_thread", "shared_bytes", "local_bytes"),
            *("occupancy", "occupancy_limiter", "best_block_sizes", "registers_to_shed"),
            *("shared_bytes_to_shed", "mix", "assumptions"),
        )
        return {name: getattr(self, name) for name in names} | {
            "symbol": code.symbol,
            "file": code.file,
            "line": code.line,
            "best_occupancy": occupancy.best_fraction,
            "next_occupancy": occupancy.next_fraction,
            "lines": [asdict(line) for line in code.lines],
            "accesses": [asdict(access) for access in code.accesses],
            "findings": [asdict(finding) for finding in self.findings],
        }

    def outline(self) -> Iterator[Paragraph]:
        for it in self._kernels:
            code, occupancy = it.code, it.occupancy
            yield Paragraph(f"{code.name}, compiled for {code.arch}", role="heading")
            yield Paragraph(
                f"{code.registers_per_thread} registers and {code.local_bytes:,} B of local memory "
                f"a thread, {code.shared_bytes + it.dynamic_shared_bytes:,} B of shared memory a "
                "block.",
                2,
            )
            limit = f", limited by {occupancy.limiter.replace('_', ' ')}" * (occupancy.fraction < 1)
            blocks = counted(occupancy.active_blocks, "block", "blocks")
            state = f"Occupancy {occupancy.fraction:.0%}: {blocks} of {it.block} threads{limit}."
            yield Paragraph(" ".join([state, *occupancy.remedies()]), 2)
            yield Paragraph(f"Instructions: {mix_text(code.mix)}.", 2, "detail")
            if code.accesses:
                yield Paragraph(_accesses_text(code), 2, "detail")
            yield from code_outline(code, it.findings)
            if not it.findings:
                yield Paragraph("No findings.", 2, "ok")

    def summary(self, file: TextIO | None = None) -> None:
        """Print it, to standard output unless `file` is given."""
        print_outline(console_for(file), self.outline())

    def __repr__(self) -> str:
        return as_text(self.outline())
