"""CuPy's kernel classes."""

import sys
from typing import Any, ClassVar

from kernelprof import _core
from kernelprof._core import LaunchConfig, ScopeKind
from kernelprof.capture.adapters.adapter import Adapter, Args, Kwargs
from kernelprof.capture.events import EventTimer, dim3
from kernelprof.common.instances import is_instance

_JIT_KERNEL = "cupyx.jit._interface:_JitRawKernel"
_LAUNCH_PARAMETERS = ("grid", "block", "args", "shared_mem", "stream")


def current_stream() -> int | None:
    """Returns CuPy's current stream, or None if the program has no CuPy."""
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return None
    # Asking would initialise CUDA, and before that there is no other stream.
    return int(cupy.cuda.get_current_stream().ptr) if _core.cuda_initialized() else 0


def _stream_handle(stream: Any) -> int:
    return int(stream.ptr) if stream is not None else current_stream() or 0


class _CupyKernel(Adapter):
    language = "cupy"
    kind: ClassVar[ScopeKind | None] = ScopeKind.KERNEL
    compilers = ("cupy.cuda.compiler:_compile_module_with_cache", "cupyx.jit._compile:transpile")

    def name(self, obj: Any) -> str:
        # A RawModule's template instance has a mangled name.
        return _core.readable_name(obj.name)


class CupyArrayKernel(_CupyKernel):
    """CuPy's array kernels, which compile inside the call and show no launch shape."""

    classes: ClassVar[tuple[str, ...]] = (
        "cupy:ElementwiseKernel",
        "cupy:ReductionKernel",
        "cupy:ufunc",
    )

    def call_kernel(self, events: EventTimer, target: Any, args: Args, kwargs: Kwargs) -> Any:
        def launched(result: Any) -> bool:
            outputs = result if isinstance(result, tuple) else (result,)
            if result is None:  # the kernel wrote to its arguments
                outputs = args[-1:]
            return kwargs.get("size") != 0 and any(getattr(out, "size", 1) for out in outputs)

        return events.time_launch(
            lambda: LaunchConfig(stream=_stream_handle(kwargs.get("stream"))),
            lambda: target(*args, **kwargs),
            launched,
        )


class CupyFusion(CupyArrayKernel):
    classes = ("cupy._core.fusion:Fusion",)
    kind = None
    hides_launches = False

    def kind_of_call(self, args: Args) -> ScopeKind:
        on_gpu = any(is_instance(arg, "cupy:ndarray") for arg in args)
        return ScopeKind.KERNEL if on_gpu else ScopeKind.FUNCTION


class CupyRawKernel(_CupyKernel):
    """CuPy's raw kernels, called as `k(grid, block, args)` or, if jitted, `k[grid, block]`."""

    classes = ("cupy:RawKernel", _JIT_KERNEL)

    def name(self, obj: Any) -> str:
        return str(obj._func.__name__) if is_instance(obj, _JIT_KERNEL) else super().name(obj)

    def _arguments(self, target: Any, args: Args, kwargs: Kwargs) -> Kwargs:
        if any(is_instance(target, cls) for cls in self.classes):
            return dict(zip(_LAUNCH_PARAMETERS, args, strict=False)) | kwargs
        return {"args": args} | kwargs

    def launch_shape(self, target: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Any]:
        given = self._arguments(target, args, kwargs)
        return (dim3(given["grid"]), dim3(given["block"])) if "grid" in given else (None, None)

    def kernel_arguments(self, target: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        return tuple(self._arguments(target, args, kwargs)["args"]), {}

    def call_kernel(self, events: EventTimer, target: Any, args: Args, kwargs: Kwargs) -> Any:
        def describe() -> LaunchConfig:
            given = self._arguments(target, args, kwargs)
            # Reading `.kernel` compiles, which keeps that out of the first launch's time.
            function = target.kernel.ptr if is_instance(target, "cupy:RawKernel") else 0
            return LaunchConfig(
                function,
                dim3(given.get("grid", (0, 0, 0))),
                dim3(given.get("block", (0, 0, 0))),
                given.get("shared_mem", 0),
                _stream_handle(given.get("stream")),
            )

        return events.time_launch(describe, lambda: target(*args, **kwargs))
