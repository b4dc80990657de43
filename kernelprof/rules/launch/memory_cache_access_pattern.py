"""Global or local loads or stores that use only part of each 32-byte sector.

The title names the level where the waste weighs most, as in *L2 Global Load Access Pattern*.

Nsight Compute's speedup takes no account of how rare the accesses are: one store per block can
earn 70%. The expected gain counts the sectors wasted, against all that the kernel asks for.
"""

from collections.abc import Iterator

from kernelprof.hardware.derived import ACCESSES, BYTES_PER_SECTOR
from kernelprof.hardware.limits import Condition
from kernelprof.hardware.metric_names import OF_ELAPSED
from kernelprof.model.finding import Finding
from kernelprof.rules.launch import Launch, of_kernel, of_unit
from kernelprof.rules.launch import uncoalesced_global_access as uncoalesced
from kernelprof.rules.launch.uncoalesced_global_access import COALESCE, REQUESTS, SECTORS, USED
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp

L1_LOAD, L2_LOAD, DRAM_LOAD = (
    f"{unit}throughput{OF_ELAPSED}" for unit in ("l1tex__", "lts__", "gpu__dram_")
)
L1_HITS = {access: f"l1tex__t_sector_pipe_lsu_mem_{access}_hit_rate.pct" for access in ACCESSES}
L2_READ_HITS, L2_WRITE_HITS = (f"lts__t_sector_op_{op}_hit_rate.pct" for op in ("read", "write"))
MOST_USED = {access: f"{base}.max_rate" for access, base in BYTES_PER_SECTOR.items()}

NEEDED = (L1_LOAD, *L1_HITS.values(), *USED.values())
OPTIONAL = (
    *MOST_USED.values(),
    *SECTORS.values(),
    *REQUESTS.values(),
    L2_LOAD,
    DRAM_LOAD,
    L2_READ_HITS,
    L2_WRITE_HITS,
)
#: Only these call for a follow-up, as UncoalescedGlobalAccess covers global memory in fewer passes.
LOCAL_SECTORS = [SECTORS[access] for access in ACCESSES if access.startswith("local")]

KEEP_IN_REGISTERS = Fix(
    "keep local arrays in registers",
    "An array indexed by a run-time value, and registers that spill, live in slow local memory. "
    "Index it with constants, or move it to shared memory.",
    change="spills",
    numba="replace cuda.local.array with scalars or cuda.shared.array, and raise max_registers.",
    triton="use smaller tiles or a higher num_warps, until the kernel's n_spills is 0.",
    cuda="put #pragma unroll on the loops that index it, and check -Xptxas -v for spills.",
    kinds=("local",),
)


def _levels(launch: Launch, access: str) -> list[tuple[str, list[str], str]]:
    """Each level's name, the hit rates of those above it, and its load."""
    levels: list[tuple[str, list[str], str]] = [("L1TEX", [], L1_LOAD)]
    if L2_READ_HITS in launch:
        levels.append(("L2", [L1_HITS[access]], L2_LOAD))
        if L2_WRITE_HITS in launch:
            l2_hits = L2_READ_HITS if access.endswith("ld") else L2_WRITE_HITS
            levels.append(("DRAM", [L1_HITS[access], l2_hits], DRAM_LOAD))
    return levels


def _gain(launch: Launch, access: str) -> float | None:
    excess = uncoalesced.excess_sectors(launch, access)
    total = sum(launch.get(name, 0) for name in SECTORS.values())
    if excess is None or not total:
        return None
    gain = uncoalesced.gain_from_sparing(launch, excess, total)
    if access in uncoalesced.GLOBAL and (all_global := uncoalesced.traffic(launch)):
        return gain and min(gain, uncoalesced.gain_from_sparing(launch, *all_global) or 0)
    return gain


def _finding(launch: Launch, access: str, used: float, most: float) -> Finding:

    def score(level: tuple[str, list[str], str]) -> float:
        _, hit_rates, load = level
        result = 100 * (1 - used / most) * (launch.get(load, 0) / 100 or 1)
        for name in hit_rates:
            result *= 1 - launch[name] / 100 or 1
        return result

    best = level, hit_rates, load = max(_levels(launch, access), key=score)
    space, operation = access.partition("_")[0], "load" if access.endswith("ld") else "store"
    return Finding(
        title=f"{level} {space.title()} {operation.title()} Access Pattern",
        message=f"{space.title()} {operation}s use {used:.1f} of the {most:.0f} bytes in each "
        "sector that they touch.",
        fix=COALESCE if space == "global" else KEEP_IN_REGISTERS,
        expected_gain_percent=_gain(launch, access),
        focus_metrics=[USED[access], *hit_rates, load],
        evidence=launch.pick([USED[access], SECTORS[access], REQUESTS[access]]),
        **(of_kernel if launch.get(load) else of_unit)(score(best)),
    )


@rule(
    name="MemoryCacheAccessPattern",
    order=30,
    metrics=NEEDED,
    optional=OPTIONAL,
    triage=LOCAL_SECTORS,
    follow_ups=[FollowUp([*NEEDED, *OPTIONAL], [Condition(LOCAL_SECTORS, low=1)])],
)
def check(launch: Launch) -> Iterator[Finding]:
    for access in ACCESSES:
        used, most = launch[USED[access]], launch[MOST_USED[access]]
        if 0 < used < most:
            yield _finding(launch, access, used, most)
