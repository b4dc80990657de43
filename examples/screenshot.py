"""Writes the report that the README shows, with no GPU: screenshot.py [OUTPUT]"""

import sys

import cpu_kernels
import numpy as np

import kernelprof as kp

x, y = (np.full(1 << 20, 0.5, np.float32) for _ in range(2))
cpu_kernels.saxpy(np.float32(2), x, y)  # compiling is not what is being measured
cpu_kernels.polynomial(32, x, y)

with kp.profile("host", cpu=True) as p:
    for _ in range(40):
        with kp.region("step"):
            with kp.region("load"):
                x[:] = np.random.default_rng().random(x.size)
            cpu_kernels.saxpy(np.float32(2), x, y)
            cpu_kernels.polynomial(32, x, y)

p.report(sys.argv[1] if sys.argv[1:] else "screenshot.html", overwrite=True)
