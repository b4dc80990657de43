"""One call in, advice out."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kernelprof.api.live import LiveProfile, twins_adder
from kernelprof.capture.decorated import Decorated, check_callable
from kernelprof.capture.kernel import kernel
from kernelprof.capture.options import check_counters
from kernelprof.capture.session import Tracing
from kernelprof.capture.windows import Plan
from kernelprof.common.errors import UsageError
from kernelprof.common.text import printable

if TYPE_CHECKING:
    from kernelprof.rules.advice import Advice

#: One is sampled, and one patched.
_CALLS_FOR_LINES = 2
_ONE_OR_TWO = "twice if its first counters call for more. Pass once=True if it must not be."
_THREE_OR_FOUR = "3 times, or 4 if its first counters call for more."


def explain(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    once: bool = False,
    lines: bool = False,
) -> Advice:
    """Call `fn(*args, **kwargs)`, and say what bounds the kernels that it launches.

    For a Numba kernel, `fn` is `kernel[grid, block]`. If the first counters call for more, `fn` is
    called a second time, with its side effects; a line on standard error says so beforehand. With
    `once`, it is called exactly once, and every counter is read, which takes more replay passes.

    With `lines`, it is called twice more, to sample its instructions and to count their traffic.
    Findings then name the lines that cause them, and the advice has the kernels' `lines`.
    """
    if not isinstance(args, tuple | list):
        raise UsageError(
            f"args must be a tuple of arguments, not a {type(args).__name__}; write (x,)"
        )
    if once and lines:
        raise UsageError("counters and lines cannot come from the same call: drop once or lines")
    check_callable(fn)
    call: Any = fn if type(fn) is Decorated else kernel(fn)
    name = call._kp_decoration.label.name
    # "auto" stops by itself, after two launches of each shape; with "advice", after one.
    counters = check_counters("advice,auto" if once else "auto", None, 0, None)
    counters = replace(counters, sampled_launches=int(bool(lines)))
    tracing = Tracing(add_lines=twins_adder(lines))
    with LiveProfile(Plan("auto", counters, tracing, None, None, False)) as p:
        for_lines = _CALLS_FOR_LINES if lines and p.reads_counters else 0
        if p.reads_counters and not once:
            warning = _THREE_OR_FOUR if for_lines else _ONE_OR_TWO
            print(f"kernelprof: {printable(name)} will be called {warning}", file=sys.stderr)
        call(*args, **(kwargs or {}))
        more = p.wants_another_launch() + for_lines
        for _ in range(more):
            call(*args, **(kwargs or {}))
    advice = p.advice(timeline=False)
    if more:
        advice.notes.append(f"{name} was called {f'{more + 1} times' if more > 1 else 'twice'}.")
    if lines:
        try:
            advice.lines = p.lines()
        except UsageError as error:
            advice.notes += [] if str(error) in " ".join(advice.notes) else [f"No lines: {error}."]
    return advice
