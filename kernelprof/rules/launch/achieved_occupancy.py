"""Measured occupancy more than 10 points under what the launch allows.

Blocks that finish at once, or whose warps finish unevenly, leave slots empty until the next block
starts.
"""

from kernelprof.hardware.launch_metrics import THEORETICAL_PERCENT
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.finding import Skipped
from kernelprof.rules.launch.issue_slot_utilization import capped, gain_from_more_warps
from kernelprof.rules.rule import Fix, Launch, Results, Rule, Verdict, absent

NAME = "AchievedOccupancy"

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


def _check(launch: Launch) -> Results:
    if missing := absent(NEEDED, launch.metrics):
        yield Skipped(NAME, missing)
        return
    achieved, possible = launch.metrics[ACHIEVED], launch.metrics[THEORETICAL_PERCENT]
    if possible - achieved > GAP_POINTS:
        shortfall = 1 - achieved / possible
        yield Verdict(
            "Low Achieved Occupancy",
            f"On average {achieved:.0f}% of the warp slots are in use, though the launch allows "
            f"{possible:.0f}%.",
            LONGER_BLOCKS,
            gain_from_more_warps(launch, shortfall),
            capped(launch, 100 * shortfall),
            (ACHIEVED,),
            NEEDED,
        )


RULE = Rule(NAME, lambda cc: NEEDED, _check, triage=lambda cc: (ACHIEVED,))
