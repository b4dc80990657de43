"""The checks of `kernelprof doctor`. Unlike a profile, they initialise CUDA."""

import contextlib
import os
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from kernelprof import _core, native
from kernelprof.capture import survey
from kernelprof.capture.cpu import support
from kernelprof.capture.driver import call
from kernelprof.capture.kernel_profiler import KernelProfiler
from kernelprof.common.errors import KernelprofError, ToolkitError
from kernelprof.hardware.metric_names import DURATION

_EMPTY_KERNEL = (
    b".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry probe() { ret; }\n\0"
)

_RIVAL_VARIABLES = (
    "CUDA_INJECTION64_PATH",
    "NV_COMPUTE_PROFILER_",
    "NSYS_PROFILING_",
    "NV_SANITIZER_",
)
_RIVAL_PROGRAMS = ("nv-hostengine", "dcgm-exporter", "ncu", "nsys")

#: These never fail, as GPU profiling needs none of them.
CPU_FACTS = {
    "CPU vector units": support.vector_units,
    "CPU sampling": support.sampling,
    "CPU counters": support.counters,
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    fix: str | None = None


def run_checks() -> list[Check]:
    checks = [_driver()]
    checks.append(_device() if checks[0].ok else _blocked("device", checks[0]))
    checks.append(_cupti())
    failed = next((check for check in checks if not check.ok), None)
    checks.append(_blocked("tracing", failed) if failed else _tracing())
    failed = next((check for check in checks if not check.ok), None)
    checks.append(_blocked("counter permission", failed) if failed else _counters())
    return [*checks, _rivals(), _numba(), *_cpu()]


def _blocked(name: str, cause: Check) -> Check:
    return Check(
        name, False, f"Not checked, as the {cause.name} check failed.", f"See {cause.name}."
    )


def _driver() -> Check:
    try:
        version = _core.driver_version()
    except ToolkitError as error:
        fix = (
            "Install NVIDIA's driver, or start the container with --gpus all. Without it, CPU "
            "kernels can still be timed and reports analysed."
        )
        return Check("driver", False, f"There is {error}.", fix)
    return Check("driver", True, f"It supports CUDA {version // 1000}.{version % 1000 // 10}.")


def _device() -> Check:
    try:
        call("cuInit", 0)
        devices = survey.devices()
    except ToolkitError as error:
        fix = "Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
        return Check("device", False, f"{error}.", fix)
    described = (
        f"{d.index}: {d.name}, compute capability {'.'.join(map(str, d.compute_capability or ()))}"
        for d in devices
    )
    return Check("device", True, "; ".join(described) + ".")


def _cupti() -> Check:
    try:
        path = native.load_cupti()
        version = _core.cupti_version()
    except ToolkitError as error:
        return Check("CUPTI", False, f"{error}.", f"{native.INSTALL_CUPTI}.")
    # Before CUDA 13 the number only counted releases.
    major = version // 10000 or 12
    detail = f"Version {version}, for CUDA {major}, at {path}."
    if native.has_driver() and _core.driver_version() // 1000 < major:
        fix = "Install kernelprof's cu12 extra in place of cu13, or update the driver."
        return Check("CUPTI", False, f"{detail} It is newer than the driver.", fix)
    return Check("CUPTI", True, detail)


def _probe(metrics: list[str]) -> tuple[_core.TracedRecord | None, str]:
    """Profile an empty kernel: its record if it was timed, and what went wrong."""
    try:
        call("cuCtxSetCurrent", call("cuDevicePrimaryCtxRetain", 0))
        kernel = call("cuModuleGetFunction", call("cuModuleLoadData", _EMPTY_KERNEL), b"probe")
        with KernelProfiler("cupti") as profiler:
            profiler.reinit_with_metrics(metrics)
            call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)
    except KernelprofError as error:
        return None, f"{error}."
    timed = (record for record in profiler.get_traced_records() if record.kernel_time is not None)
    return next(timed, None), " ".join(profiler.warnings) or "A test kernel left no record."


def _tracing() -> Check:
    record, problem = _probe([])
    if record:
        return Check("tracing", True, "CUPTI timed a test kernel.")
    fix = "Run without other profilers or debuggers. Until then, the event toolkit times kernels."
    return Check("tracing", False, problem, fix)


def _counters() -> Check:
    record, problem = _probe([DURATION])
    if record and record.metrics:
        return Check("counter permission", True, "A test kernel's counters were read.")
    fix = (
        "Counters need root, or the driver option NVreg_RestrictProfilingToAdminUsers=0, and no "
        "other program using them. Timing works without them."
    )
    return Check("counter permission", False, problem, fix)


def _rivals() -> Check:
    found = [f"{name} is set" for name in os.environ if name.startswith(_RIVAL_VARIABLES)]
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it may have ended
            program = (process / "comm").read_text(errors="replace").strip()
            if program in _RIVAL_PROGRAMS:
                found.append(f"{program} is running (pid {process.name})")
    if not found:
        return Check(
            "rival profilers", True, "None was found. Do not use torch.profiler alongside."
        )
    fix = (
        "A process has room for one CUPTI user, and a GPU for one reader of counters: run outside "
        "Nsight and compute-sanitizer, and pause DCGM with 'dcgmi profile --pause'."
    )
    return Check("rival profilers", False, "; ".join(found) + ".", fix)


def _numba() -> Check:
    try:
        numba_cuda, numpy = (metadata.version(name) for name in ("numba-cuda", "numpy"))
    except metadata.PackageNotFoundError:
        return Check("numba-cuda", True, "It is not installed, and only Numba kernels need it.")
    detail = f"numba-cuda {numba_cuda} with NumPy {numpy}"
    if _release(numba_cuda) <= (0, 30) and _release(numpy) >= (2, 5):
        fix = "Install 'numpy<2.5', or a newer numba-cuda."
        return Check("numba-cuda", False, f"{detail} cannot compile: np.row_stack is gone.", fix)
    return Check("numba-cuda", True, f"{detail}.")


def _cpu() -> list[Check]:
    return [Check(name, True, describe()) for name, describe in CPU_FACTS.items()]


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))
