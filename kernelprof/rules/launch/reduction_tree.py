"""A tree over a block, as in a reduction or a scan, that costs more than the data that feeds it.

A tree has five or more barriers, with under two loads a warp between them.

| title | when |
|---|---|
| Idle Tail of a Reduction | in most steps, most warps only test a condition and wait |
| Few Elements per Thread | a thread loads under eight values for the tree |

Shuffles save two thirds of the tree. The second gain is that of twice the elements per thread.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits, stalls, work
from kernelprof.hardware.gains import ONE_STEP
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp

#: A step tests, loads twice, adds, stores, waits and loops.
INSTRUCTIONS_PER_STEP = 11
#: A shuffle costs about a third of a step.
SAVED_BY_SHUFFLES = 2 / 3
FEW_ELEMENTS = 8

FINISH_WITH_SHUFFLES = Fix(
    "reduce within warps, without barriers",
    "Sum each warp's values with five shuffles, pass one value per warp through shared memory, and "
    "let the first warp sum those. That takes one barrier.",
    change="barriers",
    numba="`for d in (16, 8, 4, 2, 1): x += cuda.shfl_down_sync(0xFFFFFFFF, x, d)`.",
    triton="keep a vector of sums in the loop, and call tl.sum once, after it.",
    cuda="use cub::BlockReduce, or `x += __shfl_down_sync(~0u, x, d)` for d from 16 down to 1.",
    kinds=("barrier",),
)
SUM_BEFORE_THE_TREE = Fix(
    "let each thread sum several elements first",
    "Launch fewer blocks, and add up eight or more elements in a register before the tree, which "
    "then runs that much less often.",
    change="more_work_per_thread",
    numba="`for i in range(cuda.grid(1), n, cuda.gridsize(1)): total += x[i]`.",
    triton="raise BLOCK_SIZE, or loop over several blocks of data per program.",
    cuda="`for (int i = first; i < n; i += blockDim.x * gridDim.x) total += x[i];`.",
    kinds=("load",),
)

_ON_CHIP = (limits.L1, *limits.EXECUTION)


@rule(
    name="ReductionTree",
    order=26,
    needs="throughputs",
    optional=[*work.METRICS, *stalls.METRICS],
    triage=work.FIRST_METRICS,
    follow_ups=[FollowUp([work.SHARED_LOADS, work.ADDRESS_PIPE], limits.SHARED_MATTERS)],
)
def check(launch: Launch) -> Iterator[Finding]:
    does = launch.work
    steps, issued = does.barriers, does.on(limits.ISSUE)
    if not (does.loads_per_step and steps and issued):
        return
    share = min(1, INSTRUCTIONS_PER_STEP * steps / issued)
    state = f"Each warp passes {steps:.0f} barriers"
    evidence = launch.pick([work.SHARED_LOADS, stalls.BARRIER, stalls.LATENCY])
    if does.has_idle_tail:
        saved = share * SAVED_BY_SHUFFLES
        waiting = stalls.share(launch, stalls.BARRIER)
        stalled = f" Warps spend {waiting:.0%} of their time at them." if waiting else ""
        yield Finding(
            title="Idle Tail of a Reduction",
            message=f"{state} with only {steps * does.loads_per_step:.1f} loads between them, so "
            f"in most steps of the tree it has nothing to do.{stalled}",
            fix=FINISH_WITH_SHUFFLES,
            expected_gain_percent=launch.gains.less_work(dict.fromkeys(_ON_CHIP, saved)),
            evidence=evidence,
        )
    elements = does.each(work.GLOBAL_LOADS)
    if elements and elements < FEW_ELEMENTS and launch.get(limits.WAVES, 2) >= 2:
        relief = dict.fromkeys(_ON_CHIP, ONE_STEP * share)
        loading = stalls.share(launch, stalls.LOADS) or 0
        yield Finding(
            title="Few Elements per Thread",
            message=f"{state} for every {elements:.0f} of its loads from global memory.",
            fix=SUM_BEFORE_THE_TREE,
            expected_gain_percent=launch.gains.less_work(relief, ONE_STEP * loading),
            evidence=evidence,
        )
