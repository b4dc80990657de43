"""Checks each kernel's launches and code, and weighs each gain over all of the kernel's time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.launch_values import Kernel, LaunchValues, Sample
from kernelprof.hardware import derived, limits, roofline
from kernelprof.hardware.gains import gain_range
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Diagnosis, Finding, Skipped
from kernelprof.model.language import Language
from kernelprof.model.recording import Recording
from kernelprof.rules.advice import Advice
from kernelprof.rules.causes import at_cause
from kernelprof.rules.checker import Checker, Coverage, run_rules
from kernelprof.rules.diagnosis import Key, diagnose, with_last_resort
from kernelprof.rules.fitting import fitted
from kernelprof.rules.launch import (
    ANY_CHIP,
    Launch,
    atomic_contention,
    sol_bottleneck,
    uncoalesced_global_access,
)
from kernelprof.rules.notes import notes_on
from kernelprof.rules.registry import load_installed, wanted_metrics
from kernelprof.rules.rule import Fix, fix_text
from kernelprof.rules.scopes.code import at_responsible_lines, placed_in_code

MINOR_GAIN_PERCENT = 2

_MEASURED_BY = {
    "coalesce": uncoalesced_global_access.COUNTS,
    "bank_conflicts": [limits.SHARED_LOAD],
    "atomics": [atomic_contention.MEAN_SLICE],
}


def wanted_for(recording: Recording) -> list[str]:
    """The metrics that advice on the recording's devices can use."""
    capabilities = {device.compute_capability for device in recording.devices} or {None}
    wanted = {name: None for chip in capabilities for name in wanted_metrics(chip)}
    return [*wanted, *derived.INPUTS, *roofline.METRICS]


def advise_on_kernels(
    analysis: Analysis, globs: Sequence[str], named: Collection[str], language: Language | None
) -> Advice:
    """Advice on the launches that have counters, and on one launch of each other kernel."""
    facts, checker = analysis.facts, KernelChecker(named)
    values = LaunchValues(analysis, wanted_for(facts))
    for kernel in values.kernels(globs, language):
        checker.check(kernel)
    if named and not checker.diagnoses:  # an empty launch shows what those rules would need
        empty = Launch({}, next((it.compute_capability for it in facts.devices), None) or ANY_CHIP)
        run_rules(checker.launches.shown, empty, checker.launches.coverage)
        checker.launches.coverage.checked.clear()
    skipped = [
        replace(it, missing=names)
        for it in checker.launches.skipped
        if (names := [n for n in it.missing if not n.startswith(facts.unobtainable_metrics)])
    ]
    if not checker.compiled:
        skipped += checker.code.without_subject("a decorated kernel's code")
    checker.has_note_on_counters = bool(values.gaps.counters)
    notes = notes_on(facts, values.gaps, len(checker.diagnoses))
    return checker.advice(skipped, [*notes, *load_installed()], facts.toolkit == "ncu")


class KernelChecker:
    """Every rule runs on every kernel, so that headlines do not depend on which are `named`."""

    def __init__(self, named: Collection[str] = ()) -> None:
        self.launches, self.code = Checker("launch", named), Checker("code", named)
        self.diagnoses: list[Diagnosis] = []
        self.compiled: dict[str, CompiledKernel] = {}
        self._findings: list[Finding] = []
        self._named = named
        self.has_note_on_counters = False
        self._users = {it.name for it in self.launches.rules if not it.is_built_in}
        self._users_on_code = {it.name for it in self.code.rules if not it.is_built_in}

    def check(self, kernel: Kernel) -> None:
        found = [self._check_launch(sample) for sample in kernel.samples]
        firsts: dict[Key, Finding] = {}
        gains: defaultdict[Key, float] = defaultdict(float)
        bottleneck = None
        for index, (findings, weight) in enumerate(zip(found, kernel.weights, strict=True)):
            for finding in findings:
                firsts.setdefault(key := (finding.rule, finding.title), finding)
                if (gain := _percent(finding.expected_gain_percent)) is not None:
                    gains[key] += weight * gain
                if index == kernel.typical and finding.rule == sol_bottleneck.NAME:
                    bottleneck, firsts[key] = key, finding
        self._findings += (
            _placed(self._with_range(finding), kernel, sample, gains)
            for sample, findings in zip(kernel.samples, found, strict=True)
            for finding in findings
            if finding.rule in self.launches.shown_names
        )
        overall = {
            key: self._with_range(it.replace(expected_gain_percent=gains.get(key)))
            for key, it in firsts.items()
        }
        measured = {
            change
            for change, metrics in _MEASURED_BY.items()
            if any(name in sample.metrics for sample in kernel.samples for name in metrics)
        }
        in_code = self._check_code(kernel.code, kernel.wording, measured) if kernel.code else []
        self.diagnoses.append(diagnose(kernel, overall, bottleneck, in_code))

    def _with_range(self, finding: Finding) -> Finding:
        """The range is that of our own model, so a user's rule must give its own."""
        gain = _percent(finding.expected_gain_percent)
        if gain is None or finding.rule in self._users:
            return finding
        return finding.replace(gain_range_percent=gain_range(gain))

    def _check_launch(self, sample: Sample) -> list[Finding]:
        coverage = self.launches.coverage
        if sample.failed and not self._named:  # a note says so, and nothing need be listed
            coverage = Coverage(coverage.checked)
        launch = Launch(sample.metrics, sample.capability, sample.setting)
        found = fitted(run_rules(self.launches.rules, launch, coverage), launch, self._users)
        if not sample.lines or sample.setting.library:
            return found
        return [
            at_cause(it, sample.lines, sample.has_own_lines and it.rule not in self._users)
            for it in found
        ]

    def _check_code(
        self, code: CompiledKernel, language: Language, measured: Collection[str]
    ) -> list[Finding]:
        """What is worked out of the addresses yields to the faults that were `measured`."""
        found = [
            it.replace(minor=True)
            if it.rule not in self._users_on_code and getattr(it.fix, "change", None) in measured
            else it
            for it in run_rules(self.code.rules, code, self.code.coverage)
        ]
        shown = (finding for finding in found if finding.rule in self.code.shown_names)
        self._findings += (placed_in_code(finding, code, language) for finding in shown)
        self.compiled[code.name] = code
        return found

    def advice(
        self, skipped: Iterable[Skipped], notes: Iterable[str], is_nsights: bool = False
    ) -> Advice:
        diagnoses = sorted(
            self.diagnoses if self.has_note_on_counters else with_last_resort(self.diagnoses),
            key=lambda d: (-(d.total_ns or 0) * (d.expected_gain_percent or 0), -(d.total_ns or 0)),
        )
        checked = [*self.launches.checked, *self.code.checked]
        return Advice(self._findings, skipped, diagnoses, notes, checked, self.compiled, is_nsights)


def _percent(value: float | None) -> float | None:
    """Keep it between 0 and 100, as absurd counters can make any figure."""
    return None if value is None or value != value else min(100.0, max(0.0, value))


def _placed(found: Finding, kernel: Kernel, sample: Sample, gains: Mapping[Key, float]) -> Finding:
    """The finding as users get it. `gains` are in percent of the whole kernel's time."""
    gain, metrics = gains.get((found.rule, found.title)), sample.metrics
    is_small = gain is not None and gain < MINOR_GAIN_PERCENT
    has_speedup = (found.speedup_percent or 0) > 0
    finding = found.replace(
        kernel=kernel.name,
        launch=sample.row,
        speedup_type=found.speedup_type if has_speedup else None,
        speedup_percent=_percent(found.speedup_percent) if has_speedup else None,
        expected_gain_percent=_percent(found.expected_gain_percent),
        fix=fix_text(found, kernel.wording),
        evidence=found.evidence or {n: metrics[n] for n in found.focus_metrics if n in metrics},
        saving_ns=gain / 100 * kernel.total_ns if gain is not None and kernel.total_ns else None,
        minor=found.minor or (is_small and found.severity == "optimization"),
    )
    if not kernel.code or found.line:
        return finding
    kinds = found.fix.kinds if isinstance(found.fix, Fix) else ()
    return at_responsible_lines(finding, kernel.code, kinds)
