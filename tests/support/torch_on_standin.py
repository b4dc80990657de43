"""The real PyTorch, with a product on the CPU that also launches a kernel on the stand-in."""

import ctypes

import torch
from cuda.bindings import driver

from support.gpu import Gpu

_LIBRARY = torch.library.Library("aten", "IMPL")


def launch_in(operator, result, ns):
    """The operator is replaced by a spin of `ns(*arguments)`, and gives `result(*arguments)`."""
    spin = gpu.function("spin")

    def kernel(*arguments):
        gpu.make_current()
        driver.cuLaunchKernel(
            spin, 1, 1, 1, 1, 1, 1, 0, stream, ((ns(*arguments),), (ctypes.c_longlong,)), 0
        )
        return result(*arguments)

    # The line that counts is then the program's, as it is for an operator in C++.
    kernel.__code__ = kernel.__code__.replace(co_filename="site-packages/torch/kernel.py")
    _LIBRARY.impl(operator, kernel, "CPU")


gpu = Gpu()
stream = gpu.stream()
# A product takes a microsecond for each multiply-add.
launch_in(
    "mm", lambda a, b: a.new_ones(len(a), b.shape[1]), lambda a, b: 1000 * a.numel() * b.shape[1]
)
