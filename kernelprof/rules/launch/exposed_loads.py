"""A tiled matrix product whose warps wait for the next tile for a tenth of their time.

Such a kernel has too few warps to hide that, so the loads must start ahead of their use. The gain
is that of hiding half the wait. Under bulk copies (TMA) there is no figure: a producer that waits
for a free stage looks just like a consumer that waits for data.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits, stalls, work
from kernelprof.hardware.gains import ONE_STEP
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.hardware.opcode_counts import opcode
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.cpi_stall import DEEPER_PIPELINE
from kernelprof.rules.registry import rule

NOTABLE_SHARE = 0.1

BULK_COPIES = (opcode("UTMALDG"), opcode("UBLKCP"), f"sm__pipe_tma_cycles_active{OF_ACTIVE}")


@rule(
    name="ExposedLoads",
    order=28,
    needs="throughputs",
    optional=[*work.METRICS, *stalls.METRICS, *BULK_COPIES, limits.SHARED_LOAD],
    triage=work.FIRST_METRICS,
)
def check(launch: Launch) -> Iterator[Finding]:
    share = stalls.share(launch, stalls.LOADS) or 0
    if share < NOTABLE_SHARE or not (launch.work.is_product and launch.work.is_tiled):
        return
    message = f"Warps spend {share:.0%} of their time waiting for the next tile."
    gain = None
    if any(map(launch.get, BULK_COPIES)):
        message += " Its copies are asynchronous already, so part of that is the producer's rest."
    else:
        # The warps at a barrier wait for those that load.
        at_barriers = stalls.share(launch, stalls.BARRIER) or 0
        gain = launch.gains.less_work({}, ONE_STEP * share / max(share, 1 - at_barriers))
    yield Finding(
        title="Loads Not Overlapped",
        message=message,
        fix=DEEPER_PIPELINE,
        expected_gain_percent=gain,
        evidence=launch.pick([stalls.LOADS, stalls.LATENCY]),
    )
