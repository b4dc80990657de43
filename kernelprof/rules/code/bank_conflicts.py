"""Threads that meet in a bank of shared memory, as [worked out](inspecting.md#accesses) from code.

A line has a finding if it takes twice the wavefronts that it needs, and if that waste is 5% of all
the kernel's sectors and wavefronts. One stray conflict, as in a tile of 16 by 17, gives none.
Nor does an access that only some data leads to, or one that Triton or CuPy laid out.
"""

from collections.abc import Iterator

from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import assuming, at, wasteful
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

PAD_THE_ROWS = Fix(
    "pad the tile",
    "Make each row of the shared array one element longer, so that a column runs through all the "
    "banks; or swap the indices, so that threadIdx.x runs along a row.",
    change="bank_conflicts",
    numba="cuda.shared.array((32, 33), dtype), not (32, 32).",
    cuda="__shared__ float tile[32][33], not [32][32].",
)
PACK_THE_THREADS = Fix(
    "put neighbouring threads on neighbouring words",
    "Give each field a shared array of its own. In a reduction, halve the distance each round, and "
    "add element t + distance to element t.",
    change="bank_conflicts",
)


@rule(name="BankConflicts", scope="code", order=16)
def check(code: CompiledKernel) -> Iterator[Finding]:
    for worst, *_ in wasteful(code, ("column", "interleaved")):
        where = (
            f"Neighbouring threads are {worst.stride:,} bytes apart in shared memory, so they meet"
            if (worst.stride or 0) > (worst.width or 0)
            else "The rows of shared memory that a warp covers meet"
        )
        message = (
            f"{where} in the same banks, and the {worst.kind} takes {worst.excess:.2g} times the "
            f"passes that it needs.{assuming(worst)}"
        )
        fix = PAD_THE_ROWS if worst.cause == "column" else PACK_THE_THREADS
        yield Finding(title="Shared Memory Bank Conflicts", message=message, fix=fix, **at(worst))
