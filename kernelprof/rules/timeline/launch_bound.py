"""Stretches in which kernels finish faster than the host can launch them.

A stretch is 20 or more items outside graphs, with under 0.5 ms between them, that each take under
50 us or at most twice the gap before them. It must be idle for a third of its length. At stake is
its idle time, less the gaps that hold a synchronisation or an allocation.
"""

import numpy as np

from kernelprof.analysis.timeline import ALLOCATES, Timeline
from kernelprof.common.columns import NULL
from kernelprof.common.units import duration
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline.stake import Stake

NAME = "LaunchBound"
NEEDS = ()

TINY_NS, LONGEST_GAP_NS, LEAST_ITEMS, LEAST_IDLE = 50_000, 500_000, 20, 1 / 3

FEWER_LAUNCHES = Fix(
    "launch less often",
    "Fuse neighbouring kernels, give each launch more data, or capture the loop in a CUDA graph.",
    numba="move the loop into the kernel, and build kernel[grid, block] once, outside the loop.",
    cupy="use @cupy.fuse or one ElementwiseKernel, or stream.begin_capture() and graph.launch().",
    triton='compile with torch.compile(mode="reduce-overhead"), which uses graphs.',
    cuda="use cudaStreamBeginCapture and cudaGraphLaunch.",
)


def check(t: Timeline) -> Stake | None:
    # PyTorch's traces tell a graph's nodes only by the call that they share.
    call = t.integers("correlation")
    in_graph = (t.integers("graph_node") != NULL) | ((call == np.roll(call, 1)) & (call != NULL))
    short = ((t.duration < TINY_NS) | (t.duration <= 2 * t.gap)) & ~in_graph
    tiny, goes_on = t.is_kernel & short, short & (t.gap < LONGEST_GAP_NS)
    stretch = np.cumsum(~goes_on)
    gaps = np.where(goes_on & tiny & (t.waits[1] < 0), t.gap, 0)
    allocated = t.calls(ALLOCATES).end
    gaps[np.searchsorted(allocated, t.start) > np.searchsorted(allocated, t.free)] = 0
    idle, busy, count = (np.bincount(stretch, w * goes_on) for w in (gaps, t.duration, tiny))
    bound = (count >= LEAST_ITEMS) & (idle >= LEAST_IDLE * (idle + busy))
    if not (items := np.flatnonzero(bound[stretch] & goes_on & tiny)).size:
        return None
    return Stake(
        "Launch-Bound Stretches",
        idle[bound].sum(),
        f"{len(items):,} kernels of {duration(np.median(t.duration[items]))} each wait "
        f"{duration(np.median(t.gap[items]))} for their launch (medians). The first is "
        f"{t.describe(items[0])}.",
        FEWER_LAUNCHES,
    )
