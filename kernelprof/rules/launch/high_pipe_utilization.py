"""How busy the busiest arithmetic pipe of the multiprocessors is.

| title | that pipe's load |
|---|---|
| Low Utilization | under 20%: the kernel waits for something else, so this is only a symptom |
| Balanced | under 60% |
| High Utilization | under 80% |
| Very High Utilization | 80% or more |

From 60%, the message says whether the load is of many cheap instructions or few costly ones.
Compute capability 10.3 and 11.0 count as having the tensor-memory pipes of 10.0.
"""

import functools
from collections.abc import Iterator

from kernelprof.hardware.limits import BOUND_PERCENT, Metrics
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, of_unit
from kernelprof.rules.launch.cpi_stall import HEALTHY_ISSUE_RATE
from kernelprof.rules.launch.issue_slot_utilization import ISSUE_RATE
from kernelprof.rules.launch.sol_bottleneck import (
    FEWER_INSTRUCTIONS,
    LESS_ARITHMETIC,
    NARROWER_MATRICES,
    REUSE_ON_CHIP,
    USE_FLOAT32,
)
from kernelprof.rules.registry import rule

LOW, HIGH, VERY_HIGH = 20, 60, 80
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

REMEDIES = {
    "ALU": FEWER_INSTRUCTIONS,
    "FMA": LESS_ARITHMETIC,
    "FP64": USE_FLOAT32,
    "Shared": FEWER_INSTRUCTIONS,
    "TMA": REUSE_ON_CHIP,
}


def _cycles(pipe: str, version: str = "") -> str:
    return f"sm__pipe_{pipe}_cycles_active{version}{OF_ACTIVE}"


FMA, FP64 = _cycles("fma"), _cycles("fp64")


def _version(cc: int) -> str:
    return "_v2" if cc == 89 else ""


@functools.cache
def _pipes(cc: int) -> dict[str, str]:
    """The names of the chip's pipes, by the metric of their load."""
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


@functools.cache
def _tensor_subpipes(cc: int) -> dict[str, str]:
    stem = "tensor_subpipe" if cc >= 100 else "tensor_op"
    subpipes = {_cycles(f"{stem}_hmma", _version(cc)): "floating-point tensor"}
    if cc >= 72:
        subpipes[_cycles(f"{stem}_imma", _version(cc))] = "integer tensor"
    if cc in (80, 90, 100):
        subpipes[_cycles(f"{stem}_dmma")] = "float64 tensor"
    return subpipes


@functools.cache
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
            f"Schedulers issue on only {metrics[ISSUE_RATE]:.0%} of cycles; CPIStall says what "
            "warps wait for."
        )


def pipe_load(launch: Launch, pipe: str) -> float | None:
    """The load of the FMA or the FP64 pipe. Nsight Compute uses it only if both were measured."""
    return launch[pipe] if FMA in launch and FP64 in launch else None


def _metrics(cc: int) -> list[str]:
    return [*_pipes(cc), *_tensor_subpipes(cc), *_instruction_pipes(cc), ISSUE_RATE]


@rule(
    name="HighPipeUtilization",
    order=150,
    needs="compute_capability",
    metrics=[FMA, FP64],
    optional=_metrics,
    triage=lambda cc: list(_pipes(cc)),
)
def check(launch: Launch) -> Iterator[Finding]:
    cc = launch.cc
    winner = _busiest(_pipes(cc), launch)
    if winner is None:
        return
    pipe, use = _pipes(cc)[winner], launch[winner]
    work = _shared_work(cc) if pipe == "Shared" else WORK[pipe]
    message = f"The busiest pipe is {pipe} ({work}), in use on {use:.1f}% of active cycles."
    if use < LOW:
        message += (
            " Arithmetic is not the limit: the kernel waits for memory, or has too few warps."
        )
        yield Finding(
            title="Low Utilization",
            message=message,
            focus_metrics=[winner],
            minor=True,
            **of_unit(100 - use),
        )
        return
    if pipe in ("Tensor", "Shared"):
        subpipes = _tensor_subpipes(cc) | ({FP64: "FP64"} if pipe == "Shared" else {})
        if busiest := _busiest(subpipes, launch):
            message += (
                f" Within it, the {subpipes[busiest]} sub-pipe leads ({launch[busiest]:.1f}%)."
            )
            # Half-precision arithmetic shares the pipe too, and has no counter of its own.
            if launch[busiest] >= use / 2:
                pipe = "FP64" if busiest == FP64 else "Tensor"
    if use < HIGH:
        message += " No pipe holds the kernel back."
        yield Finding(
            title="Balanced", severity="ok", message=message, evidence=launch.pick([winner])
        )
        return
    yield Finding(
        title="High Utilization" if use < VERY_HIGH else "Very High Utilization",
        message=" ".join([message, *_instruction_mix(use, launch, cc)]),
        fix=REMEDIES.get(pipe, NARROWER_MATRICES),
        focus_metrics=[winner],
        # A pipe can be busy while its multiprocessor is, in a launch that leaves many idle.
        minor=launch.limits.complete and launch.limits.peak < BOUND_PERCENT,
    )
