"""Elementwise kernels of one size that follow one another, or a normalisation, on a stream.

Each writes an array that the next is likely to read back. At stake is the time of all but the
longest kernel of each chain, which a fused kernel would still need.
"""

from collections.abc import Iterator

from kernelprof.common.units import duration
from kernelprof.model.finding import Finding
from kernelprof.rules.callers import Callers
from kernelprof.rules.launch.library_call import FUSE_OPERATIONS
from kernelprof.rules.registry import rule


@rule(name="ElementwiseChain", scope="callers", order=40)
def check(callers: Callers) -> Iterator[Finding]:
    times = {work: it.chained_ns for work, it in callers.work.items() if it.chained_ns}
    message = f"Elementwise kernels in chains over one size take {duration(sum(times.values()))}."
    found = Finding(title="Chain of Elementwise Kernels", message=message, fix=FUSE_OPERATIONS)
    return callers.located(times, found)
