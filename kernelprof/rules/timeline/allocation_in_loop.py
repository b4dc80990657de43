"""Memory that is allocated between launches ten or more times.

These calls are slow, and freeing waits for the whole GPU. A pool that only grows must cost 10% to
be reported, and the stream-ordered calls never are. At stake is the time that the GPU sat idle
during the calls.
"""

import re

import numpy as np

from kernelprof.analysis.timeline import ALLOCATES, API_CALLS, Timeline
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline.stake import Stake

NAME = "AllocationInLoop"
NEEDS = (API_CALLS,)

LEAST_ROUNDS = 10

_FREES = re.compile(r"^(cuda|hip|cuMem)(Free|HostFree)(?!.*Async)")

REUSE = Fix(
    "allocate once, before the loop",
    "Reuse the buffers, or take them from a memory pool.",
    numba="call cuda.device_array() once, and refill it with array.copy_to_device(host).",
    cupy="leave the memory pool on, and do not call free_all_blocks() in the loop.",
    triton="do not call torch.cuda.empty_cache() in the loop.",
    cuda="use cudaMallocAsync and cudaFreeAsync, which draw on a pool.",
)


def check(t: Timeline) -> Stake | None:
    made, freed = t.calls(ALLOCATES), t.calls(_FREES)
    launched = t.start
    between = np.searchsorted(launched, made.end)
    between = between[(between > 0) & (between < len(launched))]
    frees = np.count_nonzero((freed.start > t.start[0]) & (freed.start < t.start[-1]))
    if len(np.unique(between)) < LEAST_ROUNDS:
        return None
    return Stake(
        "Allocation in a Loop",
        sum(t.idle_within(calls.start, calls.end).sum() for calls in (made, freed)),
        f"Between launches, memory is allocated {len(between):,} times, mostly by "
        f"{t.commonest(made.rows)}, and freed {frees:,} times.",
        REUSE,
        least_share=0.02 if 2 * frees >= len(between) else 0.1,
    )
