"""A hot CPU kernel that spends under 20% of its time in vector code.

The fix goes by where at least 40% of the time is: the C library's mathematics, Numba's code, the
interpreter, or scalar floating point in NumPy or another library. Numba code with little floating
point is a minor finding, as searching and hashing seldom vectorise. Libraries' integer code and
NumPy's pairwise sums are left alone.
"""

from collections.abc import Callable, Iterator

from kernelprof.model.cpu import SCALAR_FLOAT, Site
from kernelprof.model.finding import Finding
from kernelprof.rules.cpu import CpuKernel, places
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

MOST_VECTOR, LEAST_CAUSE, LEAST_FLOAT = 0.2, 0.4, 0.2

FREE_THE_LOOP = Fix(
    "let Numba vectorise the loop",
    "In Numba, a floating-point sum is only vectorised under `@njit(fastmath=True)`, which lets it "
    'be reordered, and a division under `error_model="numpy"`. Walk C-contiguous arrays along '
    "their last axis with `for i in range(n)`, with no early exit, and no iteration that needs "
    "the result of the one before.",
)
VECTOR_MATH = Fix(
    "use vector mathematics",
    "A call of `sin`, `exp` or `pow` per element keeps a loop scalar, in Numba too. NumPy's `sin`, "
    "`cos`, `exp` and `log` have vector code for whole float32 arrays. Move calls that do not "
    "change out of the loop, and multiply instead of raising to a small power.",
)
LEAVE_THE_INTERPRETER = Fix(
    "take the loop out of the interpreter",
    "Give NumPy whole arrays instead of elements or short rows, or compile the loop with Numba's "
    "`@njit`.",
)
PLAIN_ARRAYS = Fix(
    "give NumPy contiguous arrays",
    "NumPy's vector loops need contiguous float32 or float64 data, and an output that does not "
    "partly overlap an input. Copy a strided view that is used again with `np.ascontiguousarray`. "
    "Running results such as `cumsum` are scalar whatever the layout.",
)
COMPILE_FOR_VECTORS = Fix(
    "compile it for vectors",
    "Build C or C++ with `-O3 -march=native`, and with `-ffast-math` if its sums may be reordered. "
    "GCC's `-fopt-info-vec-missed` says why a loop stayed scalar. Or write the loop with NumPy, or "
    "with Numba's `@njit(fastmath=True)`.",
)


def _is_float(site: Site) -> bool:
    return site.family == SCALAR_FLOAT and "pairwise_sum" not in (site.function or "")


_CAUSES: tuple[tuple[Callable[[Site], bool], str, Fix], ...] = (
    (places.in_libm, "the C library's mathematics, an element at a time", VECTOR_MATH),
    (places.in_numba, "a loop that Numba did not vectorise", FREE_THE_LOOP),
    (places.in_interpreter, "the Python interpreter", LEAVE_THE_INTERPRETER),
    (lambda site: places.in_numpy(site) and _is_float(site), "NumPy's scalar loops", PLAIN_ARRAYS),
    (_is_float, "scalar floating point", COMPILE_FOR_VECTORS),
)


@rule(name="ScalarKernel", scope="cpu", order=10)
def check(kernel: CpuKernel) -> Iterator[Finding]:
    mix = kernel.mix
    vector = mix.share(lambda site: site.unit != "scalar")
    if vector >= MOST_VECTOR:
        return
    for test, where, fix in _CAUSES:
        if (share := mix.share(test)) >= LEAST_CAUSE:
            message = (
                f"{1 - vector:.0%} of its time is in scalar code, and {share:.0%} in {where}: "
                f"most in {places.hottest(mix.where(test))}."
            )
            if minor := fix is FREE_THE_LOOP and mix.share(_is_float) < LEAST_FLOAT:
                message += " Little of it is floating point, so it may not vectorise."
            yield Finding(title="Hot Kernel Stays Scalar", message=message, fix=fix, minor=minor)
            return
