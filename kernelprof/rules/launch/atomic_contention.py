"""Atomics that queue for the same addresses.

| title | when |
|---|---|
| Global Atomic Contention | they hold the busiest slice of L2 for 5% of the launch |
| Shared Atomic Contention | they take two or more wavefronts each, and 5% of L1's peak |

An update holds its slice for about three cycles. Those that miss L2 are the first to touch their
address, and cannot be saved.
"""

from collections.abc import Iterator

from kernelprof.hardware import limits, stalls
from kernelprof.hardware.limits import WORTHWHILE_PERCENT, Condition
from kernelprof.hardware.metric_names import OF_ELAPSED
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp, lacks

NAME, GLOBAL = "AtomicContention", "Global Atomic Contention"

CYCLES_PER_UPDATE = 3
#: With no unit busier than this, atomics of unknown spread are taken to go to one slice.
IDLE_PERCENT = 20

MEAN_SLICE = f"lts__d_atomic_input_cycles_active{OF_ELAPSED}"
BUSIEST_SLICE = MEAN_SLICE.replace(".avg.", ".max.")
UPDATES = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("red", "atom")]
MISSES = [
    f"lts__t_sectors_srcunit_tex_op_{op}_lookup_miss.sum"
    for op in ("red", "atom", "atom_dot_alu", "atom_dot_cas")
]
SHARED_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum"
SHARED_LOAD = f"{SHARED_WAVEFRONTS}.pct_of_peak_sustained_elapsed"
SHARED_ATOMICS = "smsp__inst_executed_op_shared_atom.sum"

COMBINE_IN_THE_BLOCK = Fix(
    "combine values in the block before the atomics",
    "Sum, or count into a private histogram, in shared memory. Then do one global atomic per block "
    "and address.",
    change="atomics",
    numba="add into a cuda.shared.array, call cuda.syncthreads(), and let one thread per bin call "
    "cuda.atomic.add on the result.",
    cupy="use cupy.sum, cupy.bincount or a ReductionKernel; in a RawKernel, add into a __shared__ "
    "array first.",
    triton="call tl.atomic_add once, on tl.sum(values) or tl.histogram(values, bins).",
    cuda="use cub::BlockReduce or a __shared__ histogram, then atomicAdd once per bin.",
    kinds=("atomic",),
)
COMBINE_IN_THE_WARP = Fix(
    "combine values in the warp before the atomics",
    "Sum in a register and across the warp first, or keep several copies of the counters.",
    change="atomics",
    numba="sum with cuda.shfl_down_sync, and call cuda.atomic.add from lane 0.",
    cuda="sum with __shfl_down_sync, and call atomicAdd from lane 0.",
    kinds=("atomic",),
)

_ON_THE_WAY = (limits.L1, limits.L2, limits.OTHER_MEMORY, limits.OTHER_COMPUTE)


def _global(launch: Launch) -> Iterator[Finding]:
    updates = sum(launch.pick(UPDATES).values())
    load = launch.get(BUSIEST_SLICE, launch[MEAN_SLICE]) / 100
    if BUSIEST_SLICE not in launch and launch.limits.peak < IDLE_PERCENT and launch.work.cycles:
        load = max(load, updates / launch.work.cycles)
    held = min(1, CYCLES_PER_UPDATE * load)
    if 100 * held < WORTHWHILE_PERCENT:
        return
    red, atom, *kinds = (launch.get(name, 0) for name in MISSES)
    repeated = max(0, 1 - (red + max(atom, sum(kinds))) / updates) if updates else 1
    waits = stalls.waits(launch)
    # An atomic whose result is not used holds a warp up only once the queues are full.
    exposed = 1 - waits.executing if waits else 1
    count = f"{updates:,.0f} atomic updates" if updates else "Atomics"
    yield Finding(
        title=GLOBAL,
        message=f"{count} of global memory hold the busiest slice of L2 for about {held:.0%} of "
        "the launch, as those to one address take turns.",
        fix=COMBINE_IN_THE_BLOCK,
        expected_gain_percent=launch.gains.less_time(
            held * repeated * exposed, dict.fromkeys(_ON_THE_WAY, held * repeated)
        ),
        evidence=launch.pick([MEAN_SLICE, BUSIEST_SLICE, *filter(launch.get, UPDATES)]),
    )


def _shared(launch: Launch) -> Iterator[Finding]:
    load, count = launch.get(SHARED_LOAD, 0), launch.get(SHARED_ATOMICS)
    if load < WORTHWHILE_PERCENT or not count:
        return
    if (each := launch.get(SHARED_WAVEFRONTS, 0) / count) >= 2:
        share = load / max(load, launch.limits.loads.get(limits.L1, 0))
        yield Finding(
            title="Shared Atomic Contention",
            message=f"An atomic on shared memory takes {each:.1f} wavefronts, as a warp's threads "
            "meet at an address or in a bank.",
            fix=COMBINE_IN_THE_WARP,
            expected_gain_percent=launch.gains.less_work({limits.L1: share * (1 - 1 / each)}),
            evidence=launch.pick([SHARED_WAVEFRONTS, SHARED_ATOMICS]),
        )


@rule(
    name=NAME,
    order=15,
    optional=[
        *(MEAN_SLICE, BUSIEST_SLICE, *UPDATES, *MISSES),
        *(SHARED_WAVEFRONTS, SHARED_LOAD, SHARED_ATOMICS),
    ],
    triage=[MEAN_SLICE, BUSIEST_SLICE],
    follow_ups=[
        FollowUp([*UPDATES, *MISSES[:2]], [Condition([MEAN_SLICE, BUSIEST_SLICE], low=1)]),
        FollowUp([SHARED_WAVEFRONTS, SHARED_LOAD, SHARED_ATOMICS], limits.SHARED_MATTERS),
    ],
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if MEAN_SLICE in launch:
        yield from _global(launch)
    else:
        yield lacks([MEAN_SLICE], partial=SHARED_ATOMICS in launch)
    yield from _shared(launch)
