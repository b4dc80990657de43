"""Shared-memory instructions that take more wavefronts than their width needs.

It needs per-instruction counts, which only a report has. In live profiles, SharedMemoryConflicts
finds the same fault.
"""

from kernelprof.model.finding import Skipped
from kernelprof.rules.launch.shared_memory_conflicts import PAD_THE_TILE, gain_from_sparing
from kernelprof.rules.launch.uncoalesced_global_access import speedup
from kernelprof.rules.rule import Launch, Results, Rule, Verdict, absent

NAME = "UncoalescedSharedAccess"

TOTAL = "memory_l1_wavefronts_shared"
IDEAL = f"{TOTAL}_ideal"
EXCESS = f"derived__{TOTAL}_excessive"
L1_CYCLES = ("l1tex__cycles_active.sum", "l1tex__cycles_elapsed.sum")


def _check(launch: Launch) -> Results:
    metrics = launch.metrics
    if missing := absent((TOTAL, IDEAL), metrics):
        yield Skipped(NAME, missing)
        return
    total = metrics[TOTAL]
    if total <= metrics[IDEAL]:
        return
    if missing := absent(L1_CYCLES, metrics):
        yield Skipped(NAME, missing, partial=True)
    excess = metrics.get(EXCESS, total - metrics[IDEAL])
    yield Verdict(
        "Uncoalesced Shared Access",
        f"{min(excess / total, 1):.0%} of the {total:,.0f} shared-memory wavefronts are needed "
        "only because threads meet in a bank.",
        PAD_THE_TILE,
        gain_from_sparing(launch, excess, total),
        speedup(metrics, excess / total, L1_CYCLES),
        (EXCESS,),
        (EXCESS, TOTAL),
    )


RULE = Rule(NAME, lambda cc: (TOTAL, IDEAL, EXCESS, *L1_CYCLES), _check)
