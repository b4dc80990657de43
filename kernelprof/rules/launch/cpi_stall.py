"""A reason for which warps spend over 30% of their time stalled, while schedulers issue on under
80% of cycles.

The title names the reason, as in *Long Scoreboard Stalls*, and the message says what it means.
The gain is that of halving the wait. In a matrix product, or a reduction's tree, the waits are
symptoms of what other rules find, and have no fix of their own.
"""

from collections.abc import Iterator

from kernelprof.hardware import stalls
from kernelprof.hardware.limits import HAS_HEADROOM, Condition
from kernelprof.hardware.stalls import LATENCY, stall
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.issue_slot_utilization import ISSUE_RATE, capped
from kernelprof.rules.launch.sol_bottleneck import (
    FEWER_ACCESSES,
    FEWER_INSTRUCTIONS,
    MORE_BLOCKS,
    MORE_IN_FLIGHT,
)
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp, lacks

HEALTHY_ISSUE_RATE = 0.8
LARGE_SHARE = 0.3

FEWER_BARRIERS = Fix(
    "synchronise less often",
    "Do more between barriers, even out the work before each, and use smaller blocks.",
    change="barriers",
    numba="call cuda.syncthreads() once per tile, and within a warp use cuda.shfl_down_sync.",
    triton="reduce with tl.sum once, after the loop, or lower num_warps.",
    cuda="call __syncthreads() once per tile, and within a warp use __shfl_down_sync.",
    kinds=("barrier",),
)
FEWER_WRITES = Fix(
    "write less, and reduce before atomics",
    "Coalesce the final stores. If threads add to one address, sum within the block first, and "
    "let one thread do the atomic.",
    numba="sum in cuda.shared.array, then call cuda.atomic.add from thread 0; or use @cuda.reduce.",
    cupy="use cupy.sum or a ReductionKernel instead of an atomicAdd per thread.",
    triton="call tl.atomic_add once, on tl.sum(values).",
    cuda="sum with cub::BlockReduce, then call atomicAdd from thread 0.",
)
INDEPENDENT_WORK = Fix(
    "interleave independent arithmetic",
    "Each instruction waits for the one before. Work on several elements per thread, or split a "
    "sum over several accumulators.",
    change="more_work_per_thread",
    numba="keep acc0 to acc3 and add them after the loop; @cuda.jit(fastmath=True) shortens "
    "division and square roots.",
    triton="raise BLOCK_SIZE per warp.",
    cuda="unroll with #pragma unroll 4 over separate accumulators.",
)
STRAIGHTER_CODE = Fix(
    "shorten and straighten the code",
    "Take branches out of the hot loop, and unroll less if its body is very long.",
    numba="write `x = a if condition else b` for short branches, and turn debug=True off.",
    triton="use tl.where for short branches, and range instead of tl.static_range.",
    cuda="use ?: for short branches, and #pragma unroll 1 on long loops.",
)
NARROWER_FENCES = Fix(
    "fence less often",
    "Use the narrowest fence that is correct, once per batch of writes.",
    change="barriers",
    numba="cuda.threadfence_block() instead of cuda.threadfence().",
    triton="pass sem='relaxed' to atomics that order nothing.",
    cuda="__threadfence_block() instead of __threadfence().",
)
SLEEP_LESS = Fix("sleep less", "Shorten the sleeps, or replace polling with separate launches.")
DEEPER_PIPELINE = Fix(
    "overlap the loads with the multiplies",
    "Keep two or more tiles in shared memory, and start loading the next before multiplying this "
    "one.",
    change="pipelining",
    numba="read the next tile's elements into local variables before the inner loop, and store "
    "them to the second buffer after it.",
    triton="raise num_stages.",
    cuda="copy with cuda::memcpy_async or cp.async, and wait one stage behind.",
    kinds=("load",),
)

#: What a warp waits for, and the fix. A reason with none is no fault of the kernel's.
REASONS: dict[str, tuple[str, Fix | None]] = {
    "barrier": ("for the rest of their block at a barrier", FEWER_BARRIERS),
    "branch_resolving": ("for the target of a branch", STRAIGHTER_CODE),
    "dispatch_stall": ("for the dispatcher", FEWER_INSTRUCTIONS),
    "drain": ("at their exit, for stores and atomics to complete", FEWER_WRITES),
    "imc_miss": ("for constants and arguments, as the first warps of a launch do", MORE_BLOCKS),
    "lg_throttle": ("for room in the queue of global and local accesses", FEWER_ACCESSES),
    "long_scoreboard": ("for data from global or local memory", MORE_IN_FLIGHT),
    "math_pipe_throttle": ("for an arithmetic pipe that is full", FEWER_INSTRUCTIONS),
    "membar": ("at a memory fence", NARROWER_FENCES),
    "mio_throttle": (
        "for room in the queue of shared-memory and special operations",
        FEWER_ACCESSES,
    ),
    "misc": ("for reasons that the hardware does not tell apart", None),
    "no_instruction": ("for instructions to be fetched", STRAIGHTER_CODE),
    "not_selected": ("for their turn, as other warps are ready too", None),
    "short_scoreboard": ("for shared memory or a special function", FEWER_ACCESSES),
    "sleeping": ("in a sleep or a yield", SLEEP_LESS),
    "tex_throttle": ("for room in the texture queue, which float64 may use too", FEWER_ACCESSES),
    "wait": ("for the result of an arithmetic instruction", INDEPENDENT_WORK),
    "gmma": ("for a warp group's matrix multiply", DEEPER_PIPELINE),
}
STALLS = {stall(reason): reason for reason in REASONS}
# Not every chip has these.
_OPTIONAL = ("imc_miss", "long_scoreboard", "mio_throttle", "gmma")
_EXPECTED = [name for name, reason in STALLS.items() if reason not in _OPTIONAL]
# The others seldom lead, and would double the passes.
_USUAL = [*stalls.METRICS, *map(stall, ("wait", "math_pipe_throttle"))]
_OF_MEMORY = ("long_scoreboard", "lg_throttle", "mio_throttle", "short_scoreboard")
_ISSUES_SELDOM = Condition([ISSUE_RATE], high=HEALTHY_ISSUE_RATE)


def _stall(launch: Launch, metric: str) -> Finding:
    cause, fix = REASONS[STALLS[metric]]
    reason = STALLS[metric].replace("gmma", "warpgroup_arrive")
    share = launch[metric] / launch[LATENCY]
    if reason in (*_OF_MEMORY, "barrier") and launch.work.is_product:
        fix = None
    if reason == "barrier" and launch.work.has_idle_tail:
        fix = None
    return Finding(
        title=f"{reason.replace('_', ' ').title()} Stalls",
        message=f"Warps spend {min(share, 1):.0%} of their time waiting {cause}.",
        fix=fix,
        expected_gain_percent=launch.gains.less_waiting(min(share, 1)) if fix else None,
        focus_metrics=[ISSUE_RATE, f"smsp_average_{reason}"],
        evidence=launch.pick([metric, LATENCY]),
        minor=fix is None,
        **capped(launch, 100 * share),
    )


@rule(
    name="CPIStall",
    order=100,
    optional=[ISSUE_RATE, LATENCY, *STALLS],
    triage=[ISSUE_RATE],
    follow_ups=[FollowUp(_USUAL, [HAS_HEADROOM, _ISSUES_SELDOM])],
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if missing := launch.missing((ISSUE_RATE, LATENCY)):
        yield lacks(missing + launch.missing(_EXPECTED))
        return
    if missing := launch.missing(_EXPECTED):
        yield lacks(missing, partial=any(name in launch for name in STALLS))
    if launch[ISSUE_RATE] < HEALTHY_ISSUE_RATE and (latency := launch[LATENCY]):
        large = [name for name in STALLS if launch.get(name, 0) / latency > LARGE_SHARE]
        for name in sorted(large, key=launch.__getitem__, reverse=True):
            yield _stall(launch, name)
