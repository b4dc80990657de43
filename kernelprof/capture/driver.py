"""Driver calls from Python, for the few places that use the GPU themselves."""

from typing import Any

from kernelprof import _core, native
from kernelprof.common.errors import ToolkitError


def call(function: str, *args: Any) -> Any:
    """Calls the driver's function of that name, and returns its first result if it has one."""
    # Not at the top: the decorator imports this module, and must not load the bindings.
    from cuda.bindings import driver

    status, *results = getattr(driver, function)(*args)
    if status:
        raise ToolkitError(f"{function} failed with {status.name}")
    return results[0] if results else None


def has_context() -> bool:
    """Whether this thread has used a GPU."""
    return native.has_driver() and _core.cuda_initialized() and bool(int(call("cuCtxGetCurrent")))
