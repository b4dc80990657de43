"""A GPU kernel profiler: how long a kernel took, why, and what to change."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kernelprof import metrics, rules, taichi, testing
    from kernelprof.api.compare import compare
    from kernelprof.api.explain import explain
    from kernelprof.api.live import profile
    from kernelprof.api.load import load
    from kernelprof.api.profile import Profile
    from kernelprof.benchmarking.benchmark import Benchmark
    from kernelprof.benchmarking.calls import bench, do_bench
    from kernelprof.benchmarking.check_result import Check
    from kernelprof.benchmarking.checking import check
    from kernelprof.benchmarking.comparison import Comparison
    from kernelprof.benchmarking.sweeping import Sweep, sweep
    from kernelprof.benchmarking.tune_result import Tuning
    from kernelprof.benchmarking.tuning import tune
    from kernelprof.capture.detach import detach
    from kernelprof.capture.kernel import kernel
    from kernelprof.capture.kernel_profiler import KernelProfiler
    from kernelprof.capture.region import region
    from kernelprof.capture.schedule import schedule
    from kernelprof.common.errors import (
        CompileError,
        FormatError,
        KernelprofError,
        MismatchError,
        ToolkitError,
        UnknownNameError,
        UsageError,
    )
    from kernelprof.compiled.inspecting import inspect, occupancy
    from kernelprof.compiled.inspection import Inspection
    from kernelprof.model.finding import Diagnosis, Finding
    from kernelprof.model.notice import Notice
    from kernelprof.rules.advice import Advice
    from kernelprof.rules.registry import rule

__version__ = "0.1.0"

__all__ = [
    "Advice",
    "Benchmark",
    "Check",
    "Comparison",
    "CompileError",
    "Diagnosis",
    "Finding",
    "FormatError",
    "Inspection",
    "KernelProfiler",
    "KernelprofError",
    "MismatchError",
    "Notice",
    "Profile",
    "Sweep",
    "ToolkitError",
    "Tuning",
    "UnknownNameError",
    "UsageError",
    "bench",
    "check",
    "compare",
    "detach",
    "do_bench",
    "explain",
    "inspect",
    "kernel",
    "load",
    "metrics",
    "occupancy",
    "profile",
    "region",
    "rule",
    "rules",
    "schedule",
    "sweep",
    "taichi",
    "testing",
    "tune",
]

# Names are imported on first use, so that importing the package costs nothing.
_HOMES = {
    "api.compare": ("compare",),
    "api.explain": ("explain",),
    "api.live": ("profile",),
    "api.load": ("load",),
    "api.profile": ("Profile",),
    "benchmarking.benchmark": ("Benchmark",),
    "benchmarking.calls": ("bench", "do_bench"),
    "benchmarking.check_result": ("Check",),
    "benchmarking.checking": ("check",),
    "benchmarking.comparison": ("Comparison",),
    "benchmarking.sweeping": ("Sweep", "sweep"),
    "benchmarking.tune_result": ("Tuning",),
    "benchmarking.tuning": ("tune",),
    "capture.detach": ("detach",),
    "capture.kernel": ("kernel",),
    "capture.kernel_profiler": ("KernelProfiler",),
    "capture.region": ("region",),
    "capture.schedule": ("schedule",),
    "compiled.inspecting": ("inspect", "occupancy"),
    "compiled.inspection": ("Inspection",),
    "common.errors": (
        "CompileError",
        "FormatError",
        "KernelprofError",
        "MismatchError",
        "ToolkitError",
        "UnknownNameError",
        "UsageError",
    ),
    "rules.advice": ("Advice",),
    "model.finding": ("Diagnosis", "Finding"),
    "model.notice": ("Notice",),
    "rules.registry": ("rule",),
}


def _find(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    return importlib.import_module(f"{__name__}.{name}")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from kernelprof.common.errors import NoCoreError

    try:
        value = _find(name)
    except NoCoreError as error:
        from kernelprof.capture.no_core import substitute

        value = substitute(name, error)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
