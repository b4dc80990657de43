"""Checks and debugging aids that were left on.

| title | when |
|---|---|
| Debug Mode | it is built with `-G`, or with Numba's `debug=True` or `opt=False` |
| Assertion | a line has an `assert`, such as a bounds check |

A debug build's code says little about the real one's, so the other rules on code wait until it is
off. Numba checks no bounds on a GPU; `debug=True` is what turns on its asserts and exceptions.
"""

from collections.abc import Iterator

from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.finding import Finding
from kernelprof.rules.code import at, marked
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

OPTIMISE = Fix(
    "turn debug mode off",
    "Line information is free, and is all that a profiler needs.",
    change="debug",
    numba="drop debug=True and opt=False from @cuda.jit, and unset NUMBA_CUDA_DEBUGINFO and "
    "NUMBA_OPT.",
    cupy="drop -G from the options, and unset CUPY_CUDA_COMPILE_WITH_DEBUG.",
    cuda="compile with -lineinfo instead of -G.",
)
DROP_ASSERTIONS = Fix(
    "compile the checks out",
    "Keep them for testing, or check the sizes once on the host.",
    change="debug",
    cupy="add '-DNDEBUG' to the options.",
    triton="drop debug=True, and unset TRITON_DEBUG.",
    cuda="compile with -DNDEBUG.",
)


@rule(name="DebugBuild", scope="code", order=10)
def check(code: CompiledKernel) -> Iterator[Finding]:
    if code.debug_option:
        message = (
            f"The kernel is compiled in debug mode ({code.debug_option}), which can make it many "
            "times slower. The rest of its code was not checked."
        )
        yield Finding(
            title="Debug Mode",
            severity="warning",
            message=message,
            fix=OPTIMISE,
            file=code.file,
            line=code.debug_line,
        )
    for line, _ in marked(code, "assertion"):
        message = "Every thread runs this line's assert or bounds check."
        yield Finding(title="Assertion", message=message, fix=DROP_ASSERTIONS, **at(line))
