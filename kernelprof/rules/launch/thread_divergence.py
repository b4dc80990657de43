"""Instructions that run for fewer than 24 of a warp's 32 threads, on average.

A warp executes each side of a branch that any of its threads takes, with the others switched off.
The counters also take in whole warps that are switched off, as in the tail of a reduction, and the
lanes that a block lacks. Neither is divergence, and neither has this fix.
"""

import math
from collections.abc import Iterator

from kernelprof.hardware.launch_metrics import BLOCK_SIZE
from kernelprof.hardware.limits import EXECUTION
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, weighted
from kernelprof.rules.launch.sol_bottleneck import compute_load
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

FEW_THREADS = 24

ACTIVE = "smsp__thread_inst_executed_per_inst_executed.ratio"
NOT_PREDICATED_OFF = "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio"
NEEDED = (ACTIVE, NOT_PREDICATED_OFF)

BRANCH_BY_WARP = Fix(
    "let neighbouring threads take the same branch",
    "Give the same kind of work to runs of 32 consecutive threads, sorting the data if need be.",
    change="divergence",
    numba="in a reduction test `tid < stride`, not `tid % (2 * stride) == 0`, and finish it with "
    "cuda.shfl_down_sync.",
    triton="choose a BLOCK_SIZE close to the data's size, so that masks switch few lanes off.",
    cuda="in a reduction test `tid < stride`, not `tid % (2 * stride) == 0`, and finish it with "
    "__shfl_down_sync.",
)


@rule(name="ThreadDivergence", order=110, metrics=NEEDED)
def check(launch: Launch) -> Iterator[Finding]:
    active, working = launch[ACTIVE], launch[NOT_PREDICATED_OFF]
    threads = min(active, working)
    if threads < FEW_THREADS:
        unused = 1 - threads / WARP
        message = (
            f"An instruction does work for only {threads:.1f} of a warp's 32 threads, on average."
        )
        size = launch.get(BLOCK_SIZE) or WARP
        lanes = size / math.ceil(size / WARP)
        diverged = 1 - threads / lanes
        if launch.work.has_idle_tail:
            message += " Those are the idle warps of a reduction, which do not diverge."
        can_fix = threads / lanes < FEW_THREADS / WARP and not launch.work.has_idle_tail
        gain = launch.gains.less_work(dict.fromkeys(EXECUTION, diverged)) if can_fix else None
        yield Finding(
            title="Thread Divergence",
            message=message,
            fix=BRANCH_BY_WARP if can_fix else None,
            expected_gain_percent=gain,
            minor=not can_fix,
            focus_metrics=list(NEEDED) if working < active else [ACTIVE],
            **weighted(unused, compute_load(launch)),
        )
