"""Kernels of 10 us or more that have fewer blocks than the GPU has multiprocessors.

At stake is the unused multiprocessors' share of the time in which nothing else ran beside them.
Collectives, which are small on purpose, are left out.
"""

import numpy as np

from kernelprof.analysis.timeline import MULTIPROCESSORS, Timeline
from kernelprof.common import columns
from kernelprof.common.units import counted
from kernelprof.rules.launch.sol_bottleneck import MORE_BLOCKS
from kernelprof.rules.timeline.stake import Stake

NAME = "SmallGrid"
NEEDS = (MULTIPROCESSORS,)

LEAST_NS = 10_000


def check(t: Timeline) -> Stake | None:
    assert t.device and t.device.multiprocessors
    available = t.device.multiprocessors
    items = np.flatnonzero(t.is_kernel & (t.duration >= LEAST_NS) & ~t.is_collective)
    blocks = columns.read_shapes(t.part.launches["grid"])[t.rows[items]].prod(axis=1, dtype=float)
    few = (blocks > 0) & (blocks < available)
    if not (items := items[few]).size:
        return None
    wasted = t.alone_ns[items] * (1 - blocks[few] / available)
    codes = columns.read_texts(t.part.launches["name"])[0][t.rows[items]]
    of_worst = codes == np.bincount(codes, wasted).argmax()
    worst = (wasted * of_worst).argmax()
    return Stake(
        "Grid Too Small for the Device",
        wasted.sum(),
        f"The GPU has {available} multiprocessors, and fewer blocks than that in "
        f"{counted(len(items), 'launch', 'launches')}. Most is lost with "
        f"{counted(int(blocks[few][worst]), 'block', 'blocks')} in {t.describe(items[worst])}.",
        MORE_BLOCKS,
        t.cell(items[worst], "name"),
    )
