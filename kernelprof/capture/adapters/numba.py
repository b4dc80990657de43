"""Numba's CUDA kernels and CPU functions."""

import os
import sys
from typing import Any, ClassVar

from kernelprof._core import LaunchConfig, ScopeKind
from kernelprof.capture.adapters.adapter import Adapter, Args, Kwargs
from kernelprof.capture.events import EventTimer, dim3
from kernelprof.capture.hooks import Function

_PER_THREAD_STREAM = 2


def _timed_launch(events: EventTimer, launch: Function) -> Function:
    """Wrap the innermost launch, which compilation and the copies of host arrays surround."""
    per_thread = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "0") != "0"
    default_stream = _PER_THREAD_STREAM if per_thread else 0

    def wrapper(stream: Any, config: Any, kernel: Any, *args: Any) -> Any:
        if not events.profiler.current_scope():
            return launch(stream, config, kernel, *args)
        return events.time_launch(
            lambda: LaunchConfig(
                int(kernel.handle),
                dim3(config.grid),
                dim3(config.block),
                config.shmem_size or 0,
                int(stream.handle) or default_stream,
            ),
            lambda: launch(stream, config, kernel, *args),
        )

    return wrapper


class NumbaCuda(Adapter):
    classes = (
        "numba.cuda.dispatcher:CUDADispatcher",
        "numba.cuda.dispatcher:ForAll",
        "numba.cuda.dispatcher:_LaunchConfiguration",
    )
    language = "numba"
    kind = ScopeKind.KERNEL
    launcher_methods = ("configure", "forall", "specialize")
    compilers = (
        "numba.cuda.dispatcher:CUDADispatcher._compile_for_args",
        "numba.cuda.dispatcher:CUDADispatcher.compile",
    )
    event_hooks: ClassVar = {"numba.cuda.dispatcher:launch": _timed_launch}

    def name(self, obj: Any) -> str:
        return super().name(getattr(obj, "dispatcher", obj))

    def source(self, obj: Any) -> tuple[str, int] | None:
        return super().source(getattr(obj, "dispatcher", obj))

    def launch_shape(self, target: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Any]:
        return getattr(target, "griddim", None), getattr(target, "blockdim", None)

    def call_kernel(self, events: EventTimer, target: Any, args: Args, kwargs: Kwargs) -> Any:
        if not hasattr(sys.modules["numba.cuda.dispatcher"], "launch"):
            events.profiler.warn(
                "timing_failed",
                "This Numba's launches cannot be timed with events. Upgrade numba-cuda, or use "
                "the cupti toolkit.",
            )
        return target(*args, **kwargs)


class NumbaCpu(Adapter):
    classes = (
        "numba.core.dispatcher:Dispatcher",
        "numba.np.ufunc.dufunc:DUFunc",
        "numba.np.ufunc.gufunc:GUFunc",
        "numpy:ufunc",
    )
    hides_launches = False
    compilers = (
        "numba.core.dispatcher:_DispatcherBase._compile_for_args",
        "numba.core.dispatcher:_DispatcherBase.typeof_pyval",  # imports modules on first use
        "numba.core.dispatcher:Dispatcher.compile",
        "numba.np.ufunc.dufunc:DUFunc._compile_for_args",
        "numba.np.ufunc.gufunc:GUFunc.add",
        "numba.np.ufunc.gufunc:GUFunc.build_ufunc",
    )
