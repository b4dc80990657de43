"""Atomics on one address take turns. Summing across the warp first leaves one in 32."""

import numpy as np
from numba import cuda
from pair import Pair

import kernelprof as kp

N = 1 << 22


@kp.kernel
@cuda.jit
def slow(x, total):
    cuda.atomic.add(total, 0, x[cuda.grid(1)])  # <-


@kp.kernel
@cuda.jit
def fixed(x, total):
    value = x[cuda.grid(1)]
    for step in range(5):
        value += cuda.shfl_down_sync(0xFFFFFFFF, value, 1 << step)
    if cuda.laneid == 0:
        cuda.atomic.add(total, 0, value)


def arguments():
    return np.ones(N, np.float32), np.zeros(1, np.float32)


PAIR = Pair(slow, fixed, ("SameAddressAtomics", "AtomicContention"), arguments, N)

if __name__ == "__main__":
    PAIR.show()
