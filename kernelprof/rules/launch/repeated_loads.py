"""Long threads that load the same data again and again, as those of a matrix product do.

The sign is a cache that serves 1.5 times the load of the level behind it, to warps that each keep
L1 busy for 128 cycles, or that multiply and add what they load; or tensor cores that are fed
without shared memory. The fix depends on where the data comes from now: tiles in shared memory,
then in registers, then larger ones. The gain is that of one such step, which saves about 40% of the
loads and of the index arithmetic.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits, work
from kernelprof.hardware.limits import DRAM, L1, L2, LOAD_STORE
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch import uncoalesced_global_access as uncoalesced
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

SAVED_BY_A_STEP = 0.4
LEAST_CYCLES_PER_WARP = 128
#: With this many wavefronts an access, L1 is busy with scattered addresses or bank conflicts.
SCATTERED_WAVEFRONTS = 8

TILE_IN_SHARED_MEMORY = Fix(
    "stage tiles in shared memory",
    "Let each block load a tile of the inputs once, and work from that. Then let each thread "
    "compute several results, such as 4 by 4, from the values that it reads.",
    change="data_reuse",
    numba="copy tiles into cuda.shared.array((32, 32), float32), and call cuda.syncthreads() "
    "before and after using them.",
    triton="write the loop over tiles, with tl.dot, so that each tl.load serves many results.",
    cuda="copy tiles into __shared__ arrays, and call __syncthreads() before and after using them.",
    kinds=("load",),
)
TILE_IN_REGISTERS = Fix(
    "compute a larger tile of results per thread",
    "Keep a square tile of sums in registers, up to 8 by 8, and update all of it from one short "
    "row and column of the inputs. Doubling both sides halves the loads.",
    change="data_reuse",
    numba="keep the sums in cuda.local.array((4, 4), float32), in loops of constant length.",
    triton="raise BLOCK_M and BLOCK_N, or lower num_warps.",
    cuda="keep float sums[8][8], under #pragma unroll, and read the tiles as float4.",
    kinds=("shared",),
)
LARGER_BLOCK_TILES = Fix(
    "give each block and each warp a larger tile",
    "Each operand that is read then serves more results. Order the blocks so that those that "
    "run together share rows or columns.",
    change="data_reuse",
    triton="raise BLOCK_M and BLOCK_N, and group the program ids.",
    kinds=("load",),
)


def _message(launch: Launch, unit: limits.Unit) -> str:
    loads, does = launch.limits.loads, launch.work
    if does.uses_tensor_cores and not does.is_tiled:
        return (
            "Each warp loads its own operands from global memory, so the tensor cores are fed at "
            f"only {loads[limits.TENSOR]:.0f}% of their peak."
        )
    behind = DRAM if unit is L2 else L2
    text = (
        f"The same data is loaded many times: {unit.name} is at {loads[unit]:.0f}% of its peak, "
        f"and {behind.name} at {loads[behind]:.0f}%."
    )
    loaded = (does.each(work.SHARED_LOADS) or 0) + (does.each(work.GLOBAL_LOADS) or 0)
    if does.product_bits and loaded:
        fused = does.arithmetic(does.product_bits)[-1]
        text += f" A thread does {fused / loaded:.1f} multiply-adds per load."
    return text


@rule(
    name="RepeatedLoads",
    order=25,
    needs="throughputs",
    optional=work.METRICS,
    triage=work.FIRST_METRICS,
)
def check(launch: Launch) -> Iterator[Finding]:
    does, loads = launch.work, launch.limits.loads
    lacks_tiles = does.uses_tensor_cores and not does.is_tiled and L2 in loads
    if not (does.rereads_l1 or lacks_tiles or (does.uses_tensor_cores and does.rereads_l2)):
        return
    accesses, wavefronts = does.on(LOAD_STORE) or 0, does.on(L1) or 0
    if not does.is_product:
        is_long = max(2 * accesses, wavefronts) >= LEAST_CYCLES_PER_WARP
        is_scattered = wavefronts >= SCATTERED_WAVEFRONTS * accesses
        excess, total = uncoalesced.traffic(launch) or (0, 1)
        if not is_long or is_scattered or does.loads_per_step or excess > total / 2:
            return
    unit = max((it for it in (L1, LOAD_STORE, L2) if it in loads), key=loads.__getitem__)
    relief = dict.fromkeys((L1, L2, LOAD_STORE, limits.ALU, limits.OTHER_MEMORY), SAVED_BY_A_STEP)
    if lacks_tiles or does.product_bits:
        relief[DRAM] = SAVED_BY_A_STEP
    if issued := does.on(limits.ISSUE):
        arithmetic = sum(sum(does.arithmetic(bits)) for bits in (32, 64))
        relief[limits.ISSUE] = SAVED_BY_A_STEP * max(0, 1 - arithmetic / issued)
    if not does.is_tiled:
        fix = TILE_IN_SHARED_MEMORY
    else:
        fix = LARGER_BLOCK_TILES if unit is L2 or does.uses_tensor_cores else TILE_IN_REGISTERS
    yield Finding(
        title="Little Data Reuse",
        message=_message(launch, unit),
        fix=fix,
        expected_gain_percent=launch.gains.less_work(relief),
        evidence=launch.pick([it.parts[0] for it in (unit, L2, DRAM)]),
    )
