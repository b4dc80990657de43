"""Checks each hot CPU kernel."""

from collections.abc import Collection

from kernelprof.analysis.analysis import Analysis
from kernelprof.model.finding import Skipped
from kernelprof.rules.advice import Advice
from kernelprof.rules.checker import Checker, run_rules
from kernelprof.rules.cpu import CpuKernel
from kernelprof.rules.rule import fix_text

#: A hot kernel has this many samples of its own, and this share of all.
LEAST_SAMPLES, LEAST_SHARE = 50, 0.05


def advise_on_cpu(analysis: Analysis, kernels: Collection[str], named: Collection[str]) -> Advice:
    checker, cpu = Checker("cpu", named), analysis.facts.cpu
    rules = [rule.name for rule in checker.shown] if cpu else checker.expected
    if not rules:
        return Advice()
    if not cpu or not cpu.samples:
        note = "The CPU kernels were not checked: that takes the samples of profile(cpu=True)."
        return Advice(skipped=[Skipped(rule, ["CPU samples"]) for rule in rules], notes=[note])
    working = cpu.where(lambda site: site.unit and not site.is_waiting)
    hot = [
        CpuKernel(name, mix, cpu.available)
        for name, mix in cpu.own.items()
        if name in kernels and mix.samples >= max(LEAST_SAMPLES, LEAST_SHARE * working.samples)
    ]
    findings = []
    for kernel in hot:
        share = f"{kernel.mix.samples / cpu.samples:.0%} of the {cpu.samples:,} CPU samples"
        definition = analysis.facts.sources.get(kernel.name, (None, None))
        for found in run_rules(checker.shown, kernel, checker.coverage):
            file, line = (found.file, found.line) if found.line else definition
            findings.append(
                found.replace(
                    message=f"{kernel.name} has {share}. {found.message}",
                    kernel=kernel.name,
                    fix=fix_text(found, None),
                    expected_gain_percent=None,
                    gain_range_percent=None,
                    saving_ns=None,
                    file=file,
                    line=line,
                )
            )
    notes = []
    if not hot:
        notes.append(
            f"No decorated CPU kernel has the {LEAST_SAMPLES} samples, and {LEAST_SHARE:.0%} of "
            "them all, that it takes to judge its use of vector units."
        )
    elif not findings:
        notes.append(f"No finding from {', '.join(rules)} in {', '.join(it.name for it in hot)}.")
    return Advice(findings, checker.skipped, notes=notes, checked=checker.checked)
