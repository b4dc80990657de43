"""Gathers the advice of every scope on a profile."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.launch_values import Kernel, Sample
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.lookup import matches
from kernelprof.hardware import derived, launch_metrics, roofline
from kernelprof.model.language import LANGUAGES, Language
from kernelprof.rules.advice import Advice
from kernelprof.rules.host_time import host_steps, why_no_step
from kernelprof.rules.registry import all_rules, load_installed, wanted_metrics
from kernelprof.rules.rule import Scope
from kernelprof.rules.scopes.callers import advise_on_callers
from kernelprof.rules.scopes.cpu import advise_on_cpu
from kernelprof.rules.scopes.launch import KernelChecker, advise_on_kernels
from kernelprof.rules.scopes.timeline import advise_on_timelines

_OF_TIMELINES: set[Scope] = {"timeline", "job", "callers"}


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
    wanted = [*wanted_metrics(capability), *derived.INPUTS, *roofline.METRICS]
    for name, spelling in derived.find(wanted, metrics).items():
        value = metrics[spelling]
        if value is not None and not isinstance(value, Real):
            raise UsageError(f"the value of {spelling} must be a number, not {value!r}")
        if value is not None and derived.is_measured(value):
            values[name] = float(value)
    launch_metrics.add_warp_capacity(values, capability)
    derived.complete(values)
    checker = KernelChecker()
    checker.check(Kernel(None, language, 1, None, [Sample(values, capability)], [1.0], 0))
    return checker.advice(checker.launches.skipped, load_installed())


def advise(
    analysis: Analysis,
    kernels: Sequence[str] = (),
    rules: Sequence[str] = (),
    language: Language | None = None,
    timeline: bool = True,
) -> Advice:
    """Advice on GPU kernels, on the timeline and, where they were sampled, on CPU kernels.

    `kernels` (globs) and `rules` (names) narrow it.
    """
    _check_language(language or "cuda")
    advice = _advise(analysis, kernels, _resolved(rules), language, timeline)
    if timeline and not (kernels or rules):
        advice += Advice(steps=host_steps(analysis, advice))
        advice.dominant_region = analysis.dominant_region
    if not (advice.steps or rules):
        advice.no_step = why_no_step(analysis, advice)
    return advice


def _advise(
    analysis: Analysis,
    kernels: Sequence[str],
    named: Collection[str],
    language: Language | None,
    timeline: bool,
) -> Advice:
    scopes = {rule.scope for rule in all_rules() if rule.name in named}
    if not analysis.facts.cpu and "cpu" not in scopes:
        advice = _advise_on_gpu(analysis, kernels, named, scopes, language, timeline)
        return advice + advise_on_cpu(analysis, (), named)
    on_cpu = analysis.kernels.on_host
    on_gpu = [choice.kernel for choice in analysis.chosen_launches]
    # A glob that matches nothing goes to the GPU's side, which refuses it.
    globs = [g for g in kernels if any(k.matches(g) for k in on_gpu) or not matches(g, on_cpu)]
    advice = _advise_on_gpu(analysis, globs, named, scopes, language, timeline)
    if (kernels and not globs) or scopes == {"cpu"}:
        advice = Advice()
    elif not (on_gpu or named):  # nobody wants to hear what GPU kernels would have needed
        advice = Advice(advice, notes=load_installed(), checked=advice.checked)
    chosen = {name for name in on_cpu if not kernels or any(matches(g, [name]) for g in kernels)}
    return advice + advise_on_cpu(analysis, chosen, named) if chosen or not kernels else advice


def _advise_on_gpu(
    analysis: Analysis,
    globs: Sequence[str],
    named: Collection[str],
    scopes: set[Scope],
    language: Language | None,
    timeline: bool,
) -> Advice:
    """`scopes` are those of the `named` rules."""
    of_kernels = advise_on_kernels(analysis, globs, named, language)
    if not timeline:
        return of_kernels
    found = advise_on_timelines(analysis, named, language)
    found += advise_on_callers(analysis, named, language)
    if globs and not scopes & _OF_TIMELINES:  # the question is about those kernels
        chosen = {diagnosis.kernel for diagnosis in of_kernels.diagnoses}
        about_them = (finding for finding in found if finding.kernel in chosen)
        found = Advice(about_them, found.skipped, notes=found.notes)
    if not named or scopes - _OF_TIMELINES:
        return of_kernels + found
    if found.checked and not found:
        found.notes.append(f"No finding from {', '.join(found.checked)}.")
    return found


def _resolved(names: Sequence[str]) -> set[str]:
    """The rules' own spellings of names that were given in any case."""
    known = {rule.name.lower(): rule.name for rule in all_rules()}
    for name in names:
        if name.lower() not in known:
            raise unknown_name("rule", name, known.values())
    return {known[name.lower()] for name in names}


def _check_language(language: str) -> None:
    if language not in LANGUAGES:
        raise UsageError(f"language must be one of {', '.join(LANGUAGES)}, not {language!r}")
