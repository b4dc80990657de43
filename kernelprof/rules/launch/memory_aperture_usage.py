"""An L2 cache over 50% busy, with over 40% of its misses going to another GPU or to host memory.

Those are reached over PCIe or NVLink, many times slower than the device's own memory. It is silent
on integrated GPUs, among which we count compute capability 11.0 and 12.1. A live finding has no
speedup, as CUPTI cannot add the link rates to a kernel's counters.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kernelprof.hardware.limits import Condition
from kernelprof.hardware.metric_names import DRAM_RATE, OF_ELAPSED
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, of_kernel
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp, lacks

BUSY_L2_PERCENT = 50
REMOTE_SHARE_PERCENT = 40

# System memory is these GPUs' own. 11.0 is what CUDA 13 calls 10.1; 12.1 is the GB10.
INTEGRATED_CHIPS = (72, 87, 101, 110, 121)

L2_LOAD = f"lts__t_sectors_srcunit_tex{OF_ELAPSED}"
MISSES = "lts__t_sectors_srcunit_tex_lookup_miss.sum"
PCIE = ["pcie__read_bytes.sum.per_second", "pcie__write_bytes.sum.per_second"]
NVLINK = ["nvlrx__bytes.sum.per_second", "nvltx__bytes.sum.per_second"]


USE_THE_LOCAL_GPU = Fix(
    "copy the data to the GPU that uses it",
    "Copy the data to the GPU that runs the kernel, or run the kernel where the data is.",
    numba="allocate and launch inside the same `with cuda.gpus[i]:`.",
    cupy="`with cupy.cuda.Device(i): x = x.copy()`, before the launch.",
    triton="x = x.to(device), before the launch.",
    cuda="cudaMemcpyPeerAsync, before the launch.",
)
USE_DEVICE_MEMORY = Fix(
    "move the data to device memory",
    "Give the kernel device arrays instead of mapped or managed ones.",
    numba="cuda.to_device(x) instead of cuda.mapped_array or cuda.managed_array.",
    cupy="cupy.asarray(x), with the default allocator instead of malloc_managed.",
    triton="x.cuda() instead of x.pin_memory().",
    cuda="cudaMalloc instead of cudaHostAlloc, or cudaMemPrefetchAsync for managed memory.",
)


class Aperture(NamedTuple):
    key: str
    title: str
    place: str
    links: tuple[list[str], ...]
    fix: Fix

    def misses(self, cc: int) -> str:
        unit = "syslts" if cc >= 100 else "lts"
        return f"{unit}__t_sectors_srcunit_tex_aperture_{self.key}_lookup_miss.sum"


APERTURES = (
    Aperture(
        "peer",
        "Peer Memory Usage",
        "another GPU's memory",
        (PCIE, NVLINK),
        USE_THE_LOCAL_GPU,
    ),
    Aperture(
        "sysmem",
        "System Memory Usage",
        "host memory",
        (PCIE,),
        USE_DEVICE_MEMORY,
    ),
)
_MISS_COUNTS = [MISSES, DRAM_RATE, *(it.misses(cc) for it in APERTURES for cc in (90, 100))]


def _speedup(aperture: Aperture, share: float, launch: Launch) -> float | None:
    """The share of misses, times how much slower their link ran than DRAM."""
    link = max(
        (
            sum(launch[name] for name in rates)
            for rates in aperture.links
            if not launch.missing(rates)
        ),
        default=0,
    )
    dram = launch.get(DRAM_RATE, 0)
    return min(share, 100) * (1 - link / dram) if 0 < link < dram else None


def _finding(aperture: Aperture, share: float, launch: Launch) -> Finding:
    cc = launch.cc
    message = (
        f"The L2 cache runs at {launch[L2_LOAD]:.1f}% of its peak, and {min(share, 100):.1f}% of "
        f"its misses go to {aperture.place}, which is far slower than the device's own."
    )
    if cc >= 80:
        message += (
            " If it must stay there, a persisting L2 access policy can keep the hot part near."
        )
    speedup = _speedup(aperture, share, launch)
    gain = launch.gains.less_waiting(min(share, 100) / 100) if speedup is None else speedup
    return Finding(
        title=aperture.title,
        message=message,
        fix=aperture.fix,
        expected_gain_percent=gain,
        focus_metrics=[aperture.misses(cc)],
        evidence=launch.pick([aperture.misses(cc), MISSES, L2_LOAD]),
        **of_kernel(speedup or 0),
    )


def _metrics(cc: int) -> list[str]:
    if cc in INTEGRATED_CHIPS:
        return []
    return [
        L2_LOAD,
        MISSES,
        *(aperture.misses(cc) for aperture in APERTURES),
        DRAM_RATE,
        *PCIE,
        *NVLINK,
    ]


@rule(
    name="MemoryApertureUsage",
    order=60,
    needs="compute_capability",
    optional=_metrics,
    triage=[L2_LOAD],
    follow_ups=[FollowUp(_MISS_COUNTS, [Condition([L2_LOAD], low=BUSY_L2_PERCENT)])],
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    cc = launch.cc
    if cc in INTEGRATED_CHIPS:
        return
    measured = [aperture for aperture in APERTURES if aperture.misses(cc) in launch]
    missing = launch.missing([L2_LOAD, MISSES])
    if not measured:
        missing += [aperture.misses(cc) for aperture in APERTURES]
    missing_rates = launch.missing([DRAM_RATE, *PCIE])
    if missing or missing_rates:
        yield lacks(missing + missing_rates, partial=not missing)
    if missing or launch[L2_LOAD] <= BUSY_L2_PERCENT or not launch[MISSES]:
        return
    for aperture in measured:
        share = 100 * launch[aperture.misses(cc)] / launch[MISSES]
        if share > REMOTE_SHARE_PERCENT:
            yield _finding(aperture, share, launch)
