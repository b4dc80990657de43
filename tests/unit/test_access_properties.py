"""Random index expressions, compiled, against a plain enumeration of their addresses."""

import itertools
import json
import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import python

import kernelprof as kp

KERNELS = 14
TYPES = {"unsigned char": 1, "short": 2, "float": 4, "double": 8, "float4": 16}
BLOCKS = [(96, 1, 1), (16, 8, 1), (8, 4, 4), (20, 3, 1), (32, 2, 2)]
ARGUMENTS = {"m": 37, "n": 1000}


def expression(chance, depth):
    """It means the same in C and in Python, as nothing in it is negative or overflows."""
    if not depth:
        return chance.choice(["x", "x", "x", "y", "z", "k", "m"])
    a, b, number = (
        expression(chance, depth - 1),
        expression(chance, depth - 1),
        chance.randint(1, 40),
    )
    forms = [
        *(f"({a} + {b})", f"({a} * {number} + {b})", f"({a} % 64 * n + {b})", f"({a} ^ {b})"),
        *(f"({a} // {number} + {b})", f"({a} % m + {b})", f"({a} * 9 // m + {b})"),
        *(f"(({a} << {number % 4}) | {b} & 3)", f"(({a} >> 1) + {b})", f"min({a}, {b} + {number})"),
    ]
    return chance.choice(forms)


def case(chance, number):
    space = chance.choice(["global", "shared"])
    kind = chance.choice(list(TYPES)[: 3 if space == "shared" else None])
    index, integer = expression(chance, 2), chance.choice(["int", "unsigned", "long long"])
    index = f"{index} % 4096" if space == "shared" else index
    bound, rounds = chance.randint(3, 40), chance.choice([1, 1, 3, 6])
    array = "tile" if space == "shared" else "out"
    in_c = index.replace("//", "/").replace("min(", f"least<{integer}>(")
    source = f"""extern "C" __global__
void k{number}({kind}* out, {kind} v, {integer} m, {integer} n) {{
  extern __shared__ char bytes[];
  {kind}* tile = ({kind}*)bytes;
  {integer} x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
  #pragma unroll 1
  for ({integer} k = 0; k < {rounds}; ++k) {{
    if (x + y < {bound}) {array}[{in_c}] = v;
    __syncthreads();
  }}
}}
"""
    return source, (space, TYPES[kind], index, bound, rounds)


def enumerated(block, space, width, index, bound, rounds):
    """The sectors or wavefronts of one block, and their ideal."""
    threads = [
        dict(zip("zyx", it, strict=True)) for it in itertools.product(*map(range, block[::-1]))
    ]
    actual = ideal = 0
    for k, first in itertools.product(range(rounds), range(0, len(threads), 32)):
        active = [it for it in threads[first : first + 32] if it["x"] + it["y"] < bound]
        addresses = [width * eval(index, ARGUMENTS | it | {"k": k}) for it in active]
        if addresses and space == "global":
            actual += (sectors := len({it // 32 for it in addresses}))
            ideal += min(sectors, math.ceil(len(addresses) * width / 32))
        elif addresses:
            actual += max(Counter(word % 32 for word in {it // 4 for it in addresses}).values())
            ideal += 1
    return actual, ideal


@pytest.mark.parametrize(
    ("seed", "arch"), list(enumerate(["sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"]))
)
def test_random_addresses(tmp_path, seed, arch):
    chance = random.Random(seed)
    sources, cases = zip(*(case(chance, number) for number in range(KERNELS)), strict=True)
    head = "template <class T> __device__ T least(T a, T b) { return a < b ? a : b; }\n"
    (path := tmp_path / "random.cu").write_text(head + "".join(sources))
    block = BLOCKS[seed % len(BLOCKS)]
    result = kp.inspect(path, (), ARGUMENTS, arch=arch, block=block, grid=5)
    for number, (source, it) in enumerate(zip(sources, cases, strict=True)):
        actual, ideal = enumerated(block, *it)
        accesses = result[f"k{number}"].accesses
        assert {(access.space, access.kind) for access in accesses} == {(it[0], "store")}, source
        assert [access.transactions for access in accesses] == [pytest.approx(5 * actual)], source
        assert accesses[0].excess == pytest.approx(actual / ideal, abs=0.001), source


LOOPS = """
extern "C" __global__ void k(float* out, long long n, int rounds) {
  for (int round = 0; round < rounds; ++round)
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
      out[2 * i] += round;
}"""


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize(("n", "rounds"), [(1 << 10, 1), (1001 << 10, 7), (1 << 24, 5000)])
def test_long_loops_are_counted_without_being_run(tmp_path, arch, n, rounds):
    (path := tmp_path / "loops.cu").write_text(LOOPS)
    result = kp.inspect(path, (np.zeros(1), n, rounds), arch=arch, block=128, grid=8)
    # Every 4 floats are a sector, as they are 8 bytes apart.
    assert [(it.kind, it.excess, it.transactions) for it in result.accesses] == [
        (kind, 2, pytest.approx(rounds * n / 4)) for kind in ("load", "store")
    ]


def test_the_agreement_with_gpus_holds(data):
    script = Path(__file__).resolve().parents[2] / "benchmarks/accesses.py"
    for score in json.loads(python(script, data, "--json").stdout).values():
        assert score["agree"] >= 0.95 * score["judged"] >= 0.7 * score["accesses"]
        assert score["found"] >= 0.75 * score["wasteful"] > 0 == score["false alarms"]
