"""Fifty or more copies of under 64 kB between host and GPU, whose cost is all overhead.

At stake is the time of each, and the time that the GPU sat idle during its call.
"""

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.units import size
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline.stake import Stake

NAME = "SmallCopies"
NEEDS = ()

SMALL_BYTES, LEAST_COPIES = 64_000, 50

BATCH = Fix(
    "copy less often",
    "Pack small arrays into one buffer and copy it once, pass scalars as kernel arguments, and "
    "gather results on the GPU until the end.",
)


def check(t: Timeline) -> Stake | None:
    sizes = t.sizes
    small = t.copies_with("kind", "HtoD", "DtoH") & (sizes >= 0) & (sizes < SMALL_BYTES)
    if len(items := np.flatnonzero(small)) < LEAST_COPIES:
        return None
    return Stake(
        "Many Small Copies",
        t.cost_ns(items),
        f"{len(items):,} copies move {size(np.median(sizes[items]))} each (the median), "
        f"{size(sizes[items].sum())} in all. One is {t.describe(items[len(items) // 2])}.",
        BATCH,
    )
