"""Whether compute, memory, latency or the size of the grid bounds a kernel.

It compares compute and memory throughput with their peaks. The first title that fits is given.

| title | when |
|---|---|
| High Throughput | either is at 80% or more |
| Small Grid | both are under 60%, and the grid is less than one wave of blocks |
| Latency Issue | both are under 60% |
| High Compute Throughput, High Memory Throughput | they are 10 points or more apart |
| Balanced Throughput | otherwise |

The fix is that of the busiest unit. Nsight Compute stays silent without its list of the
throughputs' parts, which no CSV has; this rule does not need it.
"""

import functools
from collections.abc import Iterator

from kernelprof.hardware import limits
from kernelprof.hardware.launch_metrics import GRID_SIZE, MULTIPROCESSORS
from kernelprof.hardware.limits import BOUND_PERCENT, COMPUTE, MEMORY, WAVES
from kernelprof.hardware.metric_names import DURATION
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, lacks

NAME = "SOLBottleneck"

SATURATED_PERCENT = 80
CLEAR_LEAD_POINTS = 10

MOVE_FEWER_BYTES = Fix(
    "move fewer bytes",
    "Only less traffic makes it faster: fuse it with the kernels next to it, use a narrower data "
    "type, and keep on chip what is read more than once.",
    change="fusion",
    numba="merge the kernels' bodies into one @cuda.jit function, and stage reused tiles in "
    "cuda.shared.array.",
    cupy="put chained array expressions under @cupy.fuse or into one ElementwiseKernel, and "
    "prefer float32 or float16 arrays.",
    triton="do the neighbouring operations between this kernel's tl.load and tl.store, and pass "
    "float16 or bfloat16 tensors.",
    cuda="merge the kernels, and stage reused tiles in __shared__ arrays.",
)
REUSE_ON_CHIP = Fix(
    "reuse data in shared memory or registers",
    "The cache is asked for the same data again and again. Load it once per block, and compute "
    "several results from each value.",
    change="data_reuse",
    numba="copy a tile into cuda.shared.array, call cuda.syncthreads(), and work from the tile.",
    triton="enlarge the tiles (BLOCK_M, BLOCK_N), so that each tl.load serves more results.",
    cuda="copy a tile into a __shared__ array, call __syncthreads(), and work from the tile.",
)
FEWER_ACCESSES = Fix(
    "issue fewer loads and stores",
    "Keep values in registers, let each thread compute several results from what it loads, and "
    "use wider accesses.",
    change="more_work_per_thread",
    numba="read an element into a local variable once, accumulate in a local and store after the "
    "loop, and finish reductions with cuda.shfl_down_sync.",
    triton="give each thread four or more elements (a larger BLOCK_SIZE, or a lower num_warps), "
    "so that accesses are vectorised.",
    cuda="load float4 through const __restrict__ pointers, accumulate in a local variable, and "
    "finish reductions with __shfl_down_sync.",
)
FEWER_INSTRUCTIONS = Fix(
    "execute fewer instructions",
    "Hoist what is invariant out of loops, keep indices 32-bit, avoid integer division and "
    "modulo, and accept approximate maths where you can.",
    numba="use @cuda.jit(fastmath=True), index with numba.int32, and unpack 2-D indices from "
    "cuda.grid(2) instead of // and %.",
    cupy="pass options=('--use_fast_math',) to the RawKernel or ElementwiseKernel, and give it "
    "contiguous arrays, whose indexing is cheaper.",
    triton="make sizes tl.constexpr, and compute offsets once, before the loop.",
    cuda="compile with --use_fast_math, index with int, and make divisors compile-time constants.",
)
USE_FLOAT32 = Fix(
    "compute in float32",
    "If float32 is precise enough, look for accidental float64: one 64-bit operand makes a whole "
    "expression 64-bit.",
    change="float64",
    numba="a bare 2.0 and a Python float argument are float64; write numba.float32(2.0), and pass "
    "np.float32 scalars and arrays.",
    cupy="arrays are float64 by default; create them with dtype=cupy.float32, and in kernel "
    "source write 2.0f and sqrtf.",
    triton="pass float32 tensors, or convert with x.to(tl.float32) after tl.load.",
    cuda="write 2.0f, not 2.0, and call sqrtf and expf.",
    kinds=("fp64",),
)
LESS_ARITHMETIC = Fix(
    "do less float32 arithmetic",
    "Do fewer operations per result, and compute only once what several results share.",
)
NARROWER_MATRICES = Fix(
    "use a narrower number format",
    "To take load off the tensor cores, do less matrix work, or use a narrower format (float16, "
    "float8, int8).",
)
MORE_BLOCKS = Fix(
    "give each launch more parallel work",
    "Split the work over more threads, or batch several small problems into one launch.",
    change="grid_size",
    numba="launch one thread per element, as kernel.forall(n) does, and put the batch on a second "
    "grid dimension.",
    cupy="stack the small arrays and operate on the stack; for a RawKernel, pass a larger grid.",
    triton="lower BLOCK_SIZE, so that triton.cdiv(n, BLOCK_SIZE) gives more programs, or add a "
    "batch axis to the grid.",
    cuda="launch one thread per element, and put the batch on blockIdx.y.",
)
MORE_IN_FLIGHT = Fix(
    "keep more loads in flight",
    "Let each thread start several independent loads before it uses the first, so that their "
    "waits overlap.",
    change="more_work_per_thread",
    numba="handle four elements per thread, cuda.gridsize(1) apart, and read all four into local "
    "variables before computing.",
    triton="raise BLOCK_SIZE per warp, and in a loop raise num_stages.",
    cuda="load float4, or unroll the loop with #pragma unroll 4 over const __restrict__ pointers.",
)

_REMEDIES = {
    limits.DRAM: MOVE_FEWER_BYTES,
    limits.OTHER_MEMORY: MOVE_FEWER_BYTES,
    limits.L2: REUSE_ON_CHIP,
    limits.L1: FEWER_ACCESSES,
    limits.LOAD_STORE: FEWER_ACCESSES,
    limits.FMA: LESS_ARITHMETIC,
    limits.FP64: USE_FLOAT32,
    limits.TENSOR: NARROWER_MATRICES,
}


def remedy(unit: limits.Unit) -> Fix:
    """The fix for a kernel that this unit bounds."""
    return _REMEDIES.get(unit, FEWER_INSTRUCTIONS)


def gain_from_more_blocks(launch: Launch) -> float | None:
    """Of a grid under one wave. A product's blocks cannot be split without shrinking its tiles."""
    blocks, multiprocessors = launch.get(GRID_SIZE, 0), launch.get(MULTIPROCESSORS)
    idle = max(0, 1 - blocks / multiprocessors) if blocks and multiprocessors else 1 - launch[WAVES]
    if launch.work.is_product:
        return launch.gains.less_time(idle)
    gains = launch.gains.less_time(idle), launch.gains.more_warps(1 / (launch[WAVES] or 1e-9))
    return max((gain for gain in gains if gain is not None), default=None)


def compute_load(launch: Launch) -> float | None:
    """The compute throughput, by which Nsight Compute weighs other rules' speedups."""
    return launch[COMPUTE] if launch.limits.complete else None


@rule(
    name=NAME,
    order=10,
    metrics=[COMPUTE, MEMORY],
    optional=[*limits.METRICS, WAVES],
    triage=[DURATION, *limits.PARTS, limits.SHARED_LOAD],
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    compute, memory, busiest = launch[COMPUTE], launch[MEMORY], launch.limits.busiest
    assert busiest  # each throughput counts as a unit
    message = (
        f"Compute runs at {compute:.1f}% of its peak and memory at {memory:.1f}%; "
        f"{busiest.name} has the most to do."
    )
    finding = functools.partial(
        Finding, message=message, fix=remedy(busiest), evidence=launch.pick([COMPUTE, MEMORY])
    )
    if max(compute, memory) >= SATURATED_PERCENT:
        message += f" The kernel is at the {busiest.side} limit."
        yield finding(title="High Throughput", severity="ok", message=message)
    elif max(compute, memory) < BOUND_PERCENT and launch.get(WAVES, 1) < 1:
        yield finding(
            title="Small Grid",
            message=f"{message} The grid fills only {launch[WAVES]:.1%} of the GPU's block slots.",
            fix=MORE_BLOCKS,
            expected_gain_percent=gain_from_more_blocks(launch),
            focus_metrics=[WAVES],
            evidence=launch.pick([WAVES, COMPUTE, MEMORY]),
        )
    elif max(compute, memory) < BOUND_PERCENT:
        message += " No unit is near its limit, so the time goes on waiting."
        if WAVES not in launch:
            message += " A small grid would look the same, and its size is not known."
            yield lacks([WAVES], partial=True)
        yield finding(
            title="Latency Issue",
            message=message,
            fix=MORE_IN_FLIGHT,
            focus_metrics=[COMPUTE, MEMORY],
            minor=True,
        )
    elif compute - memory >= CLEAR_LEAD_POINTS:
        yield finding(title="High Compute Throughput", focus_metrics=[COMPUTE])
    elif memory - compute >= CLEAR_LEAD_POINTS:
        yield finding(title="High Memory Throughput", focus_metrics=[MEMORY])
    else:
        yield finding(title="Balanced Throughput", severity="ok")
