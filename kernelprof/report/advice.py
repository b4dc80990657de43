"""Findings, by kernel, with repeats across launches merged."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from rich.console import Console

from kernelprof.model.finding import Advice, Finding, Skipped
from kernelprof.model.statistics import Overview
from kernelprof.report.terminal import print_heading, print_prose
from kernelprof.report.units import counted, duration

_STYLES = {"ok": "green", "optimization": "cyan", "warning": "yellow", "error": "red"}


def print_advice(console: Console, overview: Overview, advice: Advice) -> None:
    """Kernels come in order of their time; `advice` must be that of `overview`."""
    repeats: dict[str | None, dict[tuple[str, str], list[Finding]]]
    repeats = defaultdict(lambda: defaultdict(list))
    for finding in advice:
        repeats[finding.kernel][finding.rule, finding.title].append(finding)
    measured = [kernel for kernel in overview.kernels.values() if kernel.metrics]
    for kernel in measured:
        launches = counted(kernel.launches, "launch", "launches")
        time = "" if kernel.median_ns is None else f", median {duration(kernel.median_ns)}"
        print_heading(console, f"{kernel.name}: {launches}{time}")
        for findings in repeats[kernel.name].values():
            _print_finding(console, findings)
        if not repeats[kernel.name]:
            print_prose(console, "No findings.", indent=2)
    if advice.skipped:
        print_heading(console, "Skipped for lack of counters")
    for skipped in advice.skipped:
        _print_skipped(console, skipped)
    if advice.skipped and overview.recording.toolkit == "ncu":
        print_prose(console, "Record the report with `--set full` to get them.", indent=2)
    elif advice.skipped:
        hint = (
            'On a GPU, under the cupti toolkit, metrics="advice" (--metrics advice) collects them.'
        )
        print_prose(console, hint, indent=2)


def _print_finding(console: Console, repeats: list[Finding]) -> None:
    finding = repeats[0]
    heading = f"[{finding.severity}] {finding.rule}: {finding.title}"
    if len(repeats) > 1:
        heading += f" (in {len(repeats):,} launches; the figures are of launch {finding.launch})"
    print_prose(console, heading, _STYLES[finding.severity], indent=2)
    print_prose(console, finding.message, indent=4)
    if finding.speedup_percent is not None:
        whose = "the kernel's time" if finding.speedup_type == "global" else "that unit's capacity"
        print_prose(console, f"At stake: {finding.speedup_percent:.1f}% of {whose}.", indent=4)


def _print_skipped(console: Console, skipped: Skipped) -> None:
    what = f"{skipped.rule}'s estimate" if skipped.partial else skipped.rule
    print_prose(console, f"{what} needs", indent=2)
    print_prose(console, ", ".join(skipped.missing), "dim", indent=4)


def advice_document(advice: Advice) -> dict[str, Any]:
    """The advice, for JSON."""
    return {
        "findings": [asdict(finding) for finding in advice],
        "skipped": [asdict(skipped) for skipped in advice.skipped],
    }
