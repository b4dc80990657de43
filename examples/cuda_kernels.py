"""Two Numba CUDA kernels: one that moves memory, and one that computes."""

from numba import cuda

import kernelprof as kp

BLOCK = 256


@kp.kernel(bytes=lambda a, x, y: x.nbytes + 2 * y.nbytes)
@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] += a * x[i]


@kp.kernel(flops=lambda degree, x, y: 2 * degree * x.size)
@cuda.jit
def polynomial(degree, x, y):
    i = cuda.grid(1)
    if i < x.size:
        value = 0.0  # a float64, and so is all the arithmetic that it enters
        for _ in range(degree):
            value = value * x[i] + 0.5
        y[i] = value


def upload(array):
    return cuda.to_device(array)


def launch(kernel, scalar, x, y):
    kernel[(x.size + BLOCK - 1) // BLOCK, BLOCK](scalar, x, y)
