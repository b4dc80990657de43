"""Calls of a library on float64 arrays, by the types of their arguments or their kernels' names.

Where other work is narrower, that may be an accident. At stake is their time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kernelprof.common.units import duration
from kernelprof.model.finding import Finding
from kernelprof.model.library import library_kernel
from kernelprof.model.operator import items, shapes_in
from kernelprof.rules.callers import Callers
from kernelprof.rules.callers.by_name import has_fault
from kernelprof.rules.launch.library_call import SINGLE_PRECISION
from kernelprof.rules.registry import rule

if TYPE_CHECKING:
    from kernelprof.analysis.uses import Work


def _is_float64(work: Work) -> bool:
    if not (work.is_kernel and (operator := work.site.operator) and operator.types):
        return has_fault("Float64 Operation", work)
    types = items(operator.types)
    if not operator.shapes:  # CuPy's, which end with that of the result
        return types[-1:] == ["float64"]
    # PyTorch gives a Python float as a double with no axes.
    shapes = shapes_in(operator.shapes)
    return any(kind == "double" and shape for kind, shape in zip(types, shapes, strict=False))


def _is_narrower(work: Work) -> bool:
    kernel = library_kernel(work.name) if work.is_kernel else None
    return bool(kernel and kernel.precision and not _is_float64(work))


@rule(name="Float64Arrays", scope="callers", order=30)
def check(callers: Callers) -> Iterator[Finding]:
    times, narrower = callers.times(_is_float64), sum(callers.times(_is_narrower).values())
    message = f"Operations on float64 arrays take {duration(sum(times.values()))}."
    if narrower > sum(times.values()) / 10:
        message += (
            f" Those on narrower types take {duration(narrower)}, so this may be an accident."
        )
    return callers.located(
        times, Finding(title="Float64 Arrays", message=message, fix=SINGLE_PRECISION)
    )
