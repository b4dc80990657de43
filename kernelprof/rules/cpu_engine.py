"""Runs the CPU rules on each hot CPU kernel."""

from collections.abc import Callable, Collection, Sequence
from types import ModuleType

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.kernels import by_name
from kernelprof.common.lookup import matches
from kernelprof.model.cpu import Mix
from kernelprof.model.finding import Finding, Skipped
from kernelprof.model.recording import Recording
from kernelprof.rules import custom
from kernelprof.rules.advice import Advice
from kernelprof.rules.cpu import MODULES, places

#: A hot kernel has this many samples of its own, and this share of all.
LEAST_SAMPLES, LEAST_SHARE = 50, 0.05


def with_cpu_advice(
    analysis: Analysis,
    globs: Sequence[str],
    rule_names: Sequence[str],
    advise_on_gpu: Callable[[Sequence[str]], Advice],
) -> Advice:
    """Joins the GPU's advice, on the kernels that match its globs, to the CPU's."""
    recording, keys = analysis.facts, analysis.kernels.series.counts
    on_host = {it.name for it in map(by_name, keys) if it.timer == "host"}
    on_gpu = [choice.kernel for choice in analysis.chosen_launches]
    asked = {name.lower() for name in rule_names}
    rules = [rule for rule in MODULES if not asked or rule.NAME.lower() in asked]
    gpu_globs = [g for g in globs if any(k.matches(g) for k in on_gpu) or not matches(g, on_host)]
    gpu = advise_on_gpu(gpu_globs)  # which also refuses unknown names
    if (globs and not gpu_globs) or (asked and len(asked) == len(rules)):
        gpu = Advice()
    elif not (on_gpu or asked):  # nobody wants to hear what GPU kernels would have needed
        gpu = Advice(gpu, notes=custom.load_installed(), checked=gpu.checked)
    chosen = {name for name in on_host if not globs or any(matches(g, [name]) for g in globs)}
    return gpu + _check(recording, rules, chosen) if chosen or not globs else gpu


def _check(recording: Recording, rules: Sequence[ModuleType], kernels: Collection[str]) -> Advice:
    if not (cpu := recording.cpu) or not cpu.samples:
        note = "The CPU kernels were not checked: that takes the samples of profile(cpu=True)."
        skipped = [Skipped(rule.NAME, ["CPU samples"]) for rule in rules]
        return Advice(skipped=skipped, notes=[note] if rules else [])
    # A kernel answers for its own code, not for the decorated kernels that it calls.
    working = cpu.where(lambda site: site.unit and not places.is_waiting(site))
    hot: dict[str, Mix] = {
        name: mix
        for name, mix in working.split(lambda site: site.kernels[-1:]).items()
        if name in kernels and mix.samples >= max(LEAST_SAMPLES, LEAST_SHARE * working.samples)
    }
    findings = [
        Finding(
            rule.NAME,
            verdict.title,
            message=f"{name} has {mix.samples / cpu.samples:.0%} of the {cpu.samples:,} CPU "
            f"samples. {verdict.message}",
            kernel=name,
            fix=verdict.fix.how,
            minor=verdict.symptom,
            scope="cpu",
            file=file,
            line=line,
        )
        for name, mix in hot.items()
        for file, line in [recording.sources.get(name, (None, None))]
        for rule in rules
        if (verdict := rule.check(mix, cpu.available))
    ]
    names = [rule.NAME for rule in rules]
    notes = []
    if rules and not hot:
        notes.append(
            f"No decorated CPU kernel has the {LEAST_SAMPLES} samples, and {LEAST_SHARE:.0%} of "
            "them all, that it takes to judge its use of vector units."
        )
    elif rules and not findings:
        notes.append(f"No finding from {', '.join(names)} in {', '.join(hot)}.")
    return Advice(findings, notes=notes, checked=names if hot else ())
