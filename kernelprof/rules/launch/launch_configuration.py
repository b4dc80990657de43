"""A grid or block whose shape leaves part of the GPU idle. It needs no counters.

| title | when |
|---|---|
| Block Size | the block is no multiple of 32 threads |
| Small Grid | there are fewer than two blocks per multiprocessor |
| Tail Effect | one to four full waves of blocks are followed by a partial one |

Nsight Compute values a tail at a whole wave, however full it is. The expected gain counts only the
tail's empty slots, and no more than the multiprocessors were measured to idle.
"""

import math

from kernelprof.hardware.derived import SM_CYCLES
from kernelprof.hardware.launch_metrics import BLOCK_SIZE, GRID_SIZE, MULTIPROCESSORS
from kernelprof.hardware.limits import PER_INSTRUCTION, WAVES
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.finding import Skipped
from kernelprof.rules.launch.sol_bottleneck import MORE_BLOCKS
from kernelprof.rules.rule import Fix, Launch, Results, Rule, Verdict, absent

NAME = "LaunchConfiguration"

MOST_WAVES_WITH_A_TAIL = 4

SHAPE = (BLOCK_SIZE, GRID_SIZE, WAVES, MULTIPROCESSORS)
ACTIVE, ELAPSED = SM_CYCLES

WHOLE_WARPS = Fix(
    "use a block size that is a multiple of 32",
    "Threads run in warps of 32. Start from 128 or 256 threads per block.",
    numba="kernel[(n + 255) // 256, 256](...), with `if i < n:` in the kernel.",
    cupy="kernel(((n + 255) // 256,), (256,), args), with `if (i < n)` in the kernel.",
    cuda="kernel<<<(n + 255) / 256, 256>>>(...), with `if (i < n)` in the kernel.",
)
WHOLE_WAVES = Fix(
    "fit the grid to whole waves",
    "Launch as many blocks as fit on the GPU at once and let each loop over the data, or use many "
    "more, smaller blocks.",
    numba="loop with `for i in range(cuda.grid(1), n, cuda.gridsize(1))`, and make the grid a "
    "multiple of cuda.get_current_device().MULTIPROCESSOR_COUNT.",
    cupy="loop with a stride of blockDim.x * gridDim.x, and make the grid a multiple of "
    "cupy.cuda.Device().attributes['MultiProcessorCount'].",
    triton="halve the tile size, or launch a fixed grid and loop with `for tile in "
    "range(tl.program_id(0), tiles, tl.num_programs(0))`.",
    cuda="loop with a stride of blockDim.x * gridDim.x, and size the grid with "
    "cudaOccupancyMaxActiveBlocksPerMultiprocessor.",
)


def block_size(launch: Launch, threads: float) -> Verdict:
    idle = (1 - threads % WARP / WARP) / math.ceil(threads / WARP)
    gains = (
        launch.limits.less_work(dict.fromkeys(PER_INSTRUCTION, idle)),
        launch.limits.less_waiting(idle),
    )
    return Verdict(
        "Block Size",
        f"A block size of {threads:.0f} leaves {idle:.0%} of the warps' lanes unused.",
        WHOLE_WARPS,
        max((gain for gain in gains if gain is not None), default=None),
        ("global", 100 * idle),
        (BLOCK_SIZE,),
    )


def _small_grid(launch: Launch, blocks: float, multiprocessors: float) -> Verdict:
    idle = max(0, 1 - blocks / multiprocessors)
    effect = f"{idle:.0%} of them get no block" if idle else "some have no second block to turn to"
    return Verdict(
        "Small Grid",
        f"With a grid of {blocks:.0f} for {multiprocessors:.0f} multiprocessors, {effect}.",
        MORE_BLOCKS,
        launch.limits.less_idling(idle),
        ("global", 100 * idle),
        (GRID_SIZE,),
        (GRID_SIZE, MULTIPROCESSORS),
    )


def _tail(launch: Launch, waves: float) -> Verdict:
    idle = 1 - waves / math.ceil(waves)
    if ACTIVE in launch.metrics and launch.metrics.get(ELAPSED):
        idle = min(idle, 1 - launch.metrics[ACTIVE] / launch.metrics[ELAPSED])
    return Verdict(
        "Tail Effect",
        f"The grid is {waves:.2f} waves of blocks, so the last wave leaves {1 - waves % 1:.0%} of "
        "the GPU's block slots empty.",
        WHOLE_WAVES,
        launch.limits.less_idling(idle),
        ("global", 100 / math.ceil(waves)),
        (WAVES,),
    )


def _check(launch: Launch) -> Results:
    threads, blocks, waves, multiprocessors = map(launch.metrics.get, SHAPE)
    if missing := absent(SHAPE, launch.metrics):
        yield Skipped(NAME, missing, partial=threads is not None)
    if threads and threads % WARP:
        yield block_size(launch, threads)
    if blocks and multiprocessors and blocks < 2 * multiprocessors:
        yield _small_grid(launch, blocks, multiprocessors)
    if waves and waves % 1 and 1 <= int(waves) <= MOST_WAVES_WITH_A_TAIL:
        yield _tail(launch, waves)


RULE = Rule(NAME, lambda cc: (*SHAPE, ACTIVE, ELAPSED), _check, triage=lambda cc: (ACTIVE, ELAPSED))
