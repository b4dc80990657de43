"""MemoryApertureUsage: a busy L2 cache whose misses go to another GPU or to host memory.

Those are reached over PCIe or NVLink, many times slower than the device's own memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.rule import OF_ELAPSED, Metrics, Rule, absent

NAME = "MemoryApertureUsage"

BUSY_L2_PERCENT = 50
REMOTE_SHARE_PERCENT = 40

# System memory is these GPUs' own. 11.0 is what CUDA 13 calls 10.1; 12.1 is the GB10.
INTEGRATED_CHIPS = (72, 87, 101, 110, 121)

L2_LOAD = f"lts__t_sectors_srcunit_tex{OF_ELAPSED}"
MISSES = "lts__t_sectors_srcunit_tex_lookup_miss.sum"
DRAM = "dram__bytes.sum.per_second"
PCIE = ["pcie__read_bytes.sum.per_second", "pcie__write_bytes.sum.per_second"]
NVLINK = ["nvlrx__bytes.sum.per_second", "nvltx__bytes.sum.per_second"]


@dataclass(frozen=True)
class Aperture:
    key: str
    title: str
    place: str
    links: tuple[list[str], ...]
    remedy: str

    def misses(self, cc: int) -> str:
        unit = "syslts" if cc >= 100 else "lts"
        return f"{unit}__t_sectors_srcunit_tex_aperture_{self.key}_lookup_miss.sum"


APERTURES = (
    Aperture(
        "peer",
        "Peer Memory Usage",
        "another GPU's memory",
        (PCIE, NVLINK),
        "Copy the data to the GPU that runs the kernel, or run the kernel where the data is.",
    ),
    Aperture(
        "sysmem",
        "System Memory Usage",
        "host memory",
        (PCIE,),
        "Give the kernel device arrays (cuda.to_device, cupy.asarray) instead of mapped or "
        "managed ones.",
    ),
)


def _speedup(aperture: Aperture, share: float, metrics: Metrics) -> float | None:
    """The share of misses, times how much slower their link ran than DRAM."""
    link = max(
        (
            sum(metrics[name] for name in rates)
            for rates in aperture.links
            if not absent(rates, metrics)
        ),
        default=0,
    )
    dram = metrics.get(DRAM, 0)
    return min(share, 100) * (1 - link / dram) if 0 < link < dram else None


def _finding(aperture: Aperture, share: float, metrics: Metrics, cc: int) -> Finding:
    message = (
        f"The L2 cache runs at {metrics[L2_LOAD]:.1f}% of its peak, and {min(share, 100):.1f}% of "
        f"its misses go to {aperture.place}, which is far slower than the device's own. "
        f"{aperture.remedy}"
    )
    if cc >= 80:
        message += (
            " If it must stay there, a persisting L2 access policy can keep the hot part near."
        )
    speedup = _speedup(aperture, share, metrics)
    return Finding(
        NAME,
        aperture.title,
        "optimization",
        message,
        speedup_type=None if speedup is None else "global",
        speedup_percent=speedup,
        expected_gain_percent=speedup,
        focus_metrics=[aperture.misses(cc)],
    )


def _check(metrics: Metrics, cc: int) -> Iterator[Finding | Skipped]:
    if cc in INTEGRATED_CHIPS:
        return
    measured = [aperture for aperture in APERTURES if aperture.misses(cc) in metrics]
    missing = absent([L2_LOAD, MISSES], metrics)
    if not measured:
        missing += [aperture.misses(cc) for aperture in APERTURES]
    missing_rates = absent([DRAM, *PCIE], metrics)
    if missing or missing_rates:
        yield Skipped(NAME, missing + missing_rates, partial=not missing)
    if missing or metrics[L2_LOAD] <= BUSY_L2_PERCENT or not metrics[MISSES]:
        return
    for aperture in measured:
        share = 100 * metrics[aperture.misses(cc)] / metrics[MISSES]
        if share > REMOTE_SHARE_PERCENT:
            yield _finding(aperture, share, metrics, cc)


def _metrics(cc: int) -> list[str]:
    if cc in INTEGRATED_CHIPS:
        return []
    return [L2_LOAD, MISSES, *(aperture.misses(cc) for aperture in APERTURES), DRAM, *PCIE, *NVLINK]


RULE = Rule(NAME, _metrics, _check)
