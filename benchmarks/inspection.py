"""`kp.inspect` beside compiling the same kernel to machine code, each in a process of its own."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from overhead import Result

RUNS = 3
#: Rounds of unrolled arithmetic.
SIZES = {"small": 1, "large": 150}

CUDA = """
extern "C" __global__ void iterate(float* x) {
    float v = x[threadIdx.x];
    #pragma unroll
    for (int k = 0; k < %d; ++k) v = expf(v) / (v + k) + logf(v + %d);
    x[threadIdx.x] = v;
}
"""


def numba_calls(size: int, variant: int) -> dict[str, Callable[[], Any]]:
    from numba import cuda

    import kernelprof as kp

    rounds = "\n".join(f"    v = math.exp(v) / (v + float32({k + variant}))" for k in range(size))
    scope: dict[str, Any] = {}
    exec(
        f"import math\nfrom numba import float32\ndef iterate(x):\n    v = x[0]\n{rounds}\n"
        "    x[0] = v",
        scope,
    )
    function, signature = scope["iterate"], "void(float32[::1])"

    def compile_() -> None:
        """As a first launch does, which needs a GPU: to PTX, and with link-time optimisation."""
        from numba.cuda.compiler import _compile_pyfunc_with_fixup

        library, _ = _compile_pyfunc_with_fixup(
            function, signature, device=False, cc=(9, 0), abi="numba"
        )
        library.get_asm_str((9, 0))
        library._lto = True
        library.get_cubin((9, 0))

    kernel = cuda.jit(function)
    return {"compile": compile_, "inspect": lambda: kp.inspect(kernel, signature, arch="sm_90")}


def cupy_calls(size: int, variant: int) -> dict[str, Callable[[], Any]]:
    import cupy
    from cuda.bindings import nvrtc

    import kernelprof as kp

    source = CUDA % (size, variant)

    def compile_() -> None:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])
        nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_90", b"-ftz=true"])

    kernel = cupy.RawKernel(source, "iterate")
    return {"compile": compile_, "inspect": lambda: kp.inspect(kernel, arch="sm_90")}


def measure(framework: str, size: str, what: str) -> None:
    """Prints the time of the process's first kernel, of another, and of that one again."""
    calls = {"Numba": numba_calls, "CuPy": cupy_calls}[framework]
    first, second = (calls(SIZES[size], variant)[what] for variant in (1, 2))
    for call in (first, second, second)[: 3 if what == "inspect" else 2]:
        began = time.perf_counter()
        call()
        print(1e3 * (time.perf_counter() - began))


GATHER = """
extern "C" __global__ void gather(const float* x, float* y, int n) {
    float sum = 0;
    for (int row = 0; row < n; row += 1 + row / 7) {
        #pragma unroll
        for (int k = 0; k < %d; ++k) sum += x[(threadIdx.x * (k + 1) + row) %% n];
    }
    y[threadIdx.x] = sum;
}
"""


def accesses() -> None:
    """Once the code is compiled, inspecting it again only works out its addresses."""
    import cupy

    import kernelprof as kp

    for loads, block in ((8, 256), (2000, 1024)):
        kernel, times = cupy.RawKernel(GATHER % loads, "gather"), []
        for _ in range(2):
            began = time.perf_counter()
            kp.inspect(kernel, arch="sm_90", block=block)
            times.append(1e3 * (time.perf_counter() - began))
        print(
            Result(f"addresses of {loads} loads", times[1], "ms", "the rest", times[0] - times[1])
        )


def main() -> None:
    accesses()
    for framework in ("Numba", "CuPy"):
        for size in SIZES:
            runs: dict[str, list[list[float]]] = {"inspect": [], "compile": []}
            for _ in range(RUNS):
                for what, times in runs.items():
                    output = subprocess.check_output(
                        [sys.executable, __file__, framework, size, what]
                    )
                    times.append(list(map(float, output.split())))
            ours, theirs = (
                list(map(statistics.median, zip(*t, strict=True))) for t in runs.values()
            )
            for index, which in enumerate(("first", "later", "cached")):
                what = f"{framework}, {size}, {which}"
                print(Result(what, ours[index], "ms", "compiling", theirs[min(index, 1)]))


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
