"""Runs the rules on compiled code, and points the other rules' findings at its lines."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from kernelprof.hardware.limits import Limits
from kernelprof.hardware.occupancy import WARP, Occupancy
from kernelprof.model.compiled import CompiledKernel, Kind
from kernelprof.model.finding import Finding
from kernelprof.model.language import Language
from kernelprof.rules.code import MODULES
from kernelprof.rules.code.located import Located
from kernelprof.rules.launch import launch_configuration, theoretical_occupancy
from kernelprof.rules.rule import Launch, Verdict

#: With no measurement to say that warps are lacking, more than this is not worth a word.
LOW_OCCUPANCY = 0.5
_MOST_NAMED_LINES = 6

_FIXES = {
    "registers": theoretical_occupancy.FEWER_REGISTERS,
    "shared_memory": theoretical_occupancy.LESS_SHARED_MEMORY,
}


def check_code(code: CompiledKernel) -> Iterator[tuple[str, Located]]:
    return ((rule.NAME, found) for rule in MODULES for found in rule.check(code))


def check_shape(threads: int, occupancy: Occupancy) -> Iterator[tuple[str, Located]]:
    """What the rules on launches would say of this one, before it has run."""
    if threads % WARP:
        verdict = launch_configuration.block_size(Launch({}, 0, Limits({})), threads)
        yield launch_configuration.NAME, Located(verdict)
    if occupancy.fraction <= LOW_OCCUPANCY:
        limiter = occupancy.limiter.replace("_", " ")
        state = (
            f"At most {occupancy.fraction:.0%} of the warp slots can be filled, for lack of"
            if occupancy.active_blocks
            else f"A block of {threads} threads cannot be launched, for lack of"
        )
        verdict = Verdict(
            theoretical_occupancy.TITLE,
            " ".join([f"{state} {limiter}.", *occupancy.remedies()]),
            _FIXES.get(occupancy.limiter, theoretical_occupancy.OTHER_BLOCK_SIZE),
            severity="optimization" if occupancy.active_blocks else "error",
        )
        yield theoretical_occupancy.NAME, Located(verdict)


def finding(code: CompiledKernel, rule: str, found: Located, language: Language) -> Finding:
    verdict, line = found
    placed = line if line and line.line else None
    return Finding(
        rule,
        verdict.title,
        verdict.severity,
        verdict.message,
        kernel=code.name,
        fix=verdict.fix.text(language) if verdict.fix else None,
        scope="code",
        file=placed.file if placed else code.file,
        line=placed.line if placed else code.line,
        source=placed.text if placed else None,
    )


def pointed(found: Finding, code: CompiledKernel, kinds: tuple[Kind, ...]) -> Finding:
    """At the lines that have such instructions, or else at the kernel's first."""
    counts = {
        line: count
        for line in code.lines
        if line.line and (count := sum(line.mix.get(kind, 0) for kind in kinds))
    }
    if not counts:
        return replace(found, file=code.file, line=code.line)
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    named = [f"{PurePath(it.file or '').name}:{it.line}" for it in ranked[:_MOST_NAMED_LINES]]
    more = f" and {len(ranked) - len(named)} more" if len(ranked) > len(named) else ""
    where = f"Its {' and '.join(kinds)} instructions are at {', '.join(named)}{more}."
    top = ranked[0]
    return replace(
        found, message=f"{found.message} {where}", file=top.file, line=top.line, source=top.text
    )
