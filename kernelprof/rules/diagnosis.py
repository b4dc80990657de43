"""A kernel's headline: what bounds it, how close it runs to that limit, and the next step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelprof.analysis.launch_values import Kernel, Sample
from kernelprof.common.units import duration, rate
from kernelprof.hardware import derived, limits, roofline, stalls
from kernelprof.hardware.launch_metrics import GRID_SIZE, MULTIPROCESSORS
from kernelprof.hardware.limits import BOUND_PERCENT, DRAM, WAVES, WORTHWHILE_PERCENT
from kernelprof.hardware.metric_names import DURATION
from kernelprof.model.device import UNNAMED, Device
from kernelprof.model.finding import Bound, Diagnosis, Finding
from kernelprof.rules.fitting import callers_fix
from kernelprof.rules.launch import Launch, sol_bottleneck, unoptimised_code
from kernelprof.rules.launch.cpi_stall import INDEPENDENT_WORK
from kernelprof.rules.launch.sol_bottleneck import SATURATED_PERCENT
from kernelprof.rules.rule import Fix, fix_of

#: Launching a kernel costs the host about this much.
SHORT_LAUNCH_NS = 5_000
FEW_WAVES = 0.5
UNKNOWN_BOUND = "bound unknown (too few counters)."
#: A fix that changes the results leads only if no other gains this share of what it does.
EXACT_SHARE = 1 / 3
_INEXACT = ("float64", "tensor_cores")
#: The load of any other unit is an accident of how the kernel is written.
_HARD_LIMITS = (limits.DRAM, limits.FMA, limits.FP64, limits.TENSOR)

FEWER_LAUNCHES = Fix(
    "do more per launch",
    "Starting a kernel costs as much as this one's work. Batch the inputs, fuse it with its "
    "neighbours, or replay the sequence as a CUDA graph.",
    change="graph",
    numba="move the Python loop into the kernel, and pass device arrays.",
    cupy="use @cupy.fuse, or record the loop between stream.begin_capture() and "
    "stream.end_capture() and launch that graph.",
    triton="add a batch axis to the grid, or record the loop with torch.cuda.graph.",
    pytorch='compile with torch.compile(mode="reduce-overhead"), which fuses and uses graphs.',
    cuda="record the loop between cudaStreamBeginCapture and cudaStreamEndCapture.",
)
FUSE_IN_THE_GRAPH = Fix(
    "fuse it with its neighbours",
    "It is in a graph already, so the host does not hold it up. Each node still costs the GPU a "
    "microsecond or two, which only fewer nodes save.",
    change="fusion",
    cupy="use @cupy.fuse.",
    pytorch="compile with torch.compile before capturing.",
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
    done: bool = False


def _bound(sample: Sample, launch: Launch, improvable: bool) -> _Bound:
    if sample.failed:
        return _Bound(None, "failed measurement (all its counters are NaN)", fix=MEASURE_AGAIN)
    measured, setting = launch.limits, launch.setting
    unit, percent, basis = measured.busiest, measured.peak, ""
    if sample.declared_load and DRAM not in measured.loads and sample.declared_load > percent:
        unit, percent, basis = DRAM, sample.declared_load, ", by the declared bytes"
        if percent > 100:
            return _Bound(
                None,
                f"bound unknown (the declared bytes are {percent:.0f}% of what DRAM can move, "
                "so they are cached or overstated)",
            )
    loads = [f"{unit.name} at {percent:.0f}% of peak{basis}"] if unit else []
    if not unit and (moved := derived.dram_rate(launch)):
        loads = [f"DRAM moves {rate(moved, 1e9, 'B')}, and the file lacks its peak"]

    def state(bound: Bound | None, what: str, *reasons: str, fix: Fix | None = None) -> _Bound:
        text = f"{what} ({'; '.join([*reasons, *loads])})"
        return _Bound(bound, text, unit.name if unit else None, percent if unit else None, fix)

    if unit and percent >= BOUND_PERCENT:
        is_full = percent >= SATURATED_PERCENT and not improvable
        done = is_full and unit in _HARD_LIMITS
        at_limit = done or (is_full and unit in (limits.OTHER_COMPUTE, limits.OTHER_MEMORY))
        what = f"at the {unit.side} limit" if at_limit else f"{unit.side}-bound"
        return state(unit.side, what, fix=sol_bottleneck.remedy(unit))._replace(done=done)
    if launch.get(DURATION, SHORT_LAUNCH_NS) < SHORT_LAUNCH_NS:
        brief = f"only {duration(launch[DURATION])} a launch"
        fix = FUSE_IN_THE_GRAPH if setting.in_graph else FEWER_LAUNCHES
        return state("launch", "launch-bound", brief, fix=fix)
    few_blocks = 0 < launch.get(GRID_SIZE, 0) < launch.get(MULTIPROCESSORS, 0) * FEW_WAVES
    is_alone = not setting.has_company and not (
        setting.library and setting.library.role == "collective"
    )
    if launch.get(WAVES, 1) < FEW_WAVES and (measured.complete or few_blocks) and is_alone:
        filled = f"the grid fills {launch[WAVES]:.1%} of the GPU"
        return state("launch", "launch-bound", filled, fix=sol_bottleneck.MORE_BLOCKS)
    if measured.complete:
        return state("latency", "latency-bound", "nothing is near its limit")
    return state(None, "bound unknown", "too few counters")


def _best(findings: Mapping[Key, Finding]) -> Key | None:
    """The finding with the largest gain, if that is worthwhile. A debug build always leads."""
    gains = {key: it.expected_gain_percent or 0 for key, it in findings.items() if it.fix}
    if debug := [key for key in gains if key[0] == unoptimised_code.NAME]:
        return debug[0]
    exact = {key: gain for key, gain in gains.items() if findings[key].change not in _INEXACT}
    least = max(WORTHWHILE_PERCENT, EXACT_SHARE * max(gains.values(), default=0))
    for candidates in (exact, gains):
        best = max(candidates, key=gains.__getitem__, default=None)
        if best and gains[best] >= least:
            return best
    return None


def _likeliest(findings: Mapping[Key, Finding], fix: Fix | None) -> Key | None:
    """Where gains cannot be told, the first rule with something notable to say leads.

    If the bound already calls for a `fix`, only a finding with that fix will do.
    """
    return next(
        (
            key
            for key, it in findings.items()
            if it.fix
            and not it.minor
            and it.expected_gain_percent is None
            and fix in (None, it.fix)
        ),
        None,
    )


def _lead(
    findings: Mapping[Key, Finding],
    bottleneck: Key | None,
    in_code: Sequence[Finding],
    state: _Bound,
    launch: Launch,
) -> tuple[Key | None, Fix | None]:
    """The next step of a kernel for which no gain is expected, and the finding behind it."""
    fixable = next((it for it in in_code if it.fix and not it.minor), None)
    if state.fix in (MEASURE_AGAIN, FEWER_LAUNCHES, FUSE_IN_THE_GRAPH):
        return None, state.fix
    if launch.setting.library:
        lead = _likeliest(
            findings, callers_fix(state.fix, launch) if state.bound == "launch" else None
        )
        return lead, fix_of(findings[lead]) if lead else callers_fix(state.fix, launch)
    if fixable and (
        state.bound in (None, "compute", "latency")
        or getattr(fixable.fix, "change", None) == "coalesce"
    ):
        return (fixable.rule, fixable.title), fix_of(fixable)
    if bottleneck and state.fix:
        return bottleneck, state.fix
    if lead := _likeliest(findings, state.fix):
        return lead, fix_of(findings[lead])
    if bottleneck and (waits := stalls.waits(launch)):
        is_of_memory = waits.off_chip > waits.executing
        return bottleneck, sol_bottleneck.MORE_IN_FLIGHT if is_of_memory else INDEPENDENT_WORK
    return None, state.fix


def _headline(state: _Bound, step: str | None, gain: float | None) -> str:
    done = " It is done: only less work makes it faster." * state.done
    worth = f" (about {gain:.0f}% less time)" if gain and gain >= WORTHWHILE_PERCENT else ""
    return f"{state.text}.{done}" + (f" Next: {step}{worth}." if step else "")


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
    launch = Launch(sample.metrics, sample.capability, sample.setting)
    lead = None if sample.failed else _best(findings)
    state = _bound(sample, launch, improvable=lead is not None)
    if lead:
        fix = fix_of(findings[lead])
    else:
        lead, fix = _lead(findings, bottleneck, in_code, state, launch)
    if lead and lead[0] == unoptimised_code.NAME:
        state = state._replace(text="a debug build (its counters do not hold for the real kernel)")
    found = findings.get(lead) if lead else None
    gain = found.expected_gain_percent if found else None
    point = roofline.main_point(
        launch, sample.setting.device or Device(0, UNNAMED, sample.capability)
    )
    return Diagnosis(
        kernel=kernel.name,
        headline=_headline(state, fix.step if fix else None, gain),
        bound=state.bound,
        limit=state.limit,
        limit_percent=state.percent,
        next_step=fix.step if fix else None,
        fix=fix.text(kernel.wording) if fix else None,
        expected_gain_percent=gain,
        rule=lead[0] if lead else None,
        title=lead[1] if lead else None,
        language=kernel.language,
        launch=sample.row,
        launches=kernel.launches,
        total_ns=kernel.total_ns,
        full_name=kernel.full_name,
        change=fix.change if fix else None,
        gain_range_percent=found.gain_range_percent if found else None,
        library=kernel.library and kernel.library.library,
        done=state.done,
        flops_per_second=point and point.flops_per_second,
        precision=point and point.kind.split()[0].lower(),
        peak_share=point and point.share_of_peak,
        roof_share=point and point.share_of_roof,
    )


def with_last_resort(diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """Only the largest of the user's kernels that have no next step is told to get counters."""
    open_cases = (it for it in diagnoses if not it.fix and not it.library)
    largest = max(open_cases, key=lambda it: it.total_ns or 0, default=None)
    return [
        replace(it, headline=f"{it.headline} Next: record more counters.") if it is largest else it
        for it in diagnoses
    ]
