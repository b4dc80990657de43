"""Numba kernels that are given NumPy arrays, which Numba copies in and back out at every launch.

The sign is uploads just before a launch that come back just after it, in the same sizes and order.
Where callers were recorded, the copies must come from the launch's own line; where not, one array
that makes the trip must do so three times, as the program may be copying it on purpose. At stake is
the time of the copies, and the time that the GPU sat idle during their calls.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.units import counted, size
from kernelprof.model.finding import COPIES, Finding
from kernelprof.model.language import language_of_symbol
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import gaps_claimed, is_notable

LEAST_SINGLE_TRIPS = 3

KEEP_ON_DEVICE = Fix(
    "keep the arrays on the GPU",
    "Call cuda.to_device() once before the loop, pass the kernel those device arrays, and call "
    "copy_to_host() on the results alone, after it.",
)


def _round_trip(launch: int, sizes: list[int], up: list[bool], down: list[bool]) -> list[int]:
    """The copies around a launch, if the same come back as went in."""
    count = 0
    while launch + count + 1 < len(sizes) and down[launch + count + 1]:
        count += 1
    before, after = range(launch - count, launch), range(launch + 1, launch + count + 1)
    matches = count <= launch and all(
        up[i] and sizes[i] == sizes[j] for i, j in zip(before, after, strict=True)
    )
    return [*before, *after] if matches else []


@rule(name="ImplicitCopies", scope="timeline", order=60)
def check(timeline: Timeline) -> Iterator[Finding]:
    up, down = timeline.copies_with("kind", "HtoD"), timeline.copies_with("kind", "DtoH")
    is_numba = timeline.kernels_where("symbol", lambda it: language_of_symbol(it) == "numba")
    suspects = np.flatnonzero(is_numba & np.roll(up, 1) & np.roll(down, -1))
    if not suspects.size:
        return
    sizes, callers = timeline.sizes, timeline.texts("caller")
    lists, names = (sizes.tolist(), up.tolist(), down.tolist()), timeline.texts("name")
    trips: defaultdict[str, list[tuple[int, list[int]]]] = defaultdict(list)
    for launch in suspects.tolist():
        copies = _round_trip(launch, *lists)
        if copies and all(callers[copy] == callers[launch] for copy in copies):
            trips[names[launch]].append((launch, copies))
    found = [
        trip
        for own in trips.values()
        for trip in own
        if callers[trip[0]] or len(trip[1]) > 2 or len(own) >= LEAST_SINGLE_TRIPS
    ]
    if not found:
        return
    items, first = np.concatenate([copies for _, copies in found]), found[0][0]
    saving = timeline.cost_ns(items)
    if is_notable(saving, timeline):
        yield Finding(
            title="Numba's Implicit Copies",
            message="Host arrays are copied in and out around "
            f"{counted(len(found), 'launch', 'launches')}, {size(sizes[items].sum())} in all. The "
            f"first is {timeline.describe(first)}.",
            fix=KEEP_ON_DEVICE,
            saving_ns=saving,
            claims=(COPIES, *gaps_claimed(timeline.gap[items], timeline.gap[items])),
            kernel=names[first],
        )
