"""Refuses a launch that cannot fit on the GPU, from its compiled code, before it is made."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from kernelprof.capture.adapters import adapter_for
from kernelprof.capture.events import dim3
from kernelprof.capture.hooks import Function, Hooks
from kernelprof.common import units
from kernelprof.common.instances import is_instance
from kernelprof.compiled.build import Request
from kernelprof.compiled.describe import describe
from kernelprof.compiled.frontends import frontend_for
from kernelprof.compiled.inspecting import unwrapped
from kernelprof.hardware.occupancy import MOST_BLOCK_THREADS, Demand, block_limits, capability_of

#: A block of so many threads has room for the most registers that a thread can have.
_ALWAYS_FITTING = 256


class CannotLaunchError(Exception):
    """Its message is the reason."""


def _obstacle(kernel: Any, args: Any, threads: int, dynamic_bytes: int) -> str | None:
    if threads > MOST_BLOCK_THREADS:
        return f"a block has at most {MOST_BLOCK_THREADS:,} threads, not {threads:,}"
    if (threads <= _ALWAYS_FITTING and not dynamic_bytes) or not (build := frontend_for(kernel)):
        return None
    try:
        [code] = describe(build(kernel, Request(None, args)))
    except Exception:  # the launch itself will say what is wrong
        return None
    shared = code.shared_bytes + dynamic_bytes
    limits = block_limits(
        capability_of(code.arch), Demand(threads, code.registers_per_thread, shared)
    )
    if threads > (code.most_threads or threads):
        return f"{code.name} allows blocks of at most {code.most_threads:,} threads"
    if not limits["registers"]:
        return f"{threads:,} threads of {code.registers_per_thread} registers do not fit in a block"
    if not limits["shared_memory"]:
        return f"{units.size(shared)} of shared memory do not fit in a block"
    return None


def _require(kernel: Any, args: Any, block: Any, dynamic_bytes: int) -> None:
    if obstacle := _obstacle(kernel, args, math.prod(dim3(block)), dynamic_bytes):
        raise CannotLaunchError(obstacle)


def _guarded(launch: Function) -> Function:
    def wrapper(configured: Any, *args: Any) -> Any:
        _require(configured.dispatcher, args, configured.blockdim, configured.sharedmem)
        return launch(configured, *args)

    return wrapper


@contextlib.contextmanager
def inspecting_launches(call: Callable[[], Any]) -> Iterator[None]:
    """Triton makes this check itself. A launch of CuPy's shows only if the call is its partial."""
    if isinstance(call, functools.partial) and is_instance(
        kernel := unwrapped(call.func), "cupy:RawKernel"
    ):
        _, block = adapter_for(kernel).launch_shape(kernel, call.args, call.keywords)
        _require(kernel, (), block or 1, call.keywords.get("shared_mem", 0))
    hooks = Hooks({"numba.cuda.dispatcher:_LaunchConfiguration.__call__": _guarded})
    hooks.refresh()
    try:
        yield
    finally:
        hooks.remove()
