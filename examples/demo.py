"""Profiles two kernels: demo.py [REPORTS]

With no GPU, it profiles their CPU twins, and then gives advice for a recording from a real one.
REPORTS is a folder of Nsight Compute reports to take that from, if we have none of our own.
"""

import sys
from pathlib import Path

import numpy as np

import kernelprof as kp

OUR_RECORDING = Path(__file__).with_name("demo.kprof.zip")


def advise_on_a_recording(reports: Path | None) -> None:
    # Transposes are the textbook case, and so the easiest advice to follow.
    found = sorted(reports.glob("*.ncu-rep")) if reports else []
    found.sort(key=lambda path: "transpose" not in path.name)
    if OUR_RECORDING.exists():
        path, origin = OUR_RECORDING, "kernelprof's own recording of the README's example"
    elif found:
        path, origin = found[0], "a report that Nsight Compute recorded"
    else:
        print("\nAdvice needs a GPU, or a recording from one: make demo REPORTS=FOLDER")
        return
    recording = kp.load(path)
    slowest = max(recording.kernels, key=lambda kernel: kernel.median_ns or 0)
    print(f"\nAdvice for the slowest kernel in {path.name},\n{origin}", end="")
    print(f" on {recording.devices[0].name}:" if recording.devices else ":")
    print(f"\n{recording.advice(kernel=slowest.name)}")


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
else:
    advise_on_a_recording(Path(sys.argv[1]) if sys.argv[1:] else None)
