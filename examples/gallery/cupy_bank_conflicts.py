"""Rows of 32 floats all start in one bank of shared memory, so a warp reads them one by one."""

import cupy
import numpy as np
from pair import Pair

import kernelprof as kp

N = 1 << 20

SOURCE = r"""
extern "C" __global__ void row_sums(const float* x, float* y) {
    __shared__ float rows[128][32 + PADDING];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    volatile float* row = rows[threadIdx.x];
    for (int k = 0; k < 32; ++k) row[k] = x[i] * k;  // <-
    float total = 0;
    for (int k = 0; k < 256; ++k) total += row[k % 32];  // <-
    y[i] = total;
}
"""
slow = kp.kernel(cupy.RawKernel(SOURCE, "row_sums", options=("-DPADDING=0",)), name="slow")
fixed = kp.kernel(cupy.RawKernel(SOURCE, "row_sums", options=("-DPADDING=1",)), name="fixed")


def arguments():
    return np.linspace(0, 1, N, dtype=np.float32), np.zeros(N, np.float32)


CAUSES = ("BankConflicts", "SharedMemoryConflicts", "UncoalescedSharedAccess")
PAIR = Pair(slow, fixed, CAUSES, arguments, N, slow_block=128, fixed_block=128)

if __name__ == "__main__":
    PAIR.show()
