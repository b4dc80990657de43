"""Blocks so large that a multiprocessor's warp slots hold only one, over two or more waves.

The next block cannot start until the last warp of this one has ended, so nothing overlaps its start
and its tail. The gain is that of filling the warp slots that were measured to be empty.
"""

from collections.abc import Iterator

from kernelprof.hardware.launch_metrics import BLOCK_SIZE
from kernelprof.hardware.limits import WAVES
from kernelprof.hardware.metric_names import BLOCK_LIMITS
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.achieved_occupancy import ACHIEVED
from kernelprof.rules.launch.more_warps import USUAL_BLOCK, resized
from kernelprof.rules.registry import rule

NEEDED = (BLOCK_LIMITS["warps"], BLOCK_SIZE, WAVES, ACHIEVED)


@rule(name="LoneBlock", order=75, metrics=NEEDED, triage=[ACHIEVED])
def check(launch: Launch) -> Iterator[Finding]:
    blocks, threads, waves, achieved = (launch[name] for name in NEEDED)
    # A product's tile goes with its block, so a smaller one would load more.
    if blocks == 1 and achieved and waves >= 2 and not launch.work.is_product:
        yield Finding(
            title="One Block per Multiprocessor",
            message=f"Only one block of {threads:.0f} threads fits on a multiprocessor, which "
            f"drains before the next starts. On average {achieved:.0f}% of the slots are in use.",
            fix=resized(USUAL_BLOCK),
            expected_gain_percent=launch.gains.more_warps(100 / achieved),
            evidence=launch.pick(NEEDED),
        )
