"""Local memory, which holds spilled registers and indexed arrays, in a tenth of the traffic.

The gain is that of taking those accesses off L1, and off L2 as far as they can have reached it.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits
from kernelprof.hardware.limits import L1, L2, LOAD_STORE, SHARED_LOAD
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.memory_cache_access_pattern import KEEP_IN_REGISTERS, LOCAL_SECTORS
from kernelprof.rules.launch.uncoalesced_global_access import L2_SECTORS, SECTORS
from kernelprof.rules.registry import rule

NOTABLE_SHARE = 0.1


@rule(
    name="LocalMemoryTraffic",
    order=35,
    metrics=LOCAL_SECTORS,
    optional=[*SECTORS.values(), L2_SECTORS, *limits.METRICS],
    triage=LOCAL_SECTORS,
)
def check(launch: Launch) -> Iterator[Finding]:
    if not (local := sum(launch.pick(LOCAL_SECTORS).values())):
        return
    total = sum(launch.pick(SECTORS.values()).values())
    # Bulk copies reach L2 without passing L1's counters.
    share = local / max(total, launch.get(L2_SECTORS, 0))
    if share < NOTABLE_SHARE:
        return
    load = launch.limits.loads.get(L1)
    not_shared = max(0, 1 - launch.get(SHARED_LOAD, 0) / load) if load else 1
    relief = dict.fromkeys((L1, LOAD_STORE), share * not_shared)
    # L1 passes every store on, and may hold the loads.
    stored, asked = launch.get(SECTORS["local_op_st"], 0), launch.get(L2_SECTORS, total)
    relief[L2] = min(1, stored / asked) if asked else 0
    yield Finding(
        title="Local Memory Traffic",
        message=f"{share:.0%} of the sectors that the kernel moves are of local memory: spilled "
        "registers, or an array indexed by a run-time value.",
        fix=KEEP_IN_REGISTERS,
        expected_gain_percent=launch.gains.less_work(relief),
        evidence=launch.pick(LOCAL_SECTORS),
    )
