"""Neighbouring threads should touch neighbouring addresses: those along an array's last axis."""

import numpy as np
from numba import cuda
from pair import Pair

import kernelprof as kp

SIDE = 4096


@kp.kernel
@cuda.jit
def slow(a, b):
    column, row = divmod(cuda.grid(1), SIDE)
    b[row, column] = a[row, column] + a[row, column]  # <-


@kp.kernel
@cuda.jit
def fixed(a, b):
    row, column = divmod(cuda.grid(1), SIDE)
    b[row, column] = a[row, column] + a[row, column]


def arguments():
    a = np.arange(SIDE * SIDE, dtype=np.float32).reshape(SIDE, SIDE)
    return a, np.zeros_like(a)


CAUSES = ("StridedAccess", "UncoalescedGlobalAccess", "MemoryCacheAccessPattern")
PAIR = Pair(slow, fixed, CAUSES, arguments, SIDE * SIDE)

if __name__ == "__main__":
    PAIR.show()
