"""Fifty or more copies of under 64 kB between host and GPU, whose cost is all overhead.

At stake is the time of each, and the time that the GPU sat idle during its call.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.units import size
from kernelprof.model.finding import COPIES, Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import gaps_claimed, is_notable

SMALL_BYTES, LEAST_COPIES = 64_000, 50

BATCH = Fix(
    "copy less often",
    "Pack small arrays into one buffer and copy it once, pass scalars as kernel arguments, and "
    "gather results on the GPU until the end.",
)


@rule(name="SmallCopies", scope="timeline", order=50)
def check(timeline: Timeline) -> Iterator[Finding]:
    sizes = timeline.sizes
    small = timeline.copies_with("kind", "HtoD", "DtoH") & (sizes >= 0) & (sizes < SMALL_BYTES)
    if len(items := np.flatnonzero(small)) < LEAST_COPIES:
        return
    saving = timeline.cost_ns(items)
    if is_notable(saving, timeline):
        yield Finding(
            title="Many Small Copies",
            message=f"{len(items):,} copies move {size(np.median(sizes[items]))} each (the "
            f"median), {size(sizes[items].sum())} in all. One is "
            f"{timeline.describe(items[len(items) // 2])}.",
            fix=BATCH,
            saving_ns=saving,
            claims=(COPIES, *gaps_claimed(timeline.gap[items], timeline.gap[items])),
        )
