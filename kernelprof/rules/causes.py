"""Puts a launch's findings at the lines that were measured to cause them."""

import re
from collections.abc import Callable

from kernelprof.hardware.occupancy import WARP
from kernelprof.hardware.stalls import stall
from kernelprof.model.finding import Finding
from kernelprof.model.lines import ENOUGH_SAMPLES, KernelLines, MeasuredInstruction
from kernelprof.rules.rule import Fix

#: With fewer samples, not even the leading line is sure.
_LEAST_SAMPLES = 100
#: A line that causes less is not worth naming.
_LEAST_SHARE = 0.005
_MOST_NAMED = 3
#: These change only the lines that have the fault, so they cannot gain more than those cause.
_LOCAL_CHANGES = ("coalesce", "bank_conflicts", "float64", "division", "atomics", "spills")
_IN_FLOAT64 = re.compile(r"f64|dbl|dsqrt|accurate")

#: Gives the share of the samples that an instruction causes through the fault.
Weigh = Callable[[MeasuredInstruction], float]


def _wasted(it: MeasuredInstruction, excess: int, count: int | None) -> float:
    return it.caused_share * excess / count if count else 0


def _idle_lanes(it: MeasuredInstruction) -> float:
    lanes, used = WARP * (it.executions or 0), it.predicated_on_executions
    return _wasted(it, max(0, lanes - used), lanes) if used is not None else 0


def _weigher(finding: Finding, lines: KernelLines) -> Weigh:
    kinds = finding.fix.kinds if isinstance(finding.fix, Fix) else ()
    if finding.change == "coalesce" and any(line.ideal_sectors for line in lines.lines):
        return lambda it: _wasted(it, it.excess_sectors, it.sectors)
    if finding.change == "bank_conflicts" and any(line.ideal_wavefronts for line in lines.lines):
        return lambda it: _wasted(it, it.excess_wavefronts, it.wavefronts)
    if finding.change == "divergence":
        return _idle_lanes
    if finding.change == "barriers":
        return lambda it: it.barrier_share
    if culprits := getattr(finding.fix, "culprits", ""):
        return lambda it: it.caused_share * bool(re.search(culprits, it.callee or it.opcode))
    if finding.change == "float64":
        return lambda it: (
            it.caused_share * (it.kind == "fp64" or bool(_IN_FLOAT64.search(it.callee or "")))
        )
    if "load" in kinds:  # bulk copies are waited for through a barrier in memory
        return lambda it: it.caused_share * (it.kind in kinds or it.opcode == "SYNCS")
    if kinds:
        return lambda it: it.caused_share * (it.kind in kinds)
    return lambda it: sum(v for why, v in it.causes.items() if stall(why) in finding.focus_metrics)


def at_cause(finding: Finding, lines: KernelLines | None, stands_for_it: bool) -> Finding:
    """Unless the lines are of launches like the finding's own, its gain is left as it is."""
    if not lines or lines.samples < _LEAST_SAMPLES or finding.line or not finding.fix:
        return finding
    weigh = _weigher(finding, lines)
    weighed = [(sum(map(weigh, line.instructions)), line) for line in lines.lines]
    at_fault = [line for weight, line in sorted(weighed, key=lambda it: -it[0]) if weight]
    named = [it for it in at_fault if it.line and it.caused_share >= _LEAST_SHARE][:_MOST_NAMED]
    gain = finding.expected_gain_percent
    is_sure = stands_for_it and lines.samples >= ENOUGH_SAMPLES
    if gain and at_fault and is_sure and finding.change in _LOCAL_CHANGES:
        gain = min(gain, 100 * sum(line.caused_share for line in at_fault))
    if not named:
        return finding.replace(expected_gain_percent=gain)
    top, *others = named
    if finding.change == "barriers":
        waiting = sum(map(weigh, top.instructions))
        where = f"{waiting:.0%} of the samples wait at the barrier at {top.label}."
    else:
        also = f", then at {' and '.join(it.label for it in others)}" * bool(others)
        where = f"It is mainly at {top.label} ({top.caused_share:.0%} of the samples){also}."
    return finding.replace(
        message=f"{finding.message} {where}",
        file=top.file,
        line=top.line,
        source=top.text,
        expected_gain_percent=gain,
    )
