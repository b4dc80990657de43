"""A timeline on which copies alone take longer than the kernels do, and a tenth of the time.

Pinned memory and large copies do not help here: there is too little work for each byte. At stake is
the time of the copies that the rules above pass over, where nothing else ran beside them.
"""

from collections.abc import Iterator

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.units import duration, size
from kernelprof.model.finding import Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import is_notable
from kernelprof.rules.timeline.small_copies import SMALL_BYTES

COPY_LESS = Fix(
    "copy less",
    "Keep data on the GPU between kernels, make it there where you can, and send narrower types.",
)


@rule(name="MostlyCopies", scope="timeline", order=65)
def check(timeline: Timeline) -> Iterator[Finding]:
    copies = timeline.copies_with("kind", "HtoD", "DtoH") & (timeline.sizes >= SMALL_BYTES)
    for end in ("source_memory", "target_memory"):
        copies &= ~timeline.copies_with(end, "pageable")
    alone, kernels = timeline.alone_ns[copies].sum(), timeline.duration[timeline.is_kernel].sum()
    if alone > kernels > 0 and is_notable(alone, timeline, least_share=0.1):
        yield Finding(
            title="More Copying than Computing",
            message=f"Copies of {size(timeline.sizes[copies].sum())} between host and GPU run "
            f"alone for {duration(alone)}, and the kernels take {duration(kernels)}.",
            fix=COPY_LESS,
            saving_ns=alone,
        )
