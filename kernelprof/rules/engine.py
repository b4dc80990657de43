"""Runs every rule over launches, and ranks what they find."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.launch_values import Kernel, LaunchValues, Sample
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.hardware import derived
from kernelprof.hardware import launch_metrics as occupancy
from kernelprof.hardware.limits import Limits
from kernelprof.model.finding import Diagnosis, Finding, Skipped
from kernelprof.model.language import LANGUAGES, Language
from kernelprof.rules import custom
from kernelprof.rules.advice import Advice
from kernelprof.rules.diagnosis import Key, Merged, diagnose
from kernelprof.rules.launch import sol_bottleneck
from kernelprof.rules.notes import notes_on
from kernelprof.rules.rule import Fix, Launch, Verdict

if TYPE_CHECKING:
    from kernelprof.model.compiled import CompiledKernel

MINOR_GAIN_PERCENT = 2

#: Named here, so that analysing a report does not pay for importing them.
TIMELINE_RULES = (
    *("LaunchBound", "IdleGaps", "SyncInLoop", "PageableCopies", "SmallCopies", "ImplicitCopies"),
    *("AllocationInLoop", "SmallGrid", "StragglingRank"),
)
CPU_RULES = ("ScalarKernel", "NarrowVectors")
CODE_RULES = ("DebugBuild", "Float64Arithmetic", "IntegerDivision", "LocalMemory")

# Stands in for an unknown chip, in the rules that do not depend on it.
_ANY_CHIP = 80


def cc_of(capability: tuple[int, int] | None) -> int:
    return 10 * capability[0] + capability[1] if capability else _ANY_CHIP


def wanted_metrics(capability: tuple[int, int] | None) -> list[str]:
    """Every metric that some rule can use on such a device."""
    names = (name for rule in custom.all_rules() for name in rule.metrics(cc_of(capability)))
    return list(dict.fromkeys(names))


def evaluate(
    metrics: Mapping[str, float | None],
    compute_capability: tuple[int, int],
    *,
    language: Language = "cuda",
) -> Advice:
    """Advice for one launch, from metric values in base units (ns, bytes per second).

    A value that is None, negative, NaN or infinite counts as not measured.
    """
    match compute_capability:
        case (int(major), int(minor)):
            capability = major, minor
        case _:
            raise UsageError(
                "compute_capability must be (major, minor), such as (9, 0), "
                f"not {compute_capability!r}"
            )
    _check_language(language)
    values: dict[str, float] = {}
    wanted = [*wanted_metrics(capability), *derived.INPUTS]
    for name, spelling in derived.find(wanted, metrics).items():
        value = metrics[spelling]
        if value is not None and not isinstance(value, Real):
            raise UsageError(f"the value of {spelling} must be a number, not {value!r}")
        if value is not None and derived.is_measured(value):
            values[name] = float(value)
    occupancy.add_warp_capacity(values, capability)
    derived.complete(values)
    run = _Run()
    run.check(Kernel(None, language, 1, None, [Sample(values, capability)], [1.0], 0))
    return run.advice(custom.load_installed())


def advise(
    analysis: Analysis,
    kernels: Sequence[str] = (),
    rules: Sequence[str] = (),
    language: Language | None = None,
    timeline: bool = True,
) -> Advice:
    """On GPU kernels, the timeline and, where they were sampled, CPU kernels."""
    on_gpu = functools.partial(_advise_on_gpu, analysis, rules, language, timeline)
    if not analysis.facts.cpu and {r.lower() for r in rules}.isdisjoint(map(str.lower, CPU_RULES)):
        return on_gpu(kernels)
    from kernelprof.rules.cpu_engine import with_cpu_advice

    return with_cpu_advice(analysis, kernels, rules, on_gpu)


def _advise_on_gpu(
    analysis: Analysis,
    rules: Sequence[str],
    language: Language | None,
    timeline: bool,
    kernels: Sequence[str],
) -> Advice:
    """On the launches that have counters, one launch of each other kernel, and the timeline."""
    recording = analysis.facts
    _check_language(language or "cuda")
    run = _Run(rules, recording.unobtainable_metrics)
    capabilities = {device.compute_capability for device in recording.devices} or {None}
    wanted = {name: None for chip in capabilities for name in wanted_metrics(chip)}
    subjects = LaunchValues(analysis, [*wanted, *derived.INPUTS])
    for kernel in subjects.kernels(kernels, language):
        run.check(kernel)
    if rules and not run.diagnoses:
        run.list_needs(next(iter(capabilities)))
    notes = notes_on(recording, subjects.gaps, len(run.diagnoses))
    advice = run.advice([*notes, *custom.load_installed()])
    by_name = bool(rules) and bool(run.shown & set(TIMELINE_RULES))
    if not timeline or not (by_name or recording.toolkit in ("cupti", "nsys", "pytorch")):
        return advice
    from kernelprof.rules.timeline_engine import check_timelines

    found = check_timelines(analysis, run.shown, by_name, language)
    if kernels and not by_name:  # the question is about those kernels
        chosen = {diagnosis.kernel for diagnosis in run.diagnoses}
        found.findings = [finding for finding in found.findings if finding.kernel in chosen]
        found.checked = []
    if run.shown <= set(TIMELINE_RULES):
        passed = [f"No finding from {', '.join(found.checked)}."] if found.checked else []
        advice = Advice(notes=[] if found.findings else passed)
    return advice + Advice(found.findings, found.skipped, (), found.notes, found.checked)


def _check_language(language: str) -> None:
    if language not in LANGUAGES:
        raise UsageError(f"language must be one of {', '.join(LANGUAGES)}, not {language!r}")


def _percent(value: float | None) -> float | None:
    """Absurd counters can make any figure."""
    return None if value is None or value != value else min(100.0, max(0.0, value))


class _Run:
    """Every rule runs, so that headlines do not depend on which are `shown`."""

    def __init__(self, shown: Sequence[str] = (), unobtainable: tuple[str, ...] = ()) -> None:
        self._rules = custom.all_rules()
        self._names = [*(rule.name for rule in self._rules), *CODE_RULES]
        names = {name.lower(): name for name in (*self._names, *TIMELINE_RULES, *CPU_RULES)}
        for name in shown:
            if name.lower() not in names:
                raise unknown_name("rule", name, names.values())
        self.shown = {names[name.lower()] for name in shown or names}
        self._by_name = bool(shown)
        self._unobtainable = unobtainable
        self._findings: list[Finding] = []
        self._checked: set[str] = set()
        self.diagnoses: list[Diagnosis] = []
        self._compiled: dict[str, CompiledKernel] = {}
        self._missing: dict[tuple[str, bool], dict[str, None]] = {}

    def _verdicts(self, sample: Sample) -> Iterator[tuple[str, Verdict]]:
        launch = Launch(sample.metrics, cc_of(sample.capability), Limits(sample.metrics))
        for rule in self._rules:
            ran = True
            if rule.by_chip and sample.capability is None:
                self._skip(Skipped(rule.name, list(occupancy.CAPABILITY)), sample)
                continue
            for result in rule.check(launch):
                if isinstance(result, Verdict):
                    yield rule.name, result
                else:
                    ran = result.partial
                    self._skip(result, sample)
            if ran:
                self._checked.add(rule.name)

    def _skip(self, skipped: Skipped, sample: Sample) -> None:
        if skipped.rule in self.shown and (self._by_name or not sample.failed):
            key = skipped.rule, skipped.partial
            self._missing.setdefault(key, {}).update(dict.fromkeys(skipped.missing))

    def list_needs(self, capability: tuple[int, int] | None) -> None:
        """For the rules that were named, in a profile with no GPU kernel."""
        list(self._verdicts(Sample({}, capability or divmod(_ANY_CHIP, 10))))
        self._checked.clear()

    def check(self, kernel: Kernel) -> None:
        found: list[tuple[Key, Verdict, Sample]] = []
        firsts: dict[Key, Verdict] = {}
        gains: dict[Key, float] = {}
        bottleneck = None
        for index, (sample, weight) in enumerate(zip(kernel.samples, kernel.weights, strict=True)):
            for rule, verdict in self._verdicts(sample):
                key = rule, verdict.title
                found.append((key, verdict, sample))
                firsts.setdefault(key, verdict)
                verdict.gain = _percent(verdict.gain)
                if verdict.gain is not None:
                    gains[key] = gains.get(key, 0) + weight * verdict.gain
                if index == kernel.typical and rule == sol_bottleneck.NAME:
                    bottleneck, firsts[key] = key, verdict
        merged = {key: Merged(verdict, gains.get(key)) for key, verdict in firsts.items()}
        self._findings += _findings(kernel, (f for f in found if f[0][0] in self.shown), gains)
        in_code = self._check_code(kernel, kernel.code) if kernel.code else {}
        self.diagnoses.append(diagnose(kernel, merged, bottleneck, in_code))

    def _check_code(self, kernel: Kernel, code: CompiledKernel) -> dict[Key, Fix | None]:
        from kernelprof.rules import code_engine

        found = list(code_engine.check_code(code))
        self._findings += [
            code_engine.finding(code, rule, located, kernel.language)
            for rule, located in found
            if rule in self.shown
        ]
        self._checked.update(CODE_RULES)
        self._compiled[code.name] = code
        return {(rule, verdict.title): verdict.fix for rule, (verdict, _) in found}

    def advice(self, notes: Iterable[str]) -> Advice:
        skipped = [
            Skipped(rule, obtainable, partial)
            for (rule, partial), names in self._missing.items()
            if (obtainable := [name for name in names if not name.startswith(self._unobtainable)])
        ]
        diagnoses = sorted(
            self.diagnoses,
            key=lambda d: (-(d.total_ns or 0) * (d.expected_gain_percent or 0), -(d.total_ns or 0)),
        )
        if self._by_name:
            unchecked = self.shown & set(CODE_RULES) - self._checked
            skipped += [Skipped(rule, ["a decorated kernel's code"]) for rule in sorted(unchecked)]
        checked = [name for name in self._names if name in self._checked & self.shown]
        return Advice(self._findings, skipped, diagnoses, notes, checked, self._compiled)


def _findings(
    kernel: Kernel, found: Iterable[tuple[Key, Verdict, Sample]], gains: Mapping[Key, float]
) -> Iterator[Finding]:
    fixes: dict[Fix | None, str | None] = {None: None}
    for key, verdict, sample in found:
        fix, gain, metrics = verdict.fix, verdict.gain, sample.metrics
        if fix and fix not in fixes:
            fixes[fix] = fix.text(kernel.language)
        kind, speedup = (
            verdict.speedup if verdict.speedup and verdict.speedup[1] > 0 else (None, None)
        )
        small = gains.get(key, MINOR_GAIN_PERCENT) < MINOR_GAIN_PERCENT
        finding = Finding(
            *key,
            verdict.severity,
            verdict.message,
            kind,
            _percent(speedup),
            gain,
            list(verdict.focus),
            kernel.name,
            sample.row,
            fixes[fix],
            {name: metrics[name] for name in verdict.evidence or verdict.focus if name in metrics},
            gains[key] / 100 * kernel.total_ns if key in gains and kernel.total_ns else None,
            verdict.severity == "ok"
            or (verdict.severity == "optimization" and (verdict.symptom or small)),
        )
        if kernel.code:
            from kernelprof.rules.code_engine import pointed

            finding = pointed(finding, kernel.code, fix.kinds if fix else ())
        yield finding
