"""Kernels of 10 us or more that have fewer blocks than the GPU has multiprocessors.

At stake is the unused multiprocessors' share of the time in which nothing else ran beside them.
Collectives, which are small on purpose, are left out.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common import columns
from kernelprof.common.units import counted
from kernelprof.model.finding import Finding
from kernelprof.model.library import library_kernel
from kernelprof.rules.launch.library_call import BATCH
from kernelprof.rules.launch.sol_bottleneck import MORE_BLOCKS
from kernelprof.rules.registry import rule
from kernelprof.rules.timeline import is_notable

LEAST_NS = 10_000


@rule(name="SmallGrid", scope="timeline", order=80, needs="grids")
def check(timeline: Timeline) -> Iterator[Finding]:
    assert timeline.device and timeline.device.multiprocessors
    available = timeline.device.multiprocessors
    is_long = timeline.is_kernel & (timeline.duration >= LEAST_NS)
    items = np.flatnonzero(is_long & ~timeline.is_collective)
    grids = columns.read_shapes(timeline.part.launches["grid"])[timeline.rows[items]]
    blocks = grids.prod(axis=1, dtype=float)
    few = (blocks > 0) & (blocks < available)
    if not (items := items[few]).size:
        return
    wasted = timeline.alone_ns[items] * (1 - blocks[few] / available)
    codes = columns.read_texts(timeline.part.launches["name"])[0][timeline.rows[items]]
    of_worst = codes == np.bincount(codes, wasted).argmax()
    worst = (wasted * of_worst).argmax()
    saving = wasted.sum()
    if is_notable(saving, timeline):
        is_library = library_kernel(timeline.cell(items[worst], "full_name") or "")
        yield Finding(
            title="Grid Too Small for the Device",
            message=f"The GPU has {available} multiprocessors, and fewer blocks than that in "
            f"{counted(len(items), 'launch', 'launches')}. Most is lost with "
            f"{counted(int(blocks[few][worst]), 'block', 'blocks')} in "
            f"{timeline.describe(items[worst])}.",
            fix=BATCH if is_library else MORE_BLOCKS,
            saving_ns=saving,
            kernel=timeline.cell(items[worst], "name"),
        )
