"""Data sent to the L2 compressor (compute capability 8.0 and up) that it can do little with.

| title | when |
|---|---|
| Low Compression Rate | under 20% of the sectors compress |
| Access Pattern | under 8 bytes are written per sector sent to it |

Nsight Compute's speedup uses the success rate as a percentage where it means a fraction, so it is
negative from 1% on; there ours is None. On Hopper the counter also counts the writes of kernels
that use no compressible memory, and the rule fires for them. The verdict is kept, with an expected
gain of 0: data that does not compress moves no faster in ordinary memory.
"""

from collections.abc import Iterator

from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, Speedup, of_kernel
from kernelprof.rules.launch.uncoalesced_global_access import COALESCE
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, lacks

FIRST_CHIP = 80
LOW_SUCCESS_PERCENT = 20
FEW_BYTES_PER_SECTOR = 8

WRITTEN = "l1tex__m_l1tex2xbar_write_bytes.sum"
SECTORS = "lts__t_sectors.sum"
DRAM_READS = "dram__bytes_read.sum.pct_of_peak_sustained_elapsed"

ORDINARY_MEMORY = Fix(
    "use compressible memory only for data that compresses",
    "This matters only for memory allocated as compressible, with cuMemCreate. Keep that for data "
    "with many zeros or repeats; Python's array libraries do not ask for it.",
)


def _compressor(cc: int) -> tuple[str, str]:
    """The metrics of the compressor's input sectors and of its success rate."""
    unit, stage = ("lrc", "ilc") if cc >= 90 else ("lts", "gcomp")
    return (
        f"{unit}__{stage}_input_sectors.sum",
        f"{unit}__average_{stage}_input_sector_success_rate.pct",
    )


def _metrics(cc: int) -> list[str]:
    return [WRITTEN, SECTORS, DRAM_READS, *_compressor(cc)] if cc >= FIRST_CHIP else []


@rule(
    name="MemoryL2Compression", order=180, needs="compute_capability", optional=_metrics, triage=()
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if launch.cc < FIRST_CHIP:
        return
    sent_name, success_name = _compressor(launch.cc)
    if missing := launch.missing((WRITTEN, SECTORS, sent_name)):
        yield lacks(missing)
        return
    sent, success = launch[sent_name], launch.get(success_name, 100)
    if not sent:
        return
    speedup: Speedup = {}
    focus = [success_name, DRAM_READS]
    if launch[SECTORS]:
        focus.insert(1, sent_name)
        speedup = of_kernel(
            (1 - success) * max(0, 1 - sent / launch[SECTORS]) * launch.get(DRAM_READS, 0)
        )
    if success < LOW_SUCCESS_PERCENT:
        message = f"Only {success:.0f}% of the {sent:,.0f} sectors sent to the compressor compress."
        yield Finding(
            title="Low Compression Rate",
            message=message,
            fix=ORDINARY_MEMORY,
            expected_gain_percent=0,
            focus_metrics=focus,
            **speedup,
        )
    if 0 < launch[WRITTEN] < FEW_BYTES_PER_SECTOR * sent:
        message = f"Only {launch[WRITTEN] / sent:.1f} bytes are written per sector compressed."
        yield Finding(
            title="Access Pattern",
            message=message,
            fix=COALESCE,
            focus_metrics=focus,
            minor=True,
            **speedup,
        )
