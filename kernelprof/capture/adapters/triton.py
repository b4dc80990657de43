"""Triton's kernels, launched as `k[grid](*args)`."""

from typing import Any

from kernelprof._core import LaunchConfig, ScopeKind
from kernelprof.capture.adapters import torch
from kernelprof.capture.adapters.adapter import Adapter, Args, Kwargs
from kernelprof.capture.events import EventTimer


def _function(obj: Any) -> Any:
    """Autotuners and heuristics wrap the jitted kernel, and that the Python function."""
    while hasattr(obj, "fn"):
        obj = obj.fn
    return obj


class Triton(Adapter):
    classes = ("triton.runtime.jit:KernelInterface",)
    language = "triton"
    kind = ScopeKind.KERNEL
    compilers = ("triton.runtime.jit:JITFunction._do_compile",)
    tuners = ("triton.runtime.autotuner:Autotuner._bench",)

    def name(self, obj: Any) -> str:
        return super().name(_function(obj))

    def source(self, obj: Any) -> tuple[str, int] | None:
        return super().source(_function(obj))

    def call_kernel(self, events: EventTimer, target: Any, args: Args, kwargs: Kwargs) -> Any:
        return events.time_launch(
            lambda: LaunchConfig(stream=torch.current_stream() or 0),
            lambda: target(*args, **kwargs),
        )
