"""Memory that is allocated between launches ten or more times.

These calls are slow, and freeing waits for the whole GPU. A pool that only grows must cost 10% to
be reported, and the stream-ordered calls never are. At stake is the time that the GPU sat idle
during the calls.
"""

import re
from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import ALLOCATES, Timeline
from kernelprof.model.finding import Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import gaps_claimed, is_notable

LEAST_ROUNDS = 10

_FREES = re.compile(r"^(cuda|hip|cuMem)(Free|HostFree)(?!.*Async)")

REUSE = Fix(
    "allocate once, before the loop",
    "Reuse the buffers, or take them from a memory pool.",
    numba="call cuda.device_array() once, and refill it with array.copy_to_device(host).",
    cupy="leave the memory pool on, and do not call free_all_blocks() in the loop.",
    pytorch="do not call torch.cuda.empty_cache() in the loop.",
    cuda="use cudaMallocAsync and cudaFreeAsync, which draw on a pool.",
)


@rule(name="AllocationInLoop", scope="timeline", order=70, needs="api_calls")
def check(timeline: Timeline) -> Iterator[Finding]:
    made, freed = timeline.calls(ALLOCATES), timeline.calls(_FREES)
    launched = timeline.start
    between = np.searchsorted(launched, made.end)
    between = between[(between > 0) & (between < len(launched))]
    frees = np.count_nonzero((freed.start > timeline.start[0]) & (freed.start < timeline.start[-1]))
    if len(np.unique(between)) < LEAST_ROUNDS:
        return
    start, end = np.append(made.start, freed.start), np.append(made.end, freed.end)
    saving = (lost := timeline.idle_within(start, end)).sum()
    if is_notable(saving, timeline, least_share=0.02 if 2 * frees >= len(between) else 0.1):
        yield Finding(
            title="Allocation in a Loop",
            message=f"Between launches, memory is allocated {len(between):,} times, mostly by "
            f"{timeline.commonest(made.rows)}, and freed {frees:,} times.",
            fix=REUSE,
            saving_ns=saving,
            claims=gaps_claimed(timeline.gaps_at(end), lost),
        )
