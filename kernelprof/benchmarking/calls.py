"""`bench`, and the checks of what it and `sweep` are given."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.case import Case
from kernelprof.benchmarking.sampling import Settings, measure
from kernelprof.capture.adapters import adapter_for
from kernelprof.capture.decorated import Decorated, check_callable
from kernelprof.capture.kernel import Work, fixed_amount
from kernelprof.capture.labels import checked_name
from kernelprof.capture.options import check_toolkit
from kernelprof.common.errors import UsageError

_AUTOTUNING_SECONDS = 0.1


def checked_settings(
    toolkit: str, cache: str, max_seconds: float, precision: float, stream: int | None
) -> Settings:
    if cache not in ("cold", "warm"):
        raise UsageError(f'cache must be "cold" or "warm", not {cache!r}')
    for name, value in (("max_seconds", max_seconds), ("precision", precision)):
        if not isinstance(value, Real) or not 0 < float(value) < math.inf:
            raise UsageError(f"{name} must be a number above 0, not {value!r}")
    if not isinstance(stream, int | None):
        raise UsageError(f"stream must be a stream's handle, an integer, not {stream!r}")
    return Settings(check_toolkit(toolkit), cache, max_seconds, precision, stream)


def make_case(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    setup: Callable[[], Any] | None = None,
    bytes: Work = None,
    flops: Work = None,
) -> Case:
    """What is not given is taken from `fn`'s decorator, if it has one."""
    if not isinstance(args, tuple | list):
        raise UsageError(
            f"args must be a tuple of arguments, not a {type(args).__name__}; write (x,)"
        )
    check_callable(fn)
    if setup is not None and not callable(setup):
        raise UsageError(f"setup must be a function of no arguments, not {setup!r}")
    kwargs = dict(kwargs or {})
    decoration = fn._kp_decoration if type(fn) is Decorated else None
    target = fn.__wrapped__ if type(fn) is Decorated else fn
    adapter = decoration.adapter if decoration else adapter_for(fn)

    def amount(what: str, given: Work) -> float | None:
        if given is None and decoration:
            given = decoration.work_functions.get(what) or getattr(decoration.label, what)
        if callable(given):
            positional, keywords = adapter.kernel_arguments(target, tuple(args), kwargs)
            given = given(*positional, **keywords)
        return fixed_amount(what, given)

    default = decoration.label.name if decoration else adapter.name(fn)
    return Case(
        checked_name(default if name is None else name),
        functools.partial(target, *args, **kwargs) if args or kwargs else target,
        setup,
        amount("bytes", bytes),
        amount("flops", flops),
    )


def bench(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    setup: Callable[[], Any] | None = None,
    cache: str = "cold",
    max_seconds: float = 2,
    bytes: Work = None,
    flops: Work = None,
    name: str | None = None,
    precision: float = 0.01,
    toolkit: str = "auto",
    stream: int | None = None,
) -> Benchmark:
    """Time `fn(*args, **kwargs)` until its median is known to `precision`, or for `max_seconds`.

    For a Numba or Triton kernel, `fn` is `kernel[grid, ...]`. The first call, which may compile,
    is not timed. `setup()` runs before every call, outside the timing; without it, inputs that the
    call changes are restored if its time depends on them. Then, unless `cache` is "warm", the GPU's
    L2 cache is emptied. `bytes` and `flops` are those of one call. A call that launches nothing is
    timed on the host. `stream` matters only where events must stand in for CUPTI: it is the handle
    of the stream that `fn` uses, if not the current one.
    """
    settings = checked_settings(toolkit, cache, max_seconds, precision, stream)
    case = make_case(fn, args, kwargs, name=name, setup=setup, bytes=bytes, flops=flops)
    return measure([case], settings)[0]


def do_bench(fn: Callable[[], Any], quantiles: Sequence[float] | None = None) -> Any:
    """A timer for Triton's autotuner: `triton.autotune(..., do_bench=kernelprof.do_bench)`.

    It returns those quantiles of the call's time, or else the median, in milliseconds.
    """
    # The autotuner restores the inputs itself, so a setup that does nothing spares their copies.
    samples = bench(fn, setup=lambda: None, max_seconds=_AUTOTUNING_SECONDS).samples_ns
    return (np.quantile(samples, 0.5 if quantiles is None else quantiles) / 1e6).tolist()
