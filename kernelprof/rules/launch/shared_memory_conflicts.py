"""Shared-memory loads or stores of which 10% or more of the wavefronts are bank conflicts.

Shared memory has 32 banks, each 4 bytes wide. Threads of a warp that use different words of one
bank take turns, a wavefront each.
"""

from collections.abc import Iterator

from kernelprof.hardware.limits import (
    L1,
    SHARED_LOAD,
    SHARED_MATTERS,
)
from kernelprof.hardware.metric_names import OF_ACTIVE
from kernelprof.model.finding import Finding, Skipped
from kernelprof.rules.launch import Launch, weighted
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix, FollowUp, lacks

NOTABLE_SHARE = 0.1

L1_ACTIVE_LOAD = f"l1tex__throughput{OF_ACTIVE}"
ALL_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
MATRIX_LOADS = "smsp__inst_executed_op_ldsm.sum"

_OPERATIONS = {
    what: (
        f"smsp__sass_inst_executed_op_shared_{op}.sum",
        f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum",
        f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum",
    )
    for what, op in (("load", "ld"), ("store", "st"))
}
NEEDED = tuple(name for names in _OPERATIONS.values() for name in names)
COUNTS = (*NEEDED, MATRIX_LOADS, ALL_WAVEFRONTS)

PAD_THE_TILE = Fix(
    "pad the shared-memory tile",
    "Reading down a column of a tile 32 words wide hits one bank. Add a column, or let "
    "neighbouring threads use neighbouring words.",
    change="bank_conflicts",
    numba="cuda.shared.array((32, 33), numba.float32) instead of (32, 32).",
    triton="the compiler lays out shared memory; try other tile shapes or num_warps, and load in "
    "the layout that you need instead of calling tl.trans.",
    cuda="__shared__ float tile[32][33] instead of [32][32].",
    kinds=("shared",),
)


def gain_from_sparing(launch: Launch, wavefronts: float, total: float) -> float | None:
    """The gain if that many wavefronts were gone. `total` is used if not all were counted."""
    l1_load = launch.limits.loads.get(L1)
    shared = min(1, launch.get(SHARED_LOAD, l1_load) / l1_load) if l1_load else 1
    total = max(total, launch.get(ALL_WAVEFRONTS, 0))
    return launch.gains.less_work({L1: shared * min(1, wavefronts / total)})


@rule(
    name="SharedMemoryConflicts",
    order=40,
    optional=[*COUNTS, L1_ACTIVE_LOAD],
    triage=(),
    follow_ups=[FollowUp(COUNTS, SHARED_MATTERS)],
)
def check(launch: Launch) -> Iterator[Finding | Skipped]:
    if missing := launch.missing(NEEDED):
        measured = any(not launch.missing(names) for names in _OPERATIONS.values())
        yield lacks(missing, partial=measured)
    for what, names in _OPERATIONS.items():
        instructions, conflicts, wavefronts = (launch.get(name, 0) for name in names)
        if what == "load":
            instructions += launch.get(MATRIX_LOADS, 0)
        if instructions and wavefronts and conflicts / wavefronts >= NOTABLE_SHARE:
            share, load = conflicts / wavefronts, launch.get(L1_ACTIVE_LOAD)
            yield Finding(
                title=f"Shared {what.title()} Bank Conflicts",
                message=f"Shared-memory {what}s take {wavefronts / instructions:.1f} wavefronts "
                f"each, and {min(share, 1):.0%} of those are bank conflicts.",
                fix=PAD_THE_TILE,
                expected_gain_percent=gain_from_sparing(launch, conflicts, wavefronts),
                focus_metrics=[names[1]] if load is None else [names[1], L1_ACTIVE_LOAD],
                evidence=launch.pick(names[1:]),
                **weighted(share, load),
            )
