"""A slow pipe that is full while little is issued, on some multiprocessors far more than on others.

It fires when instruction throughput is at 80% or more, under 20% of the issue slots are used, and
the busiest multiprocessor uses over 25 points more of them than the average.
"""

from collections.abc import Iterator

from kernelprof.hardware.limits import FP64, ISSUE, SPECIAL, TENSOR, Condition, in_use
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, weighted
from kernelprof.rules.launch.sol_bottleneck import compute_load
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp

BUSY_PERCENT, FEW_ISSUED_PERCENT, GAP_POINTS = 80, 20, 25

THROUGHPUT = f"sm__instruction_throughput{OF_ACTIVE}"
ISSUED = f"sm__inst_issued{OF_ACTIVE}"
MOST_ISSUED = "sm__inst_issued.max.pct_of_peak_sustained_active"
NEEDED = (THROUGHPUT, ISSUED, MOST_ISSUED)

SLOW_PIPES = (FP64, SPECIAL, TENSOR)
_CONDITIONS = (in_use(*SLOW_PIPES, percent=20), Condition(ISSUE.parts, high=FEW_ISSUED_PERCENT))

AVOID_SLOW_INSTRUCTIONS = Fix(
    "replace the slow instructions",
    "The usual ones are float64 arithmetic, type conversions, division and transcendentals.",
    change="division",
    numba="wrap literals in numba.float32, and use @cuda.jit(fastmath=True).",
    cupy="use float32 arrays, and options=('--use_fast_math',).",
    triton="convert with x.to(tl.float32), and multiply by a reciprocal instead of dividing.",
    cuda="write 2.0f, and call __expf and __fdividef.",
    kinds=("fp64", "special"),
)


@rule(
    name="SlowPipeLimiter",
    order=160,
    metrics=NEEDED,
    triage=(),
    follow_ups=[FollowUp(NEEDED, _CONDITIONS)],
)
def check(launch: Launch) -> Iterator[Finding]:
    busy, issued, most = (launch[name] for name in NEEDED)
    if busy >= BUSY_PERCENT and issued < FEW_ISSUED_PERCENT and most - issued > GAP_POINTS:
        slack = 1 - issued / most
        yield Finding(
            title="Slow Pipeline",
            message=f"A pipe is {busy:.0f}% busy although only {issued:.0f}% of the issue slots "
            f"are used ({most:.0f}% on the busiest multiprocessor).",
            fix=AVOID_SLOW_INSTRUCTIONS,
            expected_gain_percent=launch.gains.less_work(dict.fromkeys(SLOW_PIPES, slack)),
            focus_metrics=[THROUGHPUT, ISSUED],
            evidence=launch.pick(NEEDED),
            **weighted(slack, compute_load(launch)),
        )
