"""Separate adds and multiplies that could be fused multiply-adds, at half the cost.

It fires when they are over a fifth of the float32, or of the float64, arithmetic. A report's counts
per opcode are used if it has them; otherwise, and in live profiles, the counts per thread.
Compilers fuse what they can, so there is a fix only where nothing was fused, and there are both
adds and multiplies.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits
from kernelprof.hardware.metric_names import thread_rates
from kernelprof.hardware.opcode_counts import PER_OPCODE, opcode
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, weighted
from kernelprof.rules.launch.high_pipe_utilization import FMA, FP64, pipe_load
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, lacks

NOTABLE_SAVING = 0.1

FUSE = Fix(
    "fuse multiplies with adds",
    "Arrange expressions as a * b + c, for example polynomials in Horner's form.",
    numba="use @cuda.jit(fastmath=True), or call cuda.fma(a, b, c).",
    triton="call tl.fma(a, b, c), and leave enable_fp_fusion on.",
    cuda="call fmaf(a, b, c), and do not compile with --fmad=false.",
)

_PRECISIONS = [
    (bits, [opcode(p.upper() + op) for op in ("ADD", "MUL", "FMA")], thread_rates(p), pipe, unit)
    for bits, p, pipe, unit in ((32, "f", FMA, limits.FMA), (64, "d", FP64, limits.FP64))
]
OPCODES = [name for _, opcodes, *_ in _PRECISIONS for name in opcodes]
RATES = [*thread_rates("f"), *thread_rates("d")]


@rule(name="FPInstructions", order=140, optional=[*OPCODES, *RATES], triage=RATES)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    by_opcode = any(name in launch for name in OPCODES)
    if not by_opcode and (missing := launch.missing(RATES)):
        yield lacks(missing, partial=any(not launch.missing(p[2]) for p in _PRECISIONS))
    for bits, opcodes, per_thread, pipe, unit in _PRECISIONS:
        names = opcodes if by_opcode else per_thread
        if not by_opcode and launch.missing(names):
            continue
        adds, multiplies, fused = (launch.get(name, 0) for name in names)
        separate = adds + multiplies
        saving = separate / (separate + fused) / 2 if separate else 0
        if saving > NOTABLE_SAVING:
            load = pipe_load(launch, pipe)
            counts = [PER_OPCODE] if by_opcode else list(names)
            # Only an add and a multiply make a pair.
            pairs = min(adds, multiplies) / (separate + fused)
            can_fuse = pairs > 0 and not fused
            why_not = " The compiler has fused the pairs that there are." * (not can_fuse)
            yield Finding(
                title=f"FP{bits} Non-Fused Instructions",
                message=f"{2 * saving:.0%} of the float{bits} instructions are lone adds or "
                f"multiplies.{why_not}",
                fix=FUSE if can_fuse else None,
                expected_gain_percent=launch.gains.less_work({unit: pairs}) if can_fuse else None,
                minor=not can_fuse,
                focus_metrics=counts if load is None else [*counts, pipe],
                evidence=launch.pick(names),
                **weighted(saving, load),
            )
