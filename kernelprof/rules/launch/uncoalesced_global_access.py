"""Warps whose global accesses touch more 32-byte sectors than their data needs.

A report's per-instruction counts are used if it has them. Otherwise, and in live profiles, the
excess comes from kernel-level counters, for loads and for stores: the sectors beyond those that the
bytes used would fill, at one per request at least. It must then reach 5% of all sectors. If the
bytes used were not measured, only sectors beyond 16 per request count.
"""

from collections.abc import Iterator

from kernelprof.hardware.derived import ACCESSES, BYTES_PER_SECTOR, SECTOR_BYTES
from kernelprof.hardware.limits import DRAM, L1, L2, SHARED_LOAD, Metrics
from kernelprof.hardware.metric_names import DRAM_BYTES
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, Speedup, of_kernel
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, lacks

NOTABLE_SHARE = 0.05
#: What a warp of 16-byte accesses needs.
WIDEST_REQUEST_SECTORS = 16

TOTAL = "memory_l2_theoretical_sectors_global"
IDEAL = f"{TOTAL}_ideal"
EXCESS = f"derived__{TOTAL}_excessive"
L2_CYCLES = ("lts__cycles_active.sum", "lts__cycles_elapsed.sum")
L2_SECTORS = "lts__t_sectors_srcunit_tex.sum"

SECTORS = {access: f"l1tex__t_sectors_pipe_lsu_mem_{access}.sum" for access in ACCESSES}
REQUESTS = {access: f"l1tex__t_requests_pipe_lsu_mem_{access}.sum" for access in ACCESSES}
USED = {access: f"{base}.ratio" for access, base in BYTES_PER_SECTOR.items()}
GLOBAL = {"global_op_ld": "loads", "global_op_st": "stores"}
COUNTS = [names[access] for access in GLOBAL for names in (SECTORS, REQUESTS, USED)]
KERNEL_LEVEL = (*COUNTS, *L2_CYCLES, L2_SECTORS, DRAM_BYTES)

COALESCE = Fix(
    "coalesce the global accesses",
    "Let neighbouring threads touch neighbouring addresses. Where one side must be strided, as in "
    "a transpose, pass the data through a shared-memory tile.",
    change="coalesce",
    numba="with `x, y = cuda.grid(2)`, index a[y, x], not a[x, y]; use cuda.shared.array for the "
    "tile, and one array per field instead of records.",
    cupy="make views contiguous with cupy.ascontiguousarray; in a RawKernel, index "
    "a[row * width + threadIdx.x], with threadIdx.x along the last axis.",
    triton="put tl.arange on the axis whose stride is 1, and transpose tiles with tl.trans.",
    cuda="index a[row * width + threadIdx.x], use a __shared__ tile, and one array per field "
    "instead of an array of structs.",
    kinds=("load", "store"),
)


def excess_sectors(metrics: Metrics, access: str) -> float | None:
    """The sectors that one kind of access asks for beyond its need, by kernel-level counters."""
    sectors, requests = metrics.get(SECTORS[access]), metrics.get(REQUESTS[access])
    if sectors is None or requests is None:
        return None
    # 0 bytes stands for accesses that the counter does not see, such as atomics.
    if used := metrics.get(USED[access]):
        return max(0, sectors - max(requests, sectors * used / SECTOR_BYTES))
    return max(0, sectors - WIDEST_REQUEST_SECTORS * requests)


def traffic(metrics: Metrics) -> tuple[float, float] | None:
    """The excess and the total of the global sectors; None if there are none, or no counts."""
    if TOTAL in metrics and IDEAL in metrics:
        total, over = metrics[TOTAL], metrics[TOTAL] - metrics[IDEAL]
        excess = metrics.get(EXCESS, over) if over > 0 else 0
    else:
        counted = {a: e for a in GLOBAL if (e := excess_sectors(metrics, a)) is not None}
        excess, total = sum(counted.values()), sum(metrics[SECTORS[a]] for a in counted)
    return (excess, total) if total else None


def gain_from_sparing(launch: Launch, excess: float, total: float) -> float | None:
    """The gain if `excess` of the `total` sectors that the kernel asks of L1 were not asked for."""
    # Bulk copies and atomics reach L2 without being among these sectors.
    share = min(1, excess / max(total, launch.get(L2_SECTORS, 0)))
    l1_load = launch.limits.loads.get(L1)
    not_shared = max(0, 1 - launch.get(SHARED_LOAD, 0) / l1_load) if l1_load else 1

    # A cache may absorb the excess, so a level below it is spared only down to the ideal traffic.
    def spared(traffic: float) -> float:
        return min(share, max(0, 1 - (total - excess) / traffic)) if traffic else 0

    return launch.gains.less_work(
        {
            L1: share * not_shared,
            L2: spared(launch.get(L2_SECTORS, total)),
            DRAM: spared(launch.get(DRAM_BYTES, 0) / SECTOR_BYTES),
        }
    )


def speedup(metrics: Metrics, share: float, cycles: tuple[str, str]) -> Speedup:
    """The wasted share, weighed by how active the unit is."""
    active, elapsed = map(metrics.get, cycles)
    return of_kernel(100 * share * active / elapsed) if active and elapsed else {}


def _culprits(metrics: Metrics, excess: float) -> str:
    large = [what for a, what in GLOBAL.items() if (excess_sectors(metrics, a) or 0) > excess / 4]
    return " and ".join(large) or "accesses"


def _finding(launch: Launch, excess: float, total: float, evidence: list[str]) -> Finding:
    culprits = _culprits(launch, excess)
    step = f"coalesce the global {culprits}"
    kinds = tuple(kind for kind in COALESCE.kinds if kind in culprits)
    return Finding(
        title="Uncoalesced Global Access",
        message=f"{min(excess / total, 1):.0%} of the {total:,.0f} sectors that the kernel asks "
        f"for are needed only because its {culprits} are scattered.",
        fix=Fix(
            step,
            COALESCE.how,
            change="coalesce",
            kinds=kinds or COALESCE.kinds,
            **COALESCE.examples,
        ),
        expected_gain_percent=gain_from_sparing(launch, excess, total),
        focus_metrics=[EXCESS] if EXCESS in evidence else evidence,
        evidence=launch.pick(evidence),
        **speedup(launch, excess / total, L2_CYCLES),
    )


def _from_bytes_alone(launch: Launch) -> Iterator[Finding]:
    """Loads and stores cannot be weighed, so the better of them must be poor."""
    names = [USED[access] for access in GLOBAL]
    used = max(launch[name] for name in names)
    if 0 < used <= SECTOR_BYTES / 2:
        message = f"Accesses use at most {used:.1f} of the 32 bytes in each sector that they touch."
        yield Finding(
            title="Uncoalesced Global Access", message=message, fix=COALESCE, focus_metrics=names
        )


@rule(
    name="UncoalescedGlobalAccess",
    order=20,
    optional=[TOTAL, IDEAL, EXCESS, *KERNEL_LEVEL],
    triage=KERNEL_LEVEL,
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    per_instruction = TOTAL in launch and IDEAL in launch
    sectors = traffic(launch)
    if not per_instruction and (missing := launch.missing(COUNTS)):
        has_bytes = all(USED[access] in launch for access in GLOBAL)
        yield lacks(missing, partial=bool(sectors) or has_bytes)
        if has_bytes and not sectors:
            yield from _from_bytes_alone(launch)
    if not sectors:
        return
    excess, total = sectors
    if per_instruction and total > launch[IDEAL]:
        yield _finding(launch, excess, total, [EXCESS, TOTAL])
    elif not per_instruction and excess >= NOTABLE_SHARE * total:
        wasteful = [access for access in GLOBAL if excess_sectors(launch, access)]
        names = [kind[access] for access in wasteful for kind in (SECTORS, REQUESTS, USED)]
        yield _finding(launch, excess, total, [name for name in names if name in launch])
    else:
        return
    if missing := launch.missing(L2_CYCLES):
        yield lacks(missing, partial=True)
