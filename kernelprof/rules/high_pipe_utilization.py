"""HighPipeUtilization: how busy the busiest arithmetic pipe of the multiprocessors is.

Under 20% the kernel is waiting for something other than arithmetic. From 60% that pipe is what
limits it, and the message says whether through many cheap instructions or few costly ones.
"""

from collections.abc import Iterator

from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.rule import OF_ACTIVE, Metrics, Rule, absent

NAME = "HighPipeUtilization"

LOW, HIGH, VERY_HIGH = 20, 60, 80
ISSUE_RATE = "smsp__issue_active.avg.per_cycle_active"
HEALTHY_ISSUE_RATE = 0.8
FEW_SLOW_INSTRUCTIONS, MANY_FAST_INSTRUCTIONS = 0.3, 0.7

# Data-centre Blackwell. 11.0 is what CUDA 13 calls 10.1.
TENSOR_MEMORY_CHIPS = (100, 101, 103, 110)

WORK = {
    "ALU": "integer and logic operations",
    "FMA": "float32 arithmetic and integer multiplies",
    "FP64": "float64 arithmetic",
    "Tensor": "matrix multiplies",
    "TMA": "bulk tensor copies",
    "TC": "tensor core control",
    "TMEM": "tensor memory accesses",
}

REMEDY = {
    "ALU": "Hoist index arithmetic out of loops, use 32-bit indices, avoid division and modulo.",
    "FMA": "Do fewer operations per element, or move matrix products to the tensor cores.",
    "FP64": (
        "If float32 is enough, check for accidental float64: Python floats and NumPy's default "
        "arrays are 64-bit, and so is any expression that they enter."
    ),
    "Tensor": "Only less matrix work, or a narrower number format, will make it faster.",
    "TMA": "Copy fewer, larger tiles, and reuse them.",
}
GENERAL_REMEDY = "Give that pipe less to do, or move some of its work to an idle one."


def _cycles(pipe: str, version: str = "") -> str:
    return f"sm__pipe_{pipe}_cycles_active{version}{OF_ACTIVE}"


FMA, FP64 = _cycles("fma"), _cycles("fp64")


def _version(cc: int) -> str:
    return "_v2" if cc == 89 else ""


def _pipes(cc: int) -> dict[str, str]:
    """Metric name to pipe name."""
    pipes = {
        _cycles("alu"): "ALU",
        FMA: "FMA",
        FP64: "FP64",
        _cycles("shared"): "Shared",
        _cycles("tensor", _version(cc)): "Tensor",
    }
    if cc >= 90:
        pipes[_cycles("tma")] = "TMA"
    if cc in TENSOR_MEMORY_CHIPS:
        pipes[_cycles("tc")] = "TC"
        pipes[f"sm__mem_tensor_cycles_active{OF_ACTIVE}"] = "TMEM"
    return pipes


def _tensor_subpipes(cc: int) -> dict[str, str]:
    stem = "tensor_subpipe" if cc >= 100 else "tensor_op"
    subpipes = {_cycles(f"{stem}_hmma", _version(cc)): "floating-point tensor"}
    if cc >= 72:
        subpipes[_cycles(f"{stem}_imma", _version(cc))] = "integer tensor"
    if cc in (80, 90, 100):
        subpipes[_cycles(f"{stem}_dmma")] = "float64 tensor"
    return subpipes


def _instruction_pipes(cc: int) -> dict[str, str]:
    exists = {
        **dict.fromkeys(("adu", "alu", "cbu", "fma", "fp64", "lsu", "tex", "tmem", "xu"), True),
        "fp16": cc <= 80,
        **dict.fromkeys(("fma_type_fp16", "fp64_op_dmma", "fp64_op_fp64"), cc >= 86),
        "uniform": cc >= 75,
        "tma": cc >= 90,
        f"tensor_op_hmma{_version(cc)}": cc <= 90,
        f"tensor_op_imma{_version(cc)}": 72 <= cc <= 90,
        "tensor_op_dmma": cc in (80, 90),
        "tensor_op_gmma": cc == 90,
        **dict.fromkeys(("tensor_subpipe_hmma", "tensor_subpipe_imma", "workid"), cc >= 100),
        "tensor_subpipe_dmma": cc == 100,
        "tc": cc in TENSOR_MEMORY_CHIPS,
    }
    return {
        f"sm__inst_executed_pipe_{pipe}{OF_ACTIVE}": pipe.removesuffix("_v2").upper()
        for pipe, present in exists.items()
        if present
    }


def _shared_work(cc: int) -> str:
    if cc == 70:
        return "tensor, float64 and float16 work"
    if cc in (72, 75):
        return "tensor and float16 work"
    return "tensor and float64 work" if cc == 80 or cc >= 90 else "tensor work"


def _busiest(candidates: dict[str, str], metrics: Metrics) -> str | None:
    """The largest metric above zero; on a tie, the first in the alphabet."""
    busy = sorted(name for name in candidates if metrics.get(name, 0) > 0)
    return max(busy, key=metrics.__getitem__, default=None)


def _instruction_mix(use: float, metrics: Metrics, cc: int) -> Iterator[str]:
    pipes = _instruction_pipes(cc)
    if busiest := _busiest(pipes, metrics):
        rate = metrics[busiest]
        yield f"Most instructions, relative to its peak rate, go to {pipes[busiest]} ({rate:.1f}%)."
        if rate / use < FEW_SLOW_INSTRUCTIONS:
            yield "So the load comes from few instructions that each take long."
        elif rate / use > MANY_FAST_INSTRUCTIONS:
            yield "So the load comes from many quick instructions."
    if metrics.get(ISSUE_RATE, HEALTHY_ISSUE_RATE) < HEALTHY_ISSUE_RATE:
        yield (
            f"Schedulers issue on only {100 * metrics[ISSUE_RATE]:.0f}% of cycles; the stall "
            "reasons (smsp__average_warps_issue_stalled_*) say what warps wait for."
        )


def _explain(pipe: str, use: float, metrics: Metrics, cc: int) -> Iterator[str]:
    work = _shared_work(cc) if pipe == "Shared" else WORK[pipe]
    yield f"The busiest pipe is {pipe} ({work}), in use on {use:.1f}% of active cycles."
    if use < LOW:
        yield (
            "Arithmetic is not the limit: the kernel waits for memory, or has too few warps to "
            "keep the pipes fed. Look at its memory traffic and its launch shape first."
        )
        return
    culprit = pipe
    if pipe in ("Tensor", "Shared"):
        subpipes = _tensor_subpipes(cc) | ({FP64: "FP64"} if pipe == "Shared" else {})
        if busiest := _busiest(subpipes, metrics):
            yield f"Within it, the {subpipes[busiest]} sub-pipe leads ({metrics[busiest]:.1f}%)."
            culprit = "FP64" if busiest == FP64 else "Tensor"
    if use < HIGH:
        yield "No pipe holds the kernel back."
        return
    yield "It limits the kernel." if use >= VERY_HIGH else "It is close to limiting the kernel."
    yield from _instruction_mix(use, metrics, cc)
    yield REMEDY.get(culprit, GENERAL_REMEDY)


def _check(metrics: Metrics, cc: int) -> Iterator[Finding | Skipped]:
    if missing := absent([FMA, FP64], metrics):
        yield Skipped(NAME, missing)
        return
    pipes = _pipes(cc)
    winner = _busiest(pipes, metrics)
    if winner is None:
        return
    use = metrics[winner]
    message = " ".join(_explain(pipes[winner], use, metrics, cc))
    if use < LOW:
        yield Finding(
            NAME,
            "Low Utilization",
            "optimization",
            message,
            speedup_type="local",
            speedup_percent=100 - use,
            focus_metrics=[winner],
        )
    elif use < HIGH:
        yield Finding(NAME, "Balanced", "ok", message)
    else:
        title = "High Utilization" if use < VERY_HIGH else "Very High Utilization"
        yield Finding(NAME, title, "optimization", message, focus_metrics=[winner])


def _metrics(cc: int) -> list[str]:
    return [*_pipes(cc), *_tensor_subpipes(cc), *_instruction_pipes(cc), ISSUE_RATE]


RULE = Rule(NAME, _metrics, _check)
