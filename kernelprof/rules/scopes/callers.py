"""Checks how the whole program calls its libraries, and names its costliest places."""

from collections.abc import Collection

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.framework import caller_of, framework
from kernelprof.model.language import Language
from kernelprof.rules.advice import Advice
from kernelprof.rules.callers import Callers
from kernelprof.rules.checker import Checker, run_rules
from kernelprof.rules.rule import fix_text
from kernelprof.rules.scopes.timeline import TRACING_TOOLKITS
from kernelprof.rules.timeline import with_time_at_stake


def advise_on_callers(
    analysis: Analysis, named: Collection[str], language: Language | None
) -> Advice:
    checker = Checker("callers", named)
    is_traced = analysis.facts.toolkit in TRACING_TOOLKITS
    if not (checker.shown and is_traced and analysis.attribution.total_ns):
        return Advice(skipped=checker.without_subject("a trace of GPU work"))
    callers = Callers(analysis.attribution.work, analysis.communication, analysis.kernels.shown)
    language = language or caller_of("", framework(analysis))
    findings = (
        with_time_at_stake(
            found.replace(fix=fix_text(found, language)), callers.total_ns, "of work"
        )
        for found in run_rules(checker.shown, callers, checker.coverage)
    )
    costliest = () if named else analysis.attribution.costliest
    return Advice(list(findings), checked=checker.checked, costliest=costliest)
