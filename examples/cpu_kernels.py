"""The CPU twins of cuda_kernels.py."""

from numba import njit

import kernelprof as kp


@kp.kernel(bytes=lambda a, x, y: x.nbytes + 2 * y.nbytes)
@njit
def saxpy(a, x, y):
    for i in range(x.size):
        y[i] += a * x[i]


@kp.kernel(flops=lambda degree, x, y: 2 * degree * x.size)
@njit
def polynomial(degree, x, y):
    for i in range(x.size):
        value = 0.0
        for _ in range(degree):
            value = value * x[i] + 0.5
        y[i] = value


def upload(array):
    return array


def launch(kernel, scalar, x, y):
    kernel(scalar, x, y)
