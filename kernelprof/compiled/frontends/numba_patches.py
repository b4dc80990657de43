"""Lets numba-cuda compile for a GPU that need not exist. Other threads see no change.

Its public `compile` will not do: it leaves out a kernel's cap on registers, linked files and
link-time optimisation, and asks the driver about every device function.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from kernelprof.common.errors import ToolkitError
from kernelprof.hardware.occupancy import Capability

#: The signatures of kernels that were defined under `not_compiling`.
declared: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def in_this_thread(owner: Any, name: str, ours: Callable[..., Any]) -> Iterator[None]:
    original, thread = getattr(owner, name), threading.get_ident()

    def either(*args: Any, **kwargs: Any) -> Any:
        return (ours if threading.get_ident() == thread else original)(*args, **kwargs)

    setattr(owner, name, either)
    try:
        yield
    finally:
        setattr(owner, name, original)


def variant(capability: Capability) -> tuple[int, int, str]:
    """Returns Numba's own name for the compute capability that it compiles for."""
    return (*capability, "a" if capability >= (9, 0) else "")


@contextlib.contextmanager
def on_gpu(capability: Capability) -> Iterator[None]:
    from numba.cuda import codegen, dispatcher

    if not hasattr(codegen.CUDACodeLibrary, "get_ltoir") or not hasattr(dispatcher, "launch"):
        raise ToolkitError("inspecting Numba's kernels needs numba-cuda 0.30 or newer")
    device = SimpleNamespace(compute_capability=capability)
    with (
        dispatcher.global_compiler_lock,
        in_this_thread(dispatcher, "get_current_device", lambda: device),
        in_this_thread(
            codegen.CUDACodeLibrary, "_ensure_cc", lambda _, cc: cc or variant(capability)
        ),
    ):
        yield


@contextlib.contextmanager
def device_functions_with_lines() -> Iterator[None]:
    """Compiles the user's device functions afresh, and leaves no trace of that in them."""
    from numba.cuda.dispatcher import CUDADispatcher

    compile_device, seen = CUDADispatcher.compile_device, set()

    def afresh(function: Any, *args: Any, **kwargs: Any) -> Any:
        options = function.targetoptions
        is_numbas = (function.py_func.__module__ or "").partition(".")[0] == "numba"
        if function not in seen and not is_numbas:
            seen.add(function)
            for name, value in ("overloads", {}), ("targetoptions", with_lines(options)):
                stack.callback(setattr, function, name, getattr(function, name))
                setattr(function, name, value)
        return compile_device(function, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(in_this_thread(CUDADispatcher, "compile_device", afresh))
        yield


@contextlib.contextmanager
def not_compiling(capability: Capability) -> Iterator[None]:
    """Lets a module define kernels with signatures, which Numba would load on a GPU at once."""
    from numba.cuda.dispatcher import CUDADispatcher

    def declare(kernel: Any, types: Any) -> None:
        declared.setdefault(kernel, []).append(tuple(types))
        kernel.disable_compile = lambda: None  # it insists on having compiled something

    with on_gpu(capability), in_this_thread(CUDADispatcher, "compile", declare):
        yield


def with_lines(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"lineinfo": not options.get("debug")}
