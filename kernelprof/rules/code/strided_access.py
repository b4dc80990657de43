"""A warp's global addresses that lie far apart, as [worked out](inspecting.md#accesses) from code.

A line has a finding if it touches twice the sectors that its bytes need, and if that waste is 5% of
all the kernel's sectors and wavefronts. Records of up to 16 bytes whose fields are all used have
none, nor has an address that depends on data.
"""

from collections.abc import Iterator

from kernelprof.common.units import size
from kernelprof.hardware.derived import SECTOR_BYTES
from kernelprof.model.compiled import Access, Cause, CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import assuming, at, wasteful
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

SWAP_THE_INDICES = Fix(
    "swap the thread indices",
    "A warp's threads differ in x, but here y runs along memory. Let x run along it instead, and "
    "swap the grid's extents to match.",
    change="coalesce",
    numba="write `j, i = cuda.grid(2)` for a[i, j], so that the first index that it gives is the "
    "array's last, or its first in Fortran order.",
    cuda="take the column from threadIdx.x and the row from threadIdx.y.",
)
STAGE_THROUGH_A_TILE = Fix(
    "stage it through a tile",
    "Another array needs the indices as they are, so swapping them would only move the fault. Read "
    "a tile along its rows into shared memory, wait at a barrier, and write it out along the other "
    "axis. Pad the tile's rows by one.",
    change="coalesce",
    numba="use cuda.shared.array((32, 33), dtype) and cuda.syncthreads().",
    cuda="use __shared__ T tile[32][33] and __syncthreads().",
)
SHARE_THE_ROWS = Fix(
    "let a warp share each row",
    "Each thread goes through a stretch of its own. Let neighbouring threads take neighbouring "
    "elements of one stretch instead, or store the array transposed.",
    change="coalesce",
    numba="loop over range(cuda.threadIdx.x, n, cuda.blockDim.x) with a block for each row, or "
    "pass the array in Fortran order.",
    cuda="loop with k = threadIdx.x; k < n; k += blockDim.x, with a block for each row.",
)
SEPARATE_THE_FIELDS = Fix(
    "give each field an array",
    "The bytes between the threads' elements come along too. Keep each field or column in an array "
    "of its own, and copy a view with a step once if it is used often.",
    change="coalesce",
    numba="pass contiguous arrays instead of records or a[:, k].",
    cupy="pass cupy.ascontiguousarray(view), or an array for each field.",
    triton="pass tensor.contiguous(), or a tensor for each field.",
    cuda="use a structure of arrays, not an array of structures.",
)
CHANGE_THE_LAYOUT = Fix(
    "put neighbouring threads on neighbouring elements",
    "Let the index that changes from thread to thread be that of the array's contiguous axis, or "
    "store the array the other way round.",
    change="coalesce",
    numba="make the thread's index the last one, as in a[row, i], or pass np.asfortranarray(a).",
    cupy="give all arrays the same order, with cupy.ascontiguousarray; in a RawKernel, index "
    "a[row * width + threadIdx.x].",
    triton="put tl.arange on the axis whose stride is 1.",
    cuda="index a[row * width + threadIdx.x].",
)
WIDEN_THE_BLOCK = Fix(
    "widen the block",
    "Its rows are too short to fill a sector. Give it 32 threads along x, and fewer along y.",
    change="coalesce",
)

_FIXES: dict[Cause | None, Fix] = {
    "swapped": SWAP_THE_INDICES,
    "transposed": STAGE_THROUGH_A_TILE,
    "own_rows": SHARE_THE_ROWS,
    "fields": SEPARATE_THE_FIELDS,
    "strided": CHANGE_THE_LAYOUT,
    "narrow_block": WIDEN_THE_BLOCK,
}
_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}


def _message(own: list[Access]) -> str:
    worst = own[0]
    alike = [it for it in own if (it.stride, it.excess) == (worst.stride, worst.excess)]
    names = " and ".join(dict.fromkeys(f"`{it.array}`" for it in alike if it.array))
    where = (
        f"Neighbouring threads are {worst.stride:,} bytes apart"
        if (worst.stride or 0) > (worst.width or 0)
        else "A warp's threads are in short runs that lie far apart"
    )
    does = " and ".join(dict.fromkeys(_VERBS[it.kind] for it in alike))
    where += f" in {names}" * bool(names)
    said = f"{where}, so a warp {does} {worst.excess:.2g} times what it needs."
    if all(it.transactions for it in own):
        asked = [(it.transactions or 0) * SECTOR_BYTES for it in own]
        needed = sum(amount / (it.excess or 1) for amount, it in zip(asked, own, strict=True))
        said += f" A launch asks for {size(sum(asked))} here, where {size(needed)} would do."
    return said + assuming(worst)


@rule(name="StridedAccess", scope="code", order=14)
def check(code: CompiledKernel) -> Iterator[Finding]:
    for own in wasteful(code, list(filter(None, _FIXES))):
        fix = _FIXES[own[0].cause]
        yield Finding(
            title="Uncoalesced Global Access", message=_message(own), fix=fix, **at(own[0])
        )
