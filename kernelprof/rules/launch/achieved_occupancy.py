"""Measured occupancy more than 10 points under what the launch allows.

Blocks that finish at once, or whose warps finish unevenly, leave slots empty until the next block
starts.
"""

from collections.abc import Iterator

from kernelprof.hardware.launch_metrics import THEORETICAL_PERCENT
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.issue_slot_utilization import capped, gain_from_more_warps
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

GAP_POINTS = 10

ACHIEVED = f"sm__warps_active{OF_ACTIVE}"
NEEDED = (ACHIEVED, THEORETICAL_PERCENT)

LONGER_BLOCKS = Fix(
    "give each thread more, and equal, work",
    "Let each thread handle several elements, so that blocks live longer and end together.",
    numba="launch fewer blocks, and loop with `for i in range(cuda.grid(1), n, cuda.gridsize(1))`.",
    triton="raise BLOCK_SIZE, to 1024 or more for an elementwise kernel.",
    cuda="launch fewer blocks, and loop with `for (int i = first; i < n; i += blockDim.x * "
    "gridDim.x)`.",
)


@rule(name="AchievedOccupancy", order=90, metrics=NEEDED, triage=[ACHIEVED])
def check(launch: Launch) -> Iterator[Finding]:
    achieved, possible = launch[ACHIEVED], launch[THEORETICAL_PERCENT]
    if possible - achieved > GAP_POINTS:
        shortfall = 1 - achieved / possible
        yield Finding(
            title="Low Achieved Occupancy",
            message=f"On average {achieved:.0f}% of the warp slots are in use, though the launch "
            f"allows {possible:.0f}%.",
            fix=LONGER_BLOCKS,
            expected_gain_percent=gain_from_more_warps(launch, shortfall),
            focus_metrics=[ACHIEVED],
            evidence=launch.pick(NEEDED),
            **capped(launch, 100 * shortfall),
        )
