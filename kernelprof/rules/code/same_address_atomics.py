"""An atomic that half a warp or more aim at one address, where they take turns.

There is no finding for a lock, if data decides which threads get there, or if the compiler or the
hardware combines the updates, as they do for most integer sums.
"""

from collections.abc import Iterator

from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import assuming, at, wasteful
from kernelprof.rules.launch.atomic_contention import COMBINE_IN_THE_WARP
from kernelprof.rules.registry import rule


@rule(name="SameAddressAtomics", scope="code", order=12)
def check(code: CompiledKernel) -> Iterator[Finding]:
    for worst, *_ in wasteful(code, ["one_address"]):
        where = f"`{worst.array}`" if worst.array else f"{worst.space} memory"
        message = f"A warp's threads update one address of {where}, so they take turns."
        yield Finding(
            title="Atomics on One Address",
            message=message + assuming(worst),
            fix=COMBINE_IN_THE_WARP,
            **at(worst),
        )
