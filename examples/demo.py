"""Profiles two kernels: on the GPU if there is one, and otherwise their CPU twins."""

import numpy as np

import kernelprof as kp

with kp.profile() as probe:
    pass

if probe.toolkit == "host":
    print("There is no usable GPU, so these are the kernels' Numba CPU twins.\n")
    import cpu_kernels as kernels

    size, degree = 1 << 20, 32
else:
    import cuda_kernels as kernels

    size, degree = 1 << 24, 1024

metrics = "auto" if probe.toolkit == "cupti" else None
with kp.profile(metrics=metrics, metric_limit=2) as p:
    with kp.region("upload"):
        x, y = (kernels.upload(np.full(size, 0.5, np.float32)) for _ in range(2))
    for _ in range(20):
        with kp.region("step"):
            kernels.launch(kernels.saxpy, np.float32(2), x, y)
            kernels.launch(kernels.polynomial, degree, x, y)

p.summary()
if metrics:
    print(f"\nAdvice\n{p.advice()}")
