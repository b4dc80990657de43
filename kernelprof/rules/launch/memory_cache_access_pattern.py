"""Global or local loads or stores that use only part of each 32-byte sector.

The title names the level where the waste weighs most, as in *L2 Global Load Access Pattern*.

Nsight Compute's speedup takes no account of how rare the accesses are: one store per block can
earn 70%. The expected gain counts the sectors wasted, against all that the kernel asks for.
"""

from kernelprof.hardware.derived import ACCESSES, BYTES_PER_SECTOR
from kernelprof.hardware.limits import Condition
from kernelprof.hardware.metric_names import OF_ELAPSED
from kernelprof.model.finding import Skipped
from kernelprof.rules.launch import uncoalesced_global_access as uncoalesced
from kernelprof.rules.launch.uncoalesced_global_access import COALESCE, REQUESTS, SECTORS, USED
from kernelprof.rules.rule import Fix, FollowUp, Launch, Results, Rule, Verdict, absent

NAME = "MemoryCacheAccessPattern"

L1_LOAD, L2_LOAD, DRAM_LOAD = (
    f"{unit}throughput{OF_ELAPSED}" for unit in ("l1tex__", "lts__", "gpu__dram_")
)
L1_HITS = {access: f"l1tex__t_sector_pipe_lsu_mem_{access}_hit_rate.pct" for access in ACCESSES}
L2_READ_HITS, L2_WRITE_HITS = (f"lts__t_sector_op_{op}_hit_rate.pct" for op in ("read", "write"))
MOST_USED = {access: f"{base}.max_rate" for access, base in BYTES_PER_SECTOR.items()}

NEEDED = (L1_LOAD, *L1_HITS.values(), *USED.values())
METRICS = (
    *NEEDED,
    *MOST_USED.values(),
    *SECTORS.values(),
    *REQUESTS.values(),
    L2_LOAD,
    DRAM_LOAD,
    L2_READ_HITS,
    L2_WRITE_HITS,
)

KEEP_IN_REGISTERS = Fix(
    "keep local arrays in registers",
    "An array indexed by a run-time value, and registers that spill, live in slow local memory. "
    "Index it with constants, or move it to shared memory.",
    numba="replace cuda.local.array with scalars or cuda.shared.array, and raise max_registers.",
    triton="use smaller tiles or a higher num_warps, until the kernel's n_spills is 0.",
    cuda="put #pragma unroll on the loops that index it, and check -Xptxas -v for spills.",
    kinds=("local",),
)


def _levels(launch: Launch, access: str) -> list[tuple[str, list[str], str]]:
    """Each level's name, the hit rates of those above it, and its load."""
    metrics = launch.metrics
    levels: list[tuple[str, list[str], str]] = [("L1TEX", [], L1_LOAD)]
    if L2_READ_HITS in metrics:
        levels.append(("L2", [L1_HITS[access]], L2_LOAD))
        if L2_WRITE_HITS in metrics:
            l2_hits = L2_READ_HITS if access.endswith("ld") else L2_WRITE_HITS
            levels.append(("DRAM", [L1_HITS[access], l2_hits], DRAM_LOAD))
    return levels


def _gain(launch: Launch, access: str) -> float | None:
    metrics = launch.metrics
    excess = uncoalesced.excess_sectors(metrics, access)
    total = sum(metrics.get(name, 0) for name in SECTORS.values())
    if excess is None or not total:
        return None
    gain = uncoalesced.gain_from_sparing(launch, excess, total)
    if access in uncoalesced.GLOBAL and (all_global := uncoalesced.traffic(metrics)):
        return gain and min(gain, uncoalesced.gain_from_sparing(launch, *all_global) or 0)
    return gain


def _verdict(launch: Launch, access: str, used: float, most: float) -> Verdict:
    metrics = launch.metrics

    def score(level: tuple[str, list[str], str]) -> float:
        _, hit_rates, load = level
        result = 100 * (1 - used / most) * (metrics.get(load, 0) / 100 or 1)
        for name in hit_rates:
            result *= 1 - metrics[name] / 100 or 1
        return result

    best = level, hit_rates, load = max(_levels(launch, access), key=score)
    space, operation = access.partition("_")[0], "load" if access.endswith("ld") else "store"
    return Verdict(
        f"{level} {space.title()} {operation.title()} Access Pattern",
        f"{space.title()} {operation}s use {used:.1f} of the {most:.0f} bytes in each sector that "
        "they touch.",
        COALESCE if space == "global" else KEEP_IN_REGISTERS,
        _gain(launch, access),
        ("global" if metrics.get(load) else "local", score(best)),
        [USED[access], *hit_rates, load],
        [USED[access], SECTORS[access], REQUESTS[access]],
    )


def _check(launch: Launch) -> Results:
    if missing := absent(NEEDED, launch.metrics):
        yield Skipped(NAME, missing)
        return
    for access in ACCESSES:
        used, most = launch.metrics[USED[access]], launch.metrics[MOST_USED[access]]
        if 0 < used < most:
            yield _verdict(launch, access, used, most)


# UncoalescedGlobalAccess covers global memory for fewer passes.
_LOCAL_SECTORS = [SECTORS[access] for access in ACCESSES if access.startswith("local")]

RULE = Rule(
    NAME,
    lambda cc: METRICS,
    _check,
    triage=lambda cc: _LOCAL_SECTORS,
    follow_ups=lambda cc: [FollowUp(METRICS, [Condition(_LOCAL_SECTORS, low=1)])],
)
