"""Shared-memory instructions that take more wavefronts than their width needs.

It needs per-instruction counts, which only a report has. In live profiles, SharedMemoryConflicts
finds the same fault.
"""

from collections.abc import Iterator

from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch
from kernelprof.rules.launch.shared_memory_conflicts import PAD_THE_TILE, gain_from_sparing
from kernelprof.rules.launch.uncoalesced_global_access import speedup
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import lacks

TOTAL = "memory_l1_wavefronts_shared"
IDEAL = f"{TOTAL}_ideal"
EXCESS = f"derived__{TOTAL}_excessive"
L1_CYCLES = ("l1tex__cycles_active.sum", "l1tex__cycles_elapsed.sum")


@rule(
    name="UncoalescedSharedAccess",
    order=50,
    metrics=[TOTAL, IDEAL],
    optional=[EXCESS, *L1_CYCLES],
    triage=(),
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    total = launch[TOTAL]
    if total <= launch[IDEAL]:
        return
    if missing := launch.missing(L1_CYCLES):
        yield lacks(missing, partial=True)
    excess = launch.get(EXCESS, total - launch[IDEAL])
    yield Finding(
        title="Uncoalesced Shared Access",
        message=f"{min(excess / total, 1):.0%} of the {total:,.0f} shared-memory wavefronts are "
        "needed only because threads meet in a bank.",
        fix=PAD_THE_TILE,
        expected_gain_percent=gain_from_sparing(launch, excess, total),
        focus_metrics=[EXCESS],
        evidence=launch.pick([EXCESS, TOTAL]),
        **speedup(launch, excess / total, L1_CYCLES),
    )
