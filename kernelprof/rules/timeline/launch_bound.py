"""Stretches in which kernels finish faster than the host can launch them.

A stretch is 20 or more items outside graphs, with under 0.5 ms between them, that each take under
50 us or at most twice the gap before them. It must be idle for a third of its length. At stake is
its idle time, less the gaps that hold a synchronisation or an allocation.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import ALLOCATES, Timeline
from kernelprof.common.columns import NULL
from kernelprof.common.units import duration
from kernelprof.model.finding import LONG_GAP_NS, SHORT_GAPS, Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import at, is_notable

TINY_NS, LEAST_ITEMS, LEAST_IDLE = 50_000, 20, 1 / 3

FEWER_LAUNCHES = Fix(
    "launch less often",
    "Fuse neighbouring kernels, give each launch more data, or capture the loop in a CUDA graph.",
    change="graph",
    numba="move the loop into the kernel, and build kernel[grid, block] once, outside the loop.",
    cupy="use @cupy.fuse or one ElementwiseKernel, or stream.begin_capture() and graph.launch().",
    pytorch='compile with torch.compile(mode="reduce-overhead"), which uses graphs.',
    cuda="use cudaStreamBeginCapture and cudaGraphLaunch.",
)


@rule(name="LaunchBound", scope="timeline", order=10)
def check(timeline: Timeline) -> Iterator[Finding]:
    # PyTorch's traces tell a graph's nodes only by the call that they share.
    call = timeline.integers("correlation")
    shares_call = (call == np.roll(call, 1)) & (call != NULL)
    in_graph = (timeline.integers("graph_node") != NULL) | shares_call
    short = ((timeline.duration < TINY_NS) | (timeline.duration <= 2 * timeline.gap)) & ~in_graph
    tiny, goes_on = timeline.is_kernel & short, short & (timeline.gap < LONG_GAP_NS)
    stretch = np.cumsum(~goes_on)
    gaps = np.where(goes_on & tiny & (timeline.waits[1] < 0), timeline.gap, 0)
    allocated = timeline.calls(ALLOCATES).end
    gaps[np.searchsorted(allocated, timeline.start) > np.searchsorted(allocated, timeline.free)] = 0
    idle, busy, count = (np.bincount(stretch, w * goes_on) for w in (gaps, timeline.duration, tiny))
    bound = (count >= LEAST_ITEMS) & (idle >= LEAST_IDLE * (idle + busy))
    if not (items := np.flatnonzero(bound[stretch] & goes_on & tiny)).size:
        return
    saving = idle[bound].sum()
    if is_notable(saving, timeline):
        site = timeline.site_of(timeline.call_of[items], gaps[items])
        first = f"The first is {timeline.describe(items[0])}."
        found = Finding(
            title="Launch-Bound Stretches",
            message=f"{len(items):,} kernels of {duration(np.median(timeline.duration[items]))} "
            f"each wait {duration(np.median(timeline.gap[items]))} for their launch (medians). "
            + (f"Most is lost at {site.where}." if site.line else first),
            fix=FEWER_LAUNCHES,
            saving_ns=saving,
            claims=(SHORT_GAPS,),
        )
        yield at(site, found)
