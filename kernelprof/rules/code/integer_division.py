"""A 64-bit integer division or modulo by a run-time value, inside a loop.

GPUs have no divider. Each one takes about 20 instructions while both values happen to fit in 32
bits, and a subroutine of about 70 more when they do not. Dividing by a constant is cheap.
"""

from collections.abc import Iterator

from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import at, marked
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

DIVIDE_LESS = Fix(
    "take the division out of the loop",
    "Step the quotient and the remainder along with the loop, make the divisor a constant, or "
    "divide 32-bit values.",
    change="division",
    numba="integers are 64-bit, and widen again after each operation. Wrap around with `j += 1` "
    "and `if j == n: j = 0`, or make n a global, which is compiled in. A `range` with a run-time "
    "step divides too: use `while`.",
    triton="pass the divisor as a tl.constexpr, or convert with .to(tl.int32).",
    cuda="use unsigned int instead of long long or size_t, or make n a template argument.",
)


@rule(name="IntegerDivision", scope="code", order=30)
def check(code: CompiledKernel) -> Iterator[Finding]:
    for line, _ in marked(code, "division_in_loop"):
        message = "Each time round the loop, this line does a 64-bit integer division or modulo."
        yield Finding(
            title="64-bit Division in a Loop", message=message, fix=DIVIDE_LESS, **at(line)
        )
