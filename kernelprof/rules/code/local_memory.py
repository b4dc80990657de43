"""A thread's own values that live in local memory, which is as slow as global memory.

| title | when | at the line that |
|---|---|---|
| Register Spills | there are more live values than the kernel may have registers | spills most |
| Local Array | an array is indexed by a run-time value, or its address is taken | indexes it |
"""

from collections.abc import Iterator

from kernelprof.common.units import counted
from kernelprof.hardware.occupancy import MOST_REGISTERS
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import at, marked
from kernelprof.rules.launch.memory_cache_access_pattern import KEEP_IN_REGISTERS
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

SPILL_LESS = Fix(
    "stop the registers spilling",
    "Raise or remove the cap on registers, or keep fewer values alive at once.",
    change="spills",
    numba="drop max_registers and launch_bounds from @cuda.jit, and use 32-bit types.",
    cupy="drop --maxrregcount from the options, and __launch_bounds__ from the source.",
    triton="use smaller tiles or a higher num_warps, and drop maxnreg.",
    cuda="drop -maxrregcount, or ask for fewer blocks in __launch_bounds__.",
)


@rule(name="LocalMemory", scope="code", order=40)
def check(code: CompiledKernel) -> Iterator[Finding]:
    uses = f"Each thread has {code.local_bytes:,} bytes there."
    if spills := list(marked(code, "spill")):
        line, most = max(spills, key=lambda found: (found[0].line is not None, found[1]))
        total = counted(sum(count for _, count in spills), "instruction", "instructions")
        cap = (
            "all that a thread can have"
            if code.registers_per_thread >= MOST_REGISTERS
            else "capped"
        )
        message = (
            f"With {code.registers_per_thread} registers ({cap}), values spill to local memory: "
            f"{total} move them, {most:,} on this line. {uses}"
        )
        yield Finding(title="Register Spills", message=message, fix=SPILL_LESS, **at(line))
    for line, _ in marked(code, "local_array"):
        message = f"This line uses a local array that is in local memory, not in registers. {uses}"
        yield Finding(title="Local Array", message=message, fix=KEEP_IN_REGISTERS, **at(line))
