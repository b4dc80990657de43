"""Copies of 64 kB or more between the GPU and pageable host memory.

The driver stages them through a pinned buffer, so they are slower and block the host. At stake is
their time, where nothing else ran beside them.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.units import counted, rate, size
from kernelprof.model.finding import COPIES, Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import is_notable
from kernelprof.rules.timeline.small_copies import SMALL_BYTES

PIN = Fix(
    "copy from pinned memory",
    "Allocate the host buffers once, as pinned memory, and copy on a stream of their own.",
    numba="use cuda.pinned_array(), and pass stream= to cuda.to_device().",
    cupy="use cupyx.empty_pinned(), with array.set(host, stream) and array.get(stream, out=host).",
    pytorch="use tensor.pin_memory(), or DataLoader(pin_memory=True), with non_blocking=True.",
    cuda="use cudaMallocHost and cudaMemcpyAsync.",
)


@rule(name="PageableCopies", scope="timeline", order=40, needs="memory_kinds")
def check(timeline: Timeline) -> Iterator[Finding]:
    sizes = timeline.sizes
    pageable = timeline.copies_with("source_memory", "pageable")
    pageable |= timeline.copies_with("target_memory", "pageable")
    if not (items := np.flatnonzero(pageable & (sizes >= SMALL_BYTES))).size:
        return
    moved, largest = sizes[items].sum(), items[sizes[items].argmax()]
    saving = timeline.alone_ns[items].sum()
    if is_notable(saving, timeline):
        yield Finding(
            title="Pageable Copies",
            message=f"Pageable memory is one end of {counted(len(items), 'copy', 'copies')}, "
            f"which move {size(moved)} at {rate(moved, timeline.duration[items].sum(), 'B')}. The "
            f"largest is {timeline.describe(largest)}.",
            fix=PIN,
            saving_ns=saving,
            claims=(COPIES,),
        )
