"""Gaps of 0.5 ms or more, between a process's first work on a GPU and its last.

At stake is their sum. The finding names the longest, and the API call that filled most of it.
"""

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.columns import NULL
from kernelprof.common.units import counted, duration
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline.stake import Stake

NAME = "IdleGaps"
NEEDS = ()

LONG_NS = 500_000

KEEP_IT_FED = Fix(
    "overlap the host's work with the GPU's",
    "Launch the next work before doing the host's, load data ahead on another thread, or move "
    "that step to the GPU. A single gap at the start is usually compilation or loading.",
    numba="@cuda.jit(cache=True) keeps compiled kernels between runs.",
)


def _host_during(t: Timeline, begin: int, end: int) -> str:
    start, length = t.call_times
    overlap = np.where(
        length == NULL, 0, np.minimum(start + length, end) - np.maximum(start, begin)
    )
    if not overlap.size:
        return ""
    if overlap.max() > (end - begin) / 2:
        return f" The host spent most of it in {t.commonest(overlap.argmax(0, keepdims=True))}."
    return " The host spent most of it outside CUDA." * bool(
        overlap.clip(0).sum() < (end - begin) / 2
    )


def check(t: Timeline) -> Stake | None:
    if not (gaps := t.gap[t.gap >= LONG_NS]).size:
        return None
    worst = int(t.gap.argmax())
    return Stake(
        "GPU Idle Gaps",
        gaps.sum(),
        f"The process leaves the GPU idle in {counted(len(gaps), 'gap', 'gaps')} of 0.5 ms or "
        f"more. The longest, {duration(t.gap[worst])}, "
        f"begins at {t.seconds(t.free[worst])} and ends with "
        f"{t.describe(worst)}.{_host_during(t, t.free[worst], t.start[worst])}",
        KEEP_IT_FED,
        least_share=0.1 * t.span_ns / max(t.working_ns, 1),
    )
