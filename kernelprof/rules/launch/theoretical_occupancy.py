"""A launch whose blocks can fill under 80% of a multiprocessor's warp slots. It needs no counters.

With few warps, a scheduler has none to turn to while one waits. The message names what runs out
first: registers, shared memory, block slots or warp slots.

Nsight Compute promises a speedup even when every block is already running. The expected gain is
then 0, as it is when schedulers already issue on 60% of their cycles. `inspect`, which has no
measurement to go by, reports only 50% or less.
"""

from collections.abc import Iterator

from kernelprof.hardware.launch_metrics import MOST_WARPS, REGISTERS, THEORETICAL_WARPS
from kernelprof.hardware.limits import WAVES
from kernelprof.hardware.metric_names import BLOCK_LIMITS
from kernelprof.hardware.occupancy import Occupancy
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.issue_slot_utilization import capped, gain_from_more_warps
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

NAME = "TheoreticalOccupancy"

TITLE = "Low Theoretical Occupancy"
LOW_PERCENT = 80
#: With no measurement to say that warps are lacking, a higher occupancy is not worth a finding.
LOW_UNMEASURED = 0.5

NEEDED = (THEORETICAL_WARPS, MOST_WARPS, *BLOCK_LIMITS.values())

FEWER_REGISTERS = Fix(
    "use fewer registers per thread",
    "Keep fewer values alive at once, or cap the registers. Time it again: a cap that makes the "
    "compiler spill costs more than it gains.",
    numba="@cuda.jit(max_registers=64), and 32-bit types, as each 64-bit value takes two.",
    cupy="RawKernel(source, name, options=('--maxrregcount=64',)).",
    triton="use smaller tiles or a higher num_warps, or pass maxnreg=64 at the launch.",
    cuda="__launch_bounds__(threads, blocks_per_sm) on the kernel, or -maxrregcount=64.",
)
LESS_SHARED_MEMORY = Fix(
    "use less shared memory per block",
    "Shrink the tiles, or let more threads share each one.",
    numba="reduce the shape or dtype of cuda.shared.array, or the last item of kernel[grid, block, "
    "stream, shared].",
    cupy="reduce the __shared__ arrays, or the shared_mem argument of the launch.",
    triton="lower num_stages or the tile sizes.",
    cuda="reduce the __shared__ arrays, or the third argument of the launch.",
)
OTHER_BLOCK_SIZE = Fix(
    "use blocks of 128 or 256 threads",
    "Tiny blocks run out of block slots, and huge ones leave a remainder of warp slots unused.",
    numba="kernel[(n + 255) // 256, 256](...).",
    cupy="kernel(((n + 255) // 256,), (256,), args).",
    triton="pass num_warps=4 or 8 at the launch.",
    cuda="kernel<<<(n + 255) / 256, 256>>>(...).",
)

# The first that limits gives the fix.
_LIMITERS = {
    BLOCK_LIMITS["registers"]: ("registers", FEWER_REGISTERS),
    BLOCK_LIMITS["blocks"]: ("block slots", OTHER_BLOCK_SIZE),
    BLOCK_LIMITS["shared_mem"]: ("shared memory", LESS_SHARED_MEMORY),
    BLOCK_LIMITS["warps"]: ("warp slots", OTHER_BLOCK_SIZE),
}


@rule(name=NAME, order=80, metrics=NEEDED, optional=[REGISTERS, WAVES], triage=())
def check(launch: Launch) -> Iterator[Finding]:
    if 100 * launch[THEORETICAL_WARPS] >= LOW_PERCENT * launch[MOST_WARPS]:
        return
    occupancy = launch[THEORETICAL_WARPS] / launch[MOST_WARPS]
    blocks = min(launch[name] for name in _LIMITERS)
    limiters = [name for name in _LIMITERS if launch[name] == blocks]
    # Once the slots have run out, no saving of another resource can help.
    limiters = [name for name in limiters if _LIMITERS[name][1] is OTHER_BLOCK_SIZE] or limiters
    # More slots are of use only to blocks that now wait for a later wave.
    waves = launch.get(WAVES)
    gain = gain_from_more_warps(launch, 1 - max(occupancy, 1 / max(waves, 1))) if waves else None
    yield Finding(
        title=TITLE,
        message=f"At most {occupancy:.0%} of the warp slots can be filled: a multiprocessor has "
        f"the {' and '.join(_LIMITERS[name][0] for name in limiters)} for only {blocks:.0f} of "
        "these blocks.",
        fix=_LIMITERS[limiters[0]][1],
        expected_gain_percent=gain,
        focus_metrics=[THEORETICAL_WARPS],
        evidence=launch.pick([THEORETICAL_WARPS, MOST_WARPS, REGISTERS, *limiters]),
        **capped(launch, 100 * (1 - occupancy)),
    )


def before_launch(threads: int, occupancy: Occupancy) -> Iterator[Finding]:
    """What `inspect` can say of a kernel's occupancy with no measurement."""
    if occupancy.fraction > LOW_UNMEASURED:
        return
    state = (
        f"At most {occupancy.fraction:.0%} of the warp slots can be filled"
        if occupancy.active_blocks
        else f"A block of {threads} threads cannot be launched"
    )
    cause = f"{state}, for lack of {occupancy.limiter.replace('_', ' ')}."
    fixes = {"registers": FEWER_REGISTERS, "shared_memory": LESS_SHARED_MEMORY}
    yield Finding(
        NAME,
        TITLE,
        severity="optimization" if occupancy.active_blocks else "error",
        message=" ".join([cause, *occupancy.remedies()]),
        fix=fixes.get(occupancy.limiter, OTHER_BLOCK_SIZE),
    )
