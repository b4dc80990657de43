"""A kernel's headline: what bounds it, how close it runs to that limit, and the next step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelprof.analysis.launch_values import Kernel, Sample
from kernelprof.common.units import duration
from kernelprof.hardware.launch_metrics import GRID_SIZE, MULTIPROCESSORS
from kernelprof.hardware.limits import BOUND_PERCENT, DRAM, WAVES, WORTHWHILE_PERCENT, Limits
from kernelprof.hardware.metric_names import DURATION
from kernelprof.model.finding import Bound, Diagnosis, Finding
from kernelprof.rules.launch import sol_bottleneck
from kernelprof.rules.launch.sol_bottleneck import SATURATED_PERCENT
from kernelprof.rules.rule import Fix, fix_of

#: Launching a kernel costs the host about this much.
SHORT_LAUNCH_NS = 5_000
FEW_WAVES = 0.5

FEWER_LAUNCHES = Fix(
    "do more per launch",
    "Starting a kernel costs as much as this one's work. Batch the inputs, fuse it with its "
    "neighbours, or replay the sequence as a CUDA graph.",
    numba="move the Python loop into the kernel, and pass device arrays.",
    cupy="use @cupy.fuse, or record the loop between stream.begin_capture() and "
    "stream.end_capture() and launch that graph.",
    triton="add a batch axis to the grid, or record the loop with torch.cuda.graph.",
    cuda="record the loop between cudaStreamBeginCapture and cudaStreamEndCapture.",
)
MEASURE_AGAIN = Fix(
    "measure it again",
    "The counters were asked for, but the replay gave no values. Check that the kernel runs "
    "without an error, that it does not wait for the host or another kernel, and that no other "
    "program uses the GPU or holds its counters.",
)


#: Findings with the same rule and title are one fault, seen in several launches.
Key = tuple[str, str]


class _Bound(NamedTuple):
    """What bounds a launch, in words too, and the fix that this alone calls for."""

    bound: Bound | None
    text: str
    limit: str | None = None
    percent: float | None = None
    fix: Fix | None = None


def _bound(sample: Sample, improvable: bool) -> _Bound:
    if sample.failed:
        return _Bound(None, "failed measurement (all its counters are NaN)", fix=MEASURE_AGAIN)
    metrics, limits = sample.metrics, Limits(sample.metrics)
    unit, percent, basis = limits.busiest, limits.peak, ""
    if sample.declared_load and DRAM not in limits.loads and sample.declared_load > percent:
        unit, percent, basis = DRAM, sample.declared_load, ", by the declared bytes"
        if percent > 100:
            return _Bound(
                None,
                f"bound unknown (the declared bytes are {percent:.0f}% of what DRAM can move, "
                "so they are cached or overstated)",
            )
    loads = [f"{unit.name} at {percent:.0f}% of peak{basis}"] if unit else []

    def state(bound: Bound | None, what: str, *reasons: str, fix: Fix | None = None) -> _Bound:
        text = f"{what} ({'; '.join([*reasons, *loads])})"
        return _Bound(bound, text, unit.name if unit else None, percent if unit else None, fix)

    if unit and percent >= BOUND_PERCENT:
        at_limit = percent >= SATURATED_PERCENT and not improvable
        what = f"at the {unit.side} limit" if at_limit else f"{unit.side}-bound"
        return state(unit.side, what, fix=sol_bottleneck.remedy(unit))
    if metrics.get(DURATION, SHORT_LAUNCH_NS) < SHORT_LAUNCH_NS:
        brief = f"only {duration(metrics[DURATION])} a launch"
        return state("launch", "launch-bound", brief, fix=FEWER_LAUNCHES)
    few_blocks = 0 < metrics.get(GRID_SIZE, 0) < metrics.get(MULTIPROCESSORS, 0) * FEW_WAVES
    if metrics.get(WAVES, 1) < FEW_WAVES and (limits.complete or few_blocks):
        filled = f"the grid fills {metrics[WAVES]:.1%} of the GPU"
        return state("launch", "launch-bound", filled, fix=sol_bottleneck.MORE_BLOCKS)
    if limits.complete:
        return state("latency", "latency-bound", "nothing is near its limit")
    return state(None, "bound unknown", "too few counters")


def _best(findings: Mapping[Key, Finding]) -> Key | None:
    """The finding with the largest gain, if that is worthwhile."""
    gains = {key: it.expected_gain_percent or 0 for key, it in findings.items() if it.fix}
    best = max(gains, key=gains.__getitem__, default=None)
    return best if best and gains[best] >= WORTHWHILE_PERCENT else None


def _likeliest(findings: Mapping[Key, Finding], fix: Fix | None) -> Key | None:
    """Where gains cannot be told, Nsight Compute's estimates are the best guide left.

    If the bound already calls for a `fix`, only a finding with that fix will do.
    """
    speedups = {
        key: it.speedup_percent or 0
        for key, it in findings.items()
        if it.fix and it.expected_gain_percent is None and fix in (None, it.fix)
    }
    return max(speedups, key=speedups.__getitem__, default=None)


def diagnose(
    kernel: Kernel,
    findings: Mapping[Key, Finding],
    bottleneck: Key | None,
    in_code: Sequence[Finding],
) -> Diagnosis:
    """`findings` has one of each fault, with its gain over the whole kernel's time.

    `bottleneck` is SOLBottleneck's finding on the typical launch. What was found `in_code` leads,
    unless a measurement says otherwise.
    """
    sample = kernel.samples[kernel.typical]
    best = _best(findings)
    state = _bound(sample, improvable=best is not None)
    fixable = next((it for it in in_code if it.fix and not it.minor), None)
    lead: Key | None
    if sample.failed:
        lead, fix = None, state.fix
    elif best:
        lead, fix = best, fix_of(findings[best])
    elif state.fix is FEWER_LAUNCHES:
        lead, fix = None, state.fix
    elif fixable and state.bound in (None, "compute", "latency"):
        lead, fix = (fixable.rule, fixable.title), fix_of(fixable)
    elif bottleneck:
        lead, fix = bottleneck, state.fix or sol_bottleneck.MORE_IN_FLIGHT
    else:
        lead = _likeliest(findings, state.fix)
        fix = fix_of(findings[lead]) if lead else state.fix
    gain = findings[lead].expected_gain_percent if lead and lead in findings else None
    headline, step = f"{state.text}.", fix.step if fix else None
    if step:
        worth = f" (about {gain:.0f}% less time)" if gain and gain >= WORTHWHILE_PERCENT else ""
        headline += f" Next: {step}{worth}."
    elif state.bound is None:
        headline += " Next: record more counters."
    return Diagnosis(
        kernel=kernel.name,
        headline=headline,
        bound=state.bound,
        limit=state.limit,
        limit_percent=state.percent,
        next_step=step,
        fix=fix.text(kernel.language) if fix else None,
        expected_gain_percent=gain,
        rule=lead[0] if lead else None,
        title=lead[1] if lead else None,
        language=kernel.language,
        launch=sample.row,
        launches=kernel.launches,
        total_ns=kernel.total_ns,
        full_name=kernel.full_name,
    )
