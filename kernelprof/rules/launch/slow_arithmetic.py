"""Divisions, roots and exponentials that take a tenth of the instructions or of the float64 work.

GPUs have no divider, so each of these is a sequence of instructions, counted here by its first:

| operation | instructions | of which |
|---|---|---|
| integer division or modulo | 18 | 3 special |
| float64 division or square root | 16 | 8 float64 |
| float32 division | 10 | 5 float32 |
| float32 square root or exponential | 8 | 4 float32 |

`pow` and `log` hold a division, and count as one. A live profile cannot tell the kinds apart: it
counts the special instructions that are no conversions, as float64 where that pipe is the busier.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kernelprof.hardware import limits, opcode_counts, work
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

NOTABLE_SHARE = 0.1

CONVERSIONS = "smsp__sass_thread_inst_executed_op_conversion_pred_on.sum.per_cycle_elapsed"

MULTIPLY_INSTEAD = Fix(
    "multiply instead of dividing",
    "Compute 1 / d once and multiply by it, gather terms over one denominator, and write small "
    "powers as products. The compiler may not, as the last bit can change.",
    change="division",
    numba="write x * (1 / 12) and x * x, or use @cuda.jit(fastmath=True) for float32.",
    cuda="write x * (1.0 / 12) and x * x; in float32, __fdividef is faster too.",
    kinds=("special",),
    culprits="FCHK|RCP64H|RSQ64H|(div|rcp|sqrt)_.*f(32|64)|dblrcp|accurate_pow",
)
DIVIDE_BY_CONSTANTS = Fix(
    "avoid dividing integers by run-time values",
    "Make the divisor a compile-time constant, use a mask or a shift for a power of two, or take "
    "the coordinates from a grid of two or three dimensions.",
    change="division",
    numba="make the divisor a global, write `i & (n - 1)`, or unpack cuda.grid(2).",
    triton="pass the divisor as a tl.constexpr.",
    cuda="make the divisor a template argument, or write `i & (n - 1)`.",
    kinds=("special",),
    culprits="^I2F$|^F2I$|(div|rem)_[su]",
)
APPROXIMATE = Fix(
    "use the fast forms of the functions",
    "They are a few units in the last place less exact, and take a quarter of the instructions.",
    change="division",
    numba="@cuda.jit(fastmath=True).",
    cupy="pass options=('--use_fast_math',).",
    triton="call tl.exp2 and tl.rsqrt.",
    cuda="call __expf and rsqrtf, or compile with --use_fast_math.",
    kinds=("special",),
    culprits=r"MUFU\.(COS|SIN|EX2|LG2|RSQ|SQRT|TANH)$|sqrt_.*f32|trig_reduction",
)


class _Operation(NamedTuple):
    title: str
    plural: str
    fix: Fix
    metrics: tuple[str, ...]
    #: What the fix saves of each: all instructions, multiply-adds, and special instructions.
    instructions: int
    fused: int
    special: int
    bits: int = 32


_FLOAT64 = _Operation(
    "Float64 Division",
    "float64 divisions or square roots",
    MULTIPLY_INSTEAD,
    (opcode_counts.FLOAT64_DIVISIONS, opcode_counts.FLOAT64_ROOTS),
    15,
    7,
    1,
    64,
)
_FUNCTIONS = _Operation(
    "Slow Functions",
    "float32 roots, exponentials or the like",
    APPROXIMATE,
    (opcode_counts.FLOAT32_FUNCTIONS,),
    6,
    4,
    0,
)
_OPERATIONS = (
    _Operation(
        "Integer Division",
        "integer divisions or modulos",
        DIVIDE_BY_CONSTANTS,
        (opcode_counts.INTEGER_DIVISIONS,),
        17,
        0,
        3,
    ),
    _Operation(
        "Float32 Division",
        "float32 divisions",
        MULTIPLY_INSTEAD,
        (opcode_counts.FLOAT32_DIVISIONS,),
        9,
        4,
        1,
    ),
    _FLOAT64,
    _FUNCTIONS,
)
_METRICS = [name for operation in _OPERATIONS for name in operation.metrics]


def _counts(launch: Launch) -> Iterator[tuple[_Operation, float]]:
    does, loads = launch.work, launch.limits.loads
    if does.has_opcodes:
        yield from ((it, sum(does.each(name) or 0 for name in it.metrics)) for it in _OPERATIONS)
    elif (conversions := does.in_threads(CONVERSIONS)) is not None:
        is_wide = loads.get(limits.FP64, 0) > loads.get(limits.FMA, 0)
        yield _FLOAT64 if is_wide else _FUNCTIONS, (does.on(limits.SPECIAL) or 0) - conversions


@rule(
    name="SlowArithmetic",
    order=27,
    needs="throughputs",
    optional=[*work.METRICS, *_METRICS, CONVERSIONS],
    triage=[*work.FIRST_METRICS, CONVERSIONS],
)
def check(launch: Launch) -> Iterator[Finding]:
    does = launch.work
    if not (issued := does.on(limits.ISSUE)):
        return
    for operation, count in _counts(launch):
        if count <= 0:
            continue
        arithmetic = does.arithmetic(operation.bits)
        if operation.fused:  # the fast forms have none of these multiply-adds
            is_fast = operation is _FUNCTIONS and does.uses_tensor_cores
            count = 0 if is_fast else min(count, arithmetic[-1] / operation.fused)
        share = min(1, count * operation.instructions / issued)
        of_pipe = min(1, count * operation.fused / (sum(arithmetic) or 1))
        if max(share, of_pipe * (operation.bits == 64)) < NOTABLE_SHARE:
            continue
        relief = dict.fromkeys((limits.ISSUE, limits.ALU, limits.FMA, limits.OTHER_COMPUTE), share)
        relief[limits.FP64] = of_pipe * (operation.bits == 64)
        relief[limits.SPECIAL] = min(1, count * operation.special / (does.on(limits.SPECIAL) or 1))
        pipe = f", and {of_pipe:.0%} of its float64 work" * (operation.bits == 64)
        yield Finding(
            title=operation.title,
            message=f"The {operation.plural}, {count:,.0f} a thread, take about {share:.0%} of the "
            f"kernel's instructions{pipe}.",
            fix=operation.fix,
            expected_gain_percent=launch.gains.less_work(relief),
            evidence=launch.pick([*operation.metrics, limits.SPECIAL.parts[0]]),
        )
