"""Instances of a unit that are busy for very different times.

For multiprocessors (SMs), their partitions (SMSPs), and the slices of L1, L2 and DRAM, it compares
the average with the busiest, weighs the gap by how active the unit is, and fires from 5%.

An SMSP and an L1 slice are parts of an SM, so their expected gain counts only the imbalance beyond
the SMs' own. That of L2 and DRAM slices is weighed by the unit's load.
"""

from collections.abc import Iterator

from kernelprof.hardware.limits import DRAM, L2
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, of_kernel
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, lacks

NOTABLE_PERCENT = 5

EVEN_BLOCKS = Fix(
    "spread the work evenly over the blocks",
    "Use more, smaller blocks, start the longest first, and split rows that are far longer than "
    "the rest.",
    change="grid_size",
    numba="interleave the items with `for i in range(cuda.grid(1), n, cuda.gridsize(1))`.",
    triton="use smaller tiles, and map the low tl.program_id values to the heaviest ones.",
    cuda="interleave the items with a stride of blockDim.x * gridDim.x, or hand them out with an "
    "atomicAdd counter.",
)
SPREAD_ADDRESSES = Fix(
    "spread the accesses over more addresses",
    "Many threads use the same few addresses, as atomics on one counter do. Combine their values "
    "within the block first.",
    numba="sum in cuda.shared.array, then call cuda.atomic.add once per block.",
    triton="call tl.atomic_add once, on tl.sum(values).",
    cuda="sum in a __shared__ array, then call atomicAdd once per block.",
)

_NAMES = {
    "sm": "SMs",
    "smsp": "SMSPs",
    "l1tex": "L1 Slices",
    "lts": "L2 Slices",
    "dram": "DRAM Slices",
}
_SLICED = {"lts": L2, "dram": DRAM}
_CYCLES = {
    unit: (
        *(f"{unit}__cycles_active.{r}" for r in ("avg", "max", "sum")),
        f"{unit}__cycles_elapsed.sum",
    )
    for unit in _NAMES
}
METRICS = tuple(name for names in _CYCLES.values() for name in names)


@rule(name="WorkloadImbalance", order=120, optional=METRICS)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if missing := launch.missing(METRICS):
        measured = any(not launch.missing(names) for names in _CYCLES.values())
        yield lacks(missing, partial=measured)
    of_sms = 0.0
    for unit, names in _CYCLES.items():
        average, most, active, elapsed = map(launch.get, names)
        if not (average and most and active and elapsed):
            continue
        gap = 1 - average / most
        lost = gap * active / elapsed
        if unit in _SLICED:
            idle = gap * launch.limits.loads.get(_SLICED[unit], 0) / 100
        else:
            idle = max(0, lost - of_sms)
        if unit == "sm":
            of_sms = lost
        if 100 * lost >= NOTABLE_PERCENT:
            yield Finding(
                title=f"{_NAMES[unit]} Workload Imbalance",
                message=f"The average of the {_NAMES[unit]} is active for {gap:.0%} fewer cycles "
                "than the busiest.",
                fix=SPREAD_ADDRESSES if unit in _SLICED else EVEN_BLOCKS,
                expected_gain_percent=launch.gains.less_time(idle),
                focus_metrics=list(names[:1]),
                evidence=launch.pick(names[:2]),
                **of_kernel(100 * lost),
            )
