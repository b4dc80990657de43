"""One call in, advice out."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kernelprof.api.live import profile
from kernelprof.capture.decorated import Decorated, check_callable
from kernelprof.capture.kernel import kernel
from kernelprof.common.errors import UsageError
from kernelprof.common.text import printable

if TYPE_CHECKING:
    from kernelprof.rules.advice import Advice


def explain(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    once: bool = False,
) -> Advice:
    """Call `fn(*args, **kwargs)`, and say what bounds the kernels that it launches.

    For a Numba kernel, `fn` is `kernel[grid, block]`. If the first counters call for more, `fn` is
    called a second time, with its side effects; a line on standard error says so beforehand. With
    `once`, it is called exactly once, and every counter is read, which takes more replay passes.
    """
    if not isinstance(args, tuple | list):
        raise UsageError(
            f"args must be a tuple of arguments, not a {type(args).__name__}; write (x,)"
        )
    check_callable(fn)
    call: Any = fn if type(fn) is Decorated else kernel(fn)
    name = call._kp_decoration.label.name
    # "auto" stops by itself, after two launches of each shape; with "advice", after one.
    with profile(metrics="advice,auto" if once else "auto", metric_limit=None) as p:
        if p.reads_counters and not once:
            print(
                f"kernelprof: {printable(name)} will be called twice if its first counters call "
                "for more. Pass once=True if it must not be.",
                file=sys.stderr,
            )
        call(*args, **(kwargs or {}))
        if again := p.wants_another_launch():
            call(*args, **(kwargs or {}))
    advice = p.advice(timeline=False)
    if again:
        advice.notes.append(f"{name} was called twice.")
    return advice
