"""Copies of 64 kB or more between the GPU and pageable host memory.

The driver stages them through a pinned buffer, so they are slower and block the host. At stake is
their time, where nothing else ran beside them.
"""

import numpy as np

from kernelprof.analysis.timeline import MEMORY_KINDS, Timeline
from kernelprof.common.units import counted, rate, size
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline.small_copies import SMALL_BYTES
from kernelprof.rules.timeline.stake import Stake

NAME = "PageableCopies"
NEEDS = (MEMORY_KINDS,)

PIN = Fix(
    "copy from pinned memory",
    "Allocate the host buffers once, as pinned memory, and copy on a stream of their own.",
    numba="use cuda.pinned_array(), and pass stream= to cuda.to_device().",
    cupy="use cupyx.empty_pinned(), with array.set(host, stream) and array.get(stream, out=host).",
    triton="use tensor.pin_memory(), or DataLoader(pin_memory=True), with non_blocking=True.",
    cuda="use cudaMallocHost and cudaMemcpyAsync.",
)


def check(t: Timeline) -> Stake | None:
    sizes = t.sizes
    pageable = t.copies_with("source_memory", "pageable") | t.copies_with(
        "target_memory", "pageable"
    )
    if not (items := np.flatnonzero(pageable & (sizes >= SMALL_BYTES))).size:
        return None
    moved, largest = sizes[items].sum(), items[sizes[items].argmax()]
    return Stake(
        "Pageable Copies",
        t.alone_ns[items].sum(),
        f"Pageable memory is one end of {counted(len(items), 'copy', 'copies')}, which move "
        f"{size(moved)} at {rate(moved, t.duration[items].sum(), 'B')}. The largest is "
        f"{t.describe(largest)}.",
        PIN,
    )
