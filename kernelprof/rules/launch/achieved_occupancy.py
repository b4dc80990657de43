"""Measured occupancy more than 10 points under what the launch allows.

Blocks that finish at once, or whose warps finish unevenly, leave slots empty until the next block
starts. The gain is that of closing half the gap. A grid of under one wave cannot fill the slots at
all, and needs more blocks, not fewer.
"""

from collections.abc import Iterator

from kernelprof.hardware.gains import ONE_STEP
from kernelprof.hardware.launch_metrics import THEORETICAL_PERCENT
from kernelprof.hardware.limits import WAVES
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.issue_slot_utilization import capped, gain_from_more_warps
from kernelprof.rules.launch.sol_bottleneck import MORE_BLOCKS, gain_from_more_blocks
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

GAP_POINTS = 10

ACHIEVED = f"sm__warps_active{OF_ACTIVE}"
NEEDED = (ACHIEVED, THEORETICAL_PERCENT)

LONGER_BLOCKS = Fix(
    "give each thread more, and equal, work",
    "Let each thread handle several elements, so that blocks live longer and end together.",
    change="more_work_per_thread",
    numba="launch fewer blocks, and loop with `for i in range(cuda.grid(1), n, cuda.gridsize(1))`.",
    triton="raise BLOCK_SIZE, to 1024 or more for an elementwise kernel.",
    cuda="launch fewer blocks, and loop with `for (int i = first; i < n; i += blockDim.x * "
    "gridDim.x)`.",
)


@rule(name="AchievedOccupancy", order=90, metrics=NEEDED, optional=[WAVES], triage=[ACHIEVED])
def check(launch: Launch) -> Iterator[Finding]:
    achieved, possible = launch[ACHIEVED], launch[THEORETICAL_PERCENT]
    if possible - achieved > GAP_POINTS:
        shortfall = 1 - achieved / possible
        message = (
            f"On average {achieved:.0f}% of the warp slots are in use, though the launch allows "
            f"{possible:.0f}%."
        )
        fix: Fix | None
        fix, gain = LONGER_BLOCKS, gain_from_more_warps(launch, 1 / (1 - ONE_STEP * shortfall))
        if (waves := launch.get(WAVES, 2)) < 1:
            message += f" The grid is only {waves:.2f} waves of blocks."
            fix, gain = MORE_BLOCKS, gain_from_more_blocks(launch)
        elif waves < 2 or launch.work.is_product:  # its blocks are long already
            fix, gain = None, None
        yield Finding(
            title="Low Achieved Occupancy",
            message=message,
            fix=fix,
            expected_gain_percent=gain,
            minor=fix is None,
            focus_metrics=[ACHIEVED],
            evidence=launch.pick(NEEDED),
            **capped(launch, 100 * shortfall),
        )
