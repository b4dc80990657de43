"""Gaps of 0.5 ms or more, between a process's first work on a GPU and its last.

At stake is their sum. The finding names the longest, the API call that filled most of it, and the
region that the host was in.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.columns import NULL
from kernelprof.common.units import counted, duration
from kernelprof.model.finding import LONG_GAP_NS, LONG_GAPS, Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

LEAST_SHARE = 0.1

KEEP_IT_FED = Fix(
    "overlap the host's work with the GPU's",
    "Launch the next work before doing the host's, load data ahead on another thread, or move "
    "that step to the GPU. A single gap at the start is usually compilation or loading.",
    numba="@cuda.jit(cache=True) keeps compiled kernels between runs.",
    pytorch="if the gaps come between steps, give the DataLoader more num_workers and "
    "pin_memory=True.",
)


def _host_during(timeline: Timeline, begin: int, end: int) -> str:
    start, length = timeline.call_times
    overlap = np.where(
        length == NULL, 0, np.minimum(start + length, end) - np.maximum(start, begin)
    )
    if not overlap.size:
        return ""
    if overlap.max() > (end - begin) / 2:
        return (
            f" The host spent most of it in {timeline.commonest(overlap.argmax(0, keepdims=True))}."
        )
    return " The host spent most of it outside CUDA." * bool(
        overlap.clip(0).sum() < (end - begin) / 2
    )


@rule(name="IdleGaps", scope="timeline", order=20)
def check(timeline: Timeline) -> Iterator[Finding]:
    gaps = timeline.gap[timeline.gap >= LONG_GAP_NS]
    # Pauses are what this rule finds, so they count towards the time that it is measured against.
    if gaps.sum() < LEAST_SHARE * timeline.span_ns or not gaps.size:
        return
    worst = int(timeline.gap.argmax())
    begin, end = timeline.free[worst], timeline.start[worst]
    message = (
        f"The process leaves the GPU idle in {counted(len(gaps), 'gap', 'gaps')} of 0.5 ms or "
        f"more. The longest, {duration(end - begin)}, begins at {timeline.seconds(begin)} and ends "
        f"with {timeline.describe(worst)}.{_host_during(timeline, begin, end)}"
    )
    if region := timeline.region_at((begin + end) // 2, worst):
        message += f" Halfway through, the host is in {region}."
    yield Finding(
        title="GPU Idle Gaps",
        message=message,
        fix=KEEP_IT_FED,
        saving_ns=gaps.sum(),
        claims=(LONG_GAPS,),
    )
