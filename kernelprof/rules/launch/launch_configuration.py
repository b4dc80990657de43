"""A grid or block whose shape leaves part of the GPU idle. It needs no counters.

| title | when |
|---|---|
| Block Size | the block is no multiple of 32 threads |
| Small Grid | there are fewer than two blocks per multiprocessor |
| Tail Effect | one to four full waves of blocks are followed by a partial one |

Nsight Compute values a tail at a whole wave, however full it is. The expected gain counts only the
tail's empty slots, and no more than the multiprocessors were measured to idle. A tail that
idles under a tenth of the launch is minor. A launch that ran beside other kernels has neither a
small grid nor a tail, as those fill what it leaves.
"""

import math
from collections.abc import Iterator

from kernelprof.hardware.launch_metrics import BLOCK_SIZE, GRID_SIZE, MULTIPROCESSORS
from kernelprof.hardware.limits import EXECUTION, WAVES
from kernelprof.hardware.metric_names import SM_CYCLES
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, of_kernel
from kernelprof.rules.launch.sol_bottleneck import MORE_BLOCKS
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, lacks

NAME = "LaunchConfiguration"

MOST_WAVES_WITH_A_TAIL = 4
NOTABLE_IDLE = 0.1

SHAPE = (BLOCK_SIZE, GRID_SIZE, WAVES, MULTIPROCESSORS)
ACTIVE, ELAPSED = SM_CYCLES
MEAN_ACTIVE, MOST_ACTIVE = "sm__cycles_active.avg", "sm__cycles_active.max"

WHOLE_WARPS = Fix(
    "use a block size that is a multiple of 32",
    "Threads run in warps of 32. Start from 128 or 256 threads per block.",
    change="block_size",
    numba="kernel[(n + 255) // 256, 256](...), with `if i < n:` in the kernel.",
    cupy="kernel(((n + 255) // 256,), (256,), args), with `if (i < n)` in the kernel.",
    cuda="kernel<<<(n + 255) / 256, 256>>>(...), with `if (i < n)` in the kernel.",
)
WHOLE_WAVES = Fix(
    "fit the grid to whole waves",
    "Use more, smaller blocks, so that the last wave counts for less. Or launch only as many as "
    "fit on the GPU at once, and split the work evenly among them.",
    change="grid_size",
    numba="loop with `for i in range(cuda.grid(1), n, cuda.gridsize(1))`, and make the grid a "
    "multiple of cuda.get_current_device().MULTIPROCESSOR_COUNT.",
    cupy="loop with a stride of blockDim.x * gridDim.x, and make the grid a multiple of "
    "cupy.cuda.Device().attributes['MultiProcessorCount'].",
    triton="halve the tile size, or launch a fixed grid and loop with `for tile in "
    "range(tl.program_id(0), tiles, tl.num_programs(0))`.",
    cuda="loop with a stride of blockDim.x * gridDim.x, and size the grid with "
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor.",
)


def _block_size(launch: Launch, threads: float) -> Finding:
    idle = (1 - threads % WARP / WARP) / math.ceil(threads / WARP)
    # Full warps do the work in fewer instructions, and hold more of it in the same slots.
    gains = (
        launch.gains.less_work(dict.fromkeys(EXECUTION, idle)),
        launch.gains.more_warps(min(1 / ((1 - idle) or 1), launch.get(WAVES, math.inf))),
    )
    return Finding(
        title="Block Size",
        message=f"A block size of {threads:.0f} leaves {idle:.0%} of the warps' lanes unused.",
        fix=WHOLE_WARPS,
        expected_gain_percent=None if gains[0] is None else max(gains[0], gains[1] or 0),
        minor=idle < NOTABLE_IDLE and not launch.limits.complete,
        focus_metrics=[BLOCK_SIZE],
        **of_kernel(100 * idle),
    )


def _small_grid(launch: Launch, blocks: float, multiprocessors: float) -> Finding:
    idle = max(0, 1 - blocks / multiprocessors)
    effect = f"{idle:.0%} of them get no block" if idle else "some have no second block to turn to"
    return Finding(
        title="Small Grid",
        message=f"With a grid of {blocks:.0f} for {multiprocessors:.0f} multiprocessors, {effect}.",
        fix=MORE_BLOCKS,
        expected_gain_percent=launch.gains.less_time(idle),
        minor=idle < NOTABLE_IDLE,
        focus_metrics=[GRID_SIZE],
        evidence=launch.pick([GRID_SIZE, MULTIPROCESSORS]),
        **of_kernel(100 * idle),
    )


def _tail(launch: Launch, waves: float) -> Finding:
    idle = 1 - waves / math.ceil(waves)
    # The busiest one idles too, while the launch starts and ends, and no grid changes that.
    if MEAN_ACTIVE in launch and launch.get(MOST_ACTIVE):
        idle = min(idle, 1 - launch[MEAN_ACTIVE] / launch[MOST_ACTIVE])
    elif launch.limits.active_share < 1 or ACTIVE in launch:
        idle = min(idle, 1 - launch.limits.active_share)
    at_once = f"about {launch[GRID_SIZE] / waves:,.0f} " if GRID_SIZE in launch else ""
    return Finding(
        title="Tail Effect",
        message=f"The grid is {waves:.2f} waves of {at_once}blocks, so the last wave leaves "
        f"{1 - waves % 1:.0%} of the GPU's block slots empty.",
        fix=WHOLE_WAVES,
        expected_gain_percent=launch.gains.less_time(idle),
        minor=idle < NOTABLE_IDLE,
        focus_metrics=[WAVES],
        **of_kernel(100 / math.ceil(waves)),
    )


@rule(
    name=NAME,
    order=70,
    optional=[*SHAPE, ACTIVE, ELAPSED, MEAN_ACTIVE, MOST_ACTIVE],
    triage=[ACTIVE, ELAPSED],
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    threads, blocks, waves, multiprocessors = map(launch.get, SHAPE)
    if missing := launch.missing(SHAPE):
        yield lacks(missing, partial=threads is not None)
    if threads and threads % WARP:
        yield _block_size(launch, threads)
    if launch.setting.has_company:
        return
    if blocks and multiprocessors and blocks < 2 * multiprocessors:
        yield _small_grid(launch, blocks, multiprocessors)
    if waves and waves % 1 and 1 <= int(waves) <= MOST_WAVES_WITH_A_TAIL:
        yield _tail(launch, waves)


def before_launch(threads: int) -> Iterator[Finding]:
    """What `inspect` can say of a block size with no measurement."""
    if threads % WARP:
        found = _block_size(Launch({}, None), threads)
        yield Finding(NAME, found.title, message=found.message, fix=found.fix)
