"""Products on the tensor cores whose rows are no multiple of 16 bytes.

Either the kernel's name says so, or it is a 16-bit product whose inner size or width is 16 or more
and no multiple of 8. At stake is the time of these products. The finding gives the shapes of the
costliest.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kernelprof.common.units import duration
from kernelprof.hardware import tensor_cores
from kernelprof.hardware.operator_work import factors, work_of
from kernelprof.model.finding import Finding
from kernelprof.model.operator import Shape
from kernelprof.rules.callers import Callers
from kernelprof.rules.callers.by_name import has_fault
from kernelprof.rules.launch.library_call import PAD_THE_SHAPES
from kernelprof.rules.registry import rule

if TYPE_CHECKING:
    from kernelprof.analysis.uses import Work

MULTIPLE, LEAST_SIZE = 8, 16


def _is_misaligned(work: Work) -> bool:
    if has_fault("Misaligned Product", work):
        return True
    needs, shapes, device = work_of(work.site.operator), factors(work.site.operator), work.device
    if not (work.is_kernel and needs and shapes and needs.precision in ("fp16", "bf16")):
        return False
    has_tensor_cores = tensor_cores.speed_ratio(
        device.compute_capability if device else None, device
    )
    return bool(has_tensor_cores) and any(n >= LEAST_SIZE and n % MULTIPLE for n in shapes[1][-2:])


@rule(name="MisalignedSizes", scope="callers", order=20)
def check(callers: Callers) -> Iterator[Finding]:
    times = callers.times(_is_misaligned)
    message = (
        f"Products whose rows are no multiple of 16 bytes take {duration(sum(times.values()))}."
    )
    by_shapes: Counter[tuple[Shape, Shape]] = Counter()
    for work, time in times.items():
        if shapes := factors(work.site.operator):
            by_shapes[shapes] += time
    for (left, right), _ in by_shapes.most_common(1):
        odd = dict.fromkeys(str(n) for n in (*left[-2:], right[-1]) if n % MULTIPLE)
        message += f" The costliest is {list(left)} by {list(right)}"
        message += f", where the odd size is {' or '.join(odd)}." if odd else "."
    return callers.located(
        times, Finding(title="Misaligned Sizes", message=message, fix=PAD_THE_SHAPES)
    )
