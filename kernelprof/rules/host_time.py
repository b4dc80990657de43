"""The step for host time that no rule can look into, and the reason where there is no step."""

from collections.abc import Iterator

from kernelprof.analysis.analysis import Analysis
from kernelprof.common.units import duration
from kernelprof.model.finding import LONG_GAPS
from kernelprof.model.notice import messages
from kernelprof.rules.advice import Advice
from kernelprof.rules.steps import Step
from kernelprof.rules.timeline import LEAST_SAVING_NS

_LEAST_SHARE = 0.3
_LEAST_TO_SAMPLE_NS = 10_000_000
_SPLIT = "Put regions or @kp.kernel inside it, to see which part takes the time"
_SAMPLE = "kp.profile(cpu=True) shows the functions and the vector units that its time goes to"
_ONCE = "If it only compiles or loads, move it out of what you measure."


def _into_the_region(analysis: Analysis, advice: Advice) -> Iterator[Step]:
    node, facts = analysis.dominant_region, analysis.facts
    # Replays and samples are our own time, and a rule on the timeline says more.
    is_distorted = analysis.kernels.replayed or analysis.scans.rows("instructions")
    if not node or is_distorted or any(finding.scope == "timeline" for finding in advice):
        return
    totals = analysis.totals
    on_gpu = max(totals.gpu_ns + totals.copies_ns, (node.gpu and node.gpu.total_ns) or 0)
    # Around GPU work, one long entry is usually the compiling of its kernels.
    outlier = (node.host.max_ns or 0) - (node.host.median_ns or 0)
    at_stake = node.own_ns - on_gpu - (outlier if on_gpu else 0)
    if at_stake < max(LEAST_SAVING_NS, _LEAST_SHARE * analysis.regions.total_ns, on_gpu):
        return
    evidence = (
        f"Outside any kernel or inner region, it takes {duration(node.own_ns)} on the host: "
        f"{node.own_share:.0%} of the {duration(analysis.regions.total_ns)} in regions."
    )
    if 2 * outlier > node.own_ns:
        evidence += f" One of its {node.host.count:,} entries takes {duration(node.host.max_ns)}."
    if on_gpu:
        evidence += f" No more than {duration(on_gpu)} of that is waiting for the GPU."
    if facts.cpu and (mix := facts.cpu.regions.get(node.name)):
        library, function = next(iter(mix.functions))
        evidence += f" Most of its samples are in {function or library or 'unknown code'}."
    fix = f"{_SPLIT}. {_ONCE}" if facts.cpu else f"{_SPLIT}; {_SAMPLE}. {_ONCE}"
    title = f"Look into region {node.name}"
    yield Step(title, evidence, fix, scope="timeline", at_stake_ns=at_stake, claims=(LONG_GAPS,))


def _outside_regions(analysis: Analysis) -> Iterator[Step]:
    regions = analysis.regions
    if (outside := regions.outside_ns) > max(regions.total_ns, _LEAST_TO_SAMPLE_NS):
        evidence = (
            f"Between the first region or kernel and the last, {duration(outside)} passes in none, "
            f"against {duration(regions.total_ns)} in them."
        )
        fix = "Put kp.region around the code between them, to see where that time goes."
        yield Step("Measure the rest", evidence, fix, scope="timeline", at_stake_ns=outside)


def host_steps(analysis: Analysis, advice: Advice) -> list[Step]:
    steps = list(_into_the_region(analysis, advice))
    facts = analysis.facts
    if advice.diagnoses or facts.benchmarks or messages(facts.notices, "narrowed"):
        return steps
    steps += _outside_regions(analysis)
    on_cpu = [it for it in analysis.kernels.times() if it.timer == "host"]
    if on_cpu and not facts.cpu and (on_cpu[0].own_ns or 0) >= _LEAST_TO_SAMPLE_NS:
        evidence = f"It takes {duration(on_cpu[0].own_ns)}, and times alone do not say why."
        steps.append(
            Step(
                "Sample the CPU",
                evidence,
                f"{_SAMPLE}.",
                kernels=[on_cpu[0].shown_name],
                scope="cpu",
            )
        )
    return steps


def why_no_step(analysis: Analysis, advice: Advice) -> str:
    if advice.diagnoses:
        largest = max(advice.diagnoses, key=lambda it: it.total_ns or 0)
        if not largest.bound:
            how = "ncu --set full" if advice.is_nsights else 'metrics="auto" (--metrics auto)'
            return f"Times alone show no fault. What bounds the kernels takes counters: {how}."
        if largest.done:
            return "The largest kernel is at a limit of the hardware, so only less work helps."
        return "No rule found a fix that would save 2% of the time."
    if analysis.facts.cpu and analysis.facts.cpu.samples:
        return "No rule found a fault in how a decorated kernel uses the CPU's vector units."
    if analysis.kernels.identities:
        return f"Times alone show no fault in a CPU kernel. In a longer run, {_SAMPLE}."
    if analysis.copies:
        return "No kernel ran, and no rule found a fault in the copies."
    if analysis.regions.tree:
        return "No kernel was seen, and no one region has most of the time: use @kp.kernel."
    return "There is nothing to judge: no kernel, copy or region was recorded."
