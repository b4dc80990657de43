"""A launch whose blocks can fill under 80% of a multiprocessor's warp slots. It needs no counters.

With few warps, a scheduler has none to turn to while one waits. The message names all that runs
out: registers, shared memory, block slots or warp slots. The fix is the cheapest that lets more
warps fit: another block size, a cap on registers, or else less of each resource that is in the way.
Where the source is at hand, a cap is compiled first, and dropped if it spills or fails. Otherwise
it must keep three quarters of the registers. A matrix product is never told to shed its tiles.

Nsight Compute promises a speedup even when every block is already running. The expected gain is
then 0, as it is when schedulers already issue on 60% of their cycles. With no measurement to go by,
over 50% is minor, and `inspect` does not report it.
"""

import functools
from collections.abc import Iterator

from kernelprof.hardware.launch_metrics import (
    BLOCK_SIZE,
    MOST_WARPS,
    REGISTERS,
    SHARED_BYTES,
    THEORETICAL_WARPS,
)
from kernelprof.hardware.limits import WAVES
from kernelprof.hardware.metric_names import BLOCK_LIMITS
from kernelprof.hardware.occupancy import (
    ARCHITECTURES,
    MOST_BLOCK_THREADS,
    MOST_REGISTERS,
    Demand,
    Occupancy,
    calculate,
    reserved_shared_bytes,
)
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.issue_slot_utilization import capped, gain_from_more_warps
from kernelprof.rules.launch.more_warps import (
    HOLD_LESS,
    USUAL_BLOCK,
    Remedy,
    remedy,
    resized,
    wanted_cap,
)
from kernelprof.rules.registry import rule

NAME = "TheoreticalOccupancy"

TITLE = "Low Theoretical Occupancy"
LOW_PERCENT = 80
#: With no measurement to say that warps are lacking, a higher occupancy is not worth a finding.
LOW_UNMEASURED = 0.5

NEEDED = (THEORETICAL_WARPS, MOST_WARPS, *BLOCK_LIMITS.values())

_LIMITERS = {
    BLOCK_LIMITS["registers"]: "registers",
    BLOCK_LIMITS["blocks"]: "block slots",
    BLOCK_LIMITS["shared_mem"]: "shared memory",
    BLOCK_LIMITS["warps"]: "warp slots",
}
_SLOTS = (BLOCK_LIMITS["blocks"], BLOCK_LIMITS["warps"])
_MOST_SHARED_BYTES = 1 << 20
_calculate = functools.lru_cache(maxsize=1024)(calculate)


def _remedy(launch: Launch, occupancy: float, limiters: list[str], blocks: float) -> Remedy | None:
    capability, code = launch.compute_capability, launch.setting.code
    threads, registers, shared = (
        int(launch.get(it, -1)) for it in (BLOCK_SIZE, REGISTERS, SHARED_BYTES)
    )
    is_known = 0 < threads <= MOST_BLOCK_THREADS and 0 < registers <= MOST_REGISTERS
    if capability in ARCHITECTURES and is_known and 0 <= shared < _MOST_SHARED_BYTES:
        demand = Demand(threads, registers, max(0, shared - reserved_shared_bytes(capability)))
        found = _calculate(capability, demand, (code and code.most_threads) or MOST_BLOCK_THREADS)
        if found.active_blocks == blocks:
            is_product = launch.work.is_product or bool(code and code.mix.get("tensor"))
            return remedy(demand, found, is_product, code.register_cap if code else False)
    # The file lacks the kernel's resources, or something else holds it back.
    if limiters[0] in _SLOTS:
        return Remedy(resized(USUAL_BLOCK), 1)
    what = " and ".join(_LIMITERS[name].replace("registers", "register space") for name in limiters)
    fix = HOLD_LESS.filled(what=what, needs=f"less {what}")
    return None if launch.work.is_product else Remedy(fix, occupancy * (1 + 1 / max(blocks, 1)))


@rule(
    name=NAME,
    order=80,
    metrics=NEEDED,
    optional=[BLOCK_SIZE, REGISTERS, SHARED_BYTES, WAVES],
    triage=(),
)
def check(launch: Launch) -> Iterator[Finding]:
    if 100 * launch[THEORETICAL_WARPS] >= LOW_PERCENT * launch[MOST_WARPS]:
        return
    occupancy = launch[THEORETICAL_WARPS] / launch[MOST_WARPS]
    blocks = min(launch[name] for name in _LIMITERS)
    limiters = [name for name in _LIMITERS if launch[name] == blocks]
    # Once the slots have run out, no saving of another resource can help.
    limiters = [name for name in limiters if name in _SLOTS] or limiters
    found, waves, gain = _remedy(launch, occupancy, limiters, blocks), launch.get(WAVES), None
    if found and waves and occupancy:
        # More slots are of use only to blocks that now wait for a later wave.
        gain = gain_from_more_warps(launch, min(found.fraction / occupancy, waves))
    yield Finding(
        title=TITLE,
        message=f"At most {occupancy:.0%} of the warp slots can be filled: a multiprocessor has "
        f"the {' and '.join(_LIMITERS[name] for name in limiters)} for only {blocks:.0f} of "
        "these blocks.",
        fix=found and found.fix,
        expected_gain_percent=gain,
        minor=not found or (gain is None and occupancy > LOW_UNMEASURED),
        focus_metrics=[THEORETICAL_WARPS],
        evidence=launch.pick([THEORETICAL_WARPS, MOST_WARPS, REGISTERS, *limiters]),
        **capped(launch, 100 * (1 - occupancy)),
    )


def before_launch(code: CompiledKernel, demand: Demand, occupancy: Occupancy) -> Iterator[Finding]:
    """What `inspect` can say of a kernel's occupancy with no measurement."""
    can_launch = bool(occupancy.active_blocks)
    # Kernels for the tensor cores are meant to have few warps.
    if occupancy.fraction > LOW_UNMEASURED or (code.mix.get("tensor") and can_launch):
        return
    state = (
        f"At most {occupancy.fraction:.0%} of the warp slots can be filled"
        if can_launch
        else f"A block of {demand.threads} threads cannot be launched"
    )
    cause = f"{state}, for lack of {occupancy.limiter.replace('_', ' ')}."
    found, cap = remedy(demand, occupancy, False, code.register_cap), wanted_cap(demand, occupancy)
    if cap and not code.register_cap:
        cause += f" One more block would need {cap} registers, which no cap gave without spilling."
    else:
        cause = " ".join([cause, *occupancy.remedies()])
    yield Finding(
        NAME,
        TITLE,
        severity="optimization" if can_launch else "error",
        message=cause,
        fix=found and found.fix,
    )
