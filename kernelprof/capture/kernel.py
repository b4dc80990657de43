"""The `kernel` decorator."""

import functools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeVar, overload

from kernelprof.capture import registry, session
from kernelprof.capture.adapters import adapter_for
from kernelprof.capture.adapters.cuda_core import CudaCore
from kernelprof.capture.adapters.triton import Triton
from kernelprof.capture.decorated import Decorated, Decoration, check_callable, decorate
from kernelprof.capture.labels import checked_name, label_id
from kernelprof.common.errors import UsageError
from kernelprof.model.label import Label

Kernel = TypeVar("Kernel")
Work = float | Callable[..., float] | None


@overload
def kernel(
    obj: None = None, /, name: str | None = None, *, bytes: Work = None, flops: Work = None
) -> Callable[[Kernel], Kernel]: ...
@overload
def kernel(
    obj: Kernel, /, name: str | None = None, *, bytes: Work = None, flops: Work = None
) -> Kernel: ...
def kernel(
    obj: Any = None, /, name: str | None = None, *, bytes: Work = None, flops: Work = None
) -> Any:
    """Mark a Numba, CuPy, Triton or cuda.core kernel, or any callable, for profiling.

    Write `@kernel`, `@kernel(name=...)` or `kernel(obj, name=...)`, outside the framework's own
    decorator. `bytes` and `flops` declare the work of one launch: numbers, or functions of the
    kernel's arguments. Outside a profile the result only passes calls on.
    """
    if obj is None:
        return functools.partial(kernel, name=name, bytes=bytes, flops=flops)
    if isinstance(obj, str):
        raise UsageError(f"give the name by keyword: kernel(name={obj!r})")
    if type(obj) is Decorated and not obj._kp_decoration.is_region:
        obj = obj.__wrapped__  # decorating again replaces the first decoration
    adapter = adapter_for(obj)
    if not isinstance(adapter, CudaCore | Triton):  # these are launched, not called
        check_callable(obj)
    work = {"bytes": bytes, "flops": flops}
    label = Label(
        checked_name(adapter.name(obj) if name is None else name),
        adapter.source(obj),
        adapter.language,
        **{what: fixed_amount(what, amount) for what, amount in work.items()},
    )
    functions = {what: amount for what, amount in work.items() if callable(amount)}
    if isinstance(adapter, CudaCore):
        if functions:
            raise UsageError("for a cuda.core kernel, bytes and flops must be numbers")
        adapter.label(obj, label_id(label))
        if session.current:
            session.current.scopes.watch_launches()
        return obj
    if session.current:
        session.current.scopes.hooks.refresh()
    decorated = decorate(obj, Decoration(label, adapter, work_functions=functions))
    registry.register(decorated)
    return decorated


def fixed_amount(what: str, amount: Work) -> float | None:
    if amount is None or callable(amount):
        return None
    if not isinstance(amount, Real) or not 0 <= float(amount) < math.inf:
        raise UsageError(
            f"{what} must be a number of at least 0, or a function of the arguments, not {amount!r}"
        )
    return float(amount)
