"""Float64 arithmetic in a kernel whose data is float32 or narrower.

One float64 operand widens a whole expression. Most GPUs then run it at a 32nd or a 64th of the
speed, and the others at half. The conversions cost as much again.

It is found by following the values: float64 arithmetic that starts from narrower data and literals,
and whose result is stored narrower. Where a kernel has float32 data and no float64 memory or
parameter, any float64 arithmetic counts. A kernel that spells out `double` or `float64` is left
alone, as is the float64 that `sinf`, `printf` and Numba's random numbers use.
"""

from collections.abc import Iterator

from kernelprof.common.units import counted
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import at, marked
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

STAY_IN_FLOAT32 = Fix(
    "keep the arithmetic in float32",
    "Make every operand float32, starting at the first of these lines: the later ones may only "
    "inherit its type.",
    change="float64",
    numba="a bare 0.1 is float64, and so are a sum that starts at 0.0, math.sqrt of an integer, "
    "and a float32 combined with an integer. Write float32(0.1) and math.sqrt(float32(i)), with "
    "float32 from numba.",
    triton="convert with x.to(tl.float32).",
    cuda="write 0.1f, not 0.1, and call sqrtf((float)i), not sqrt(i).",
)


@rule(name="Float64Arithmetic", scope="code", order=20)
def check(code: CompiledKernel) -> Iterator[Finding]:
    if code.names_float64:
        return
    passed = "".join(
        f" The argument `{name}` is float64, as every Python float is: pass np.float32({name})."
        for name in code.float64_arguments
        if code.is_float32
    )
    lines = [line for line, _ in marked(code, "float64" if code.is_float32 else "narrowed_float64")]
    data = (
        "The kernel's data is float32" if code.is_float32 else "Its inputs and result are narrower"
    )
    # What is moved out of a loop can end up on the first line.
    for line in [it for it in lines if (it.file, it.line) != (code.file, code.line)] or lines:
        instructions = counted(line.mix["fp64"], "float64 instruction", "float64 instructions")
        message = f"{data}, but this line has {instructions}.{passed}"
        yield Finding(
            title="Float64 in a Float32 Kernel", message=message, fix=STAY_IN_FLOAT32, **at(line)
        )
