"""A hot CPU kernel that spends 40% of its time on vectors, and under 5% on the widest unit.

Wider vectors do not make memory faster. So where loads and stores take over two thirds of the
vector time, 128-bit code is a minor finding and 256-bit code is none. The C library's copies, and
hashes and ciphers, are left alone. On a processor with AMX, the rule also finds a kernel that
multiplies int8 or BF16 matrices without it.
"""

from collections.abc import Iterator

from kernelprof.model.cpu import UNIT_NAMES, Mix, Site, Unit
from kernelprof.model.finding import Finding
from kernelprof.rules.cpu import CpuKernel, places
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

TITLE = "Widest Vector Unit Idle"

LEAST_VECTOR, MOST_WIDEST, MOST_MEMORY, LEAST_MATRIX = 0.4, 0.05, 2 / 3, 0.25

_CRYPTOGRAPHY = ("AES", "SHA", "PCLMULQDQ")
_MATRIX = ("AVX512_VNNI", "AVX_VNNI", "AVX512_BF16")

TARGET_THIS_CPU = Fix(
    "let Numba target this processor",
    "Unset `NUMBA_CPU_NAME`, `NUMBA_CPU_FEATURES` and `NUMBA_ENABLE_AVX`, which hold Numba to an "
    "older processor. If none is set, LLVM paired neighbouring values instead of vectorising the "
    "loop: make the innermost loop the long one, over contiguous data.",
)
PREFER_512 = Fix(
    "ask Numba for 512 bits",
    "On Intel processors LLVM prefers 256-bit vectors, as wider ones can lower the clock. Set "
    "`NUMBA_CPU_FEATURES=-prefer-256-bit`, and compare the times.",
)
FREE_THE_DISPATCH = Fix(
    "let NumPy choose its widest code",
    "Unset `NPY_DISABLE_CPU_FEATURES`, `NPY_ENABLE_CPU_FEATURES`, `OPENBLAS_CORETYPE` and "
    "`MKL_ENABLE_INSTRUCTIONS`, and upgrade NumPy. `np.show_runtime()` lists the units that it "
    "found. Where NumPy has no wider loop, Numba's `@njit` can compile one.",
)
BUILD_FOR_THIS_CPU = Fix(
    "build it for this processor",
    "Build C or C++ with `-march=native`, and for AVX-512 with `-mprefer-vector-width=512`; "
    "intrinsics must be rewritten. Numba and NumPy choose the unit when they run.",
)
ALLOW_AMX = Fix(
    "let the library use AMX",
    "Unset `ONEDNN_MAX_CPU_ISA` and `MKL_ENABLE_INSTRUCTIONS`, and use a recent oneDNN or MKL on "
    "Linux 5.16 or newer. Libraries pass over AMX for small matrices, so batch them. Numba and "
    "NumPy generate no AMX code.",
)


def _could_be_wider(site: Site) -> bool:
    return bool(site.bits) and site.family not in _CRYPTOGRAPHY and not places.in_libc(site)


def _fix(narrow: Mix, bits: int) -> Fix:
    if narrow.share(places.in_numba) > 0.5:
        return PREFER_512 if bits == 256 else TARGET_THIS_CPU
    if narrow.share(lambda site: places.in_numpy(site) or places.in_blas(site)) > 0.5:
        return FREE_THE_DISPATCH
    return BUILD_FOR_THIS_CPU


@rule(name="NarrowVectors", scope="cpu", order=20)
def check(kernel: CpuKernel) -> Iterator[Finding]:
    mix, available = kernel.mix, kernel.available
    if mix.shares["amx"] or "avx" not in available:
        return
    matrix = mix.where(lambda site: site.family in _MATRIX)
    if "amx" in available and matrix.samples >= LEAST_MATRIX * mix.samples:
        yield Finding(
            title=TITLE,
            message=f"{matrix.samples / mix.samples:.0%} of its time is in int8 or BF16 dot "
            f"products, most in {places.hottest(matrix)}, and none in AMX, which this processor "
            "has.",
            fix=ALLOW_AMX,
        )
        return
    unit: Unit = "avx512" if "avx512" in available else "avx"
    widest = 512 if unit == "avx512" else 256
    narrow = mix.where(lambda site: _could_be_wider(site) and site.bits != widest)
    if narrow.samples < LEAST_VECTOR * mix.samples or mix.widths.get(widest, 0) >= MOST_WIDEST:
        return
    bits = next(iter(narrow.widths))
    moves_data = narrow.share(lambda site: site.memory) > MOST_MEMORY
    if moves_data and bits == 256:
        return
    message = (
        f"{narrow.samples / mix.samples:.0%} of its time is on vectors of mostly {bits} bits, most "
        f"in {places.hottest(narrow)}, though this processor's {UNIT_NAMES[unit]} has {widest}."
    )
    if moves_data:
        message += " It is mostly loads and stores, so only data in the cache would gain."
    yield Finding(title=TITLE, message=message, fix=_fix(narrow, bits), minor=moves_data)
