"""Checks a kernel's compiled code, and places findings at its lines."""

from kernelprof.hardware.occupancy import Demand, Occupancy
from kernelprof.model.compiled import Access, CompiledKernel, Kind
from kernelprof.model.finding import Change, Finding
from kernelprof.model.language import Language
from kernelprof.model.lines import base_name
from kernelprof.rules.checker import Coverage, run_rules
from kernelprof.rules.code import at
from kernelprof.rules.launch import launch_configuration, theoretical_occupancy
from kernelprof.rules.registry import all_rules
from kernelprof.rules.rule import fix_text

_MOST_NAMED_LINES = 6


def check_before_launch(
    code: CompiledKernel, demand: Demand, occupancy: Occupancy
) -> list[Finding]:
    """The findings on the code, and those that a launch with that demand would get."""
    found = [
        *run_rules(all_rules("code"), code, Coverage()),
        *launch_configuration.before_launch(demand.threads),
        *theoretical_occupancy.before_launch(code, demand, occupancy),
    ]
    return [placed_in_code(finding, code, code.language) for finding in found]


def placed_in_code(finding: Finding, code: CompiledKernel, language: Language) -> Finding:
    """The finding as users get it. One that names no line is put at the kernel's first."""
    if not finding.line:
        finding = finding.replace(file=code.file, line=code.line, source=None)
    return finding.replace(
        kernel=code.name,
        scope="code",
        fix=fix_text(finding, language),
        change=finding.change or getattr(finding.fix, "change", None),
        step=getattr(finding.fix, "step", None),
        gain_range_percent=None,
        expected_gain_percent=None,
        saving_ns=None,
    )


def _change_for(access: Access) -> Change:
    if access.cause == "one_address":
        return "atomics"
    return "coalesce" if access.space == "global" else "bank_conflicts"


def at_responsible_lines(found: Finding, code: CompiledKernel, kinds: tuple[Kind, ...]) -> Finding:
    """Put a launch's finding at the lines with such instructions, or else at the kernel's first."""
    wasting = (it for it in code.accesses if it.cause and _change_for(it) == found.change)
    if worst := max(wasting, key=lambda it: it.transactions or it.excess or 0, default=None):
        where = f"By its addresses, it is at {base_name(worst.file or '')}:{worst.line}."
        if worst.line:
            return found.replace(message=f"{found.message} {where}", **at(worst))
    counts = {
        line: count
        for line in code.lines
        if line.line and (count := sum(line.mix.get(kind, 0) for kind in kinds))
    }
    if not counts:
        return found.replace(file=code.file, line=code.line)
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    named = [f"{base_name(it.file or '')}:{it.line}" for it in ranked[:_MOST_NAMED_LINES]]
    more = f" and {len(ranked) - len(named)} more" if len(ranked) > len(named) else ""
    where = f"Its {' and '.join(kinds)} instructions are at {', '.join(named)}{more}."
    top = ranked[0]
    return found.replace(
        message=f"{found.message} {where}", file=top.file, line=top.line, source=top.text
    )
