"""Instructions that run for fewer than 24 of a warp's 32 threads, on average.

A warp executes each side of a branch that any of its threads takes, with the others switched off.
"""

from kernelprof.hardware.limits import PER_INSTRUCTION
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.finding import Skipped
from kernelprof.rules.launch.sol_bottleneck import compute_load
from kernelprof.rules.rule import Fix, Launch, Results, Rule, Verdict, absent, weighted

NAME = "ThreadDivergence"

FEW_THREADS = 24

ACTIVE = "smsp__thread_inst_executed_per_inst_executed.ratio"
NOT_PREDICATED_OFF = "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio"
NEEDED = (ACTIVE, NOT_PREDICATED_OFF)

BRANCH_BY_WARP = Fix(
    "let neighbouring threads take the same branch",
    "Give the same kind of work to runs of 32 consecutive threads, sorting the data if need be.",
    numba="in a reduction test `tid < stride`, not `tid % (2 * stride) == 0`, and finish it with "
    "cuda.shfl_down_sync.",
    triton="choose a BLOCK_SIZE close to the data's size, so that masks switch few lanes off.",
    cuda="in a reduction test `tid < stride`, not `tid % (2 * stride) == 0`, and finish it with "
    "__shfl_down_sync.",
)


def _check(launch: Launch) -> Results:
    if missing := absent(NEEDED, launch.metrics):
        yield Skipped(NAME, missing)
        return
    active, working = launch.metrics[ACTIVE], launch.metrics[NOT_PREDICATED_OFF]
    threads = min(active, working)
    if threads < FEW_THREADS:
        unused = 1 - threads / WARP
        yield Verdict(
            "Thread Divergence",
            f"An instruction does work for only {threads:.1f} of a warp's 32 threads, on average.",
            BRANCH_BY_WARP,
            launch.limits.less_work(dict.fromkeys(PER_INSTRUCTION, unused)),
            weighted(unused, compute_load(launch)),
            NEEDED if working < active else (ACTIVE,),
        )


RULE = Rule(NAME, lambda cc: NEEDED, _check, triage=lambda cc: NEEDED)
