"""Operators that only move data, and that one line calls five times or more.

| title | the work is |
|---|---|
| Casts in a Loop | a copy on the GPU to another type |
| Layout Changes in a Loop | one that makes a view contiguous, or a transpose that cuDNN adds |
| Copies in a Loop | any other copy on the GPU, or a concatenation |
| Transfers in a Loop | a copy between the host and the GPU |

At stake is their time on the GPU.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kernelprof.common.units import duration
from kernelprof.model.finding import Finding
from kernelprof.model.operator import items, operator_of_kernel
from kernelprof.model.vocabulary import DOWNLOADS, UPLOADS
from kernelprof.rules.callers import Callers
from kernelprof.rules.callers.by_name import has_fault
from kernelprof.rules.launch.library_call import CHANNELS_LAST, CONTIGUOUS
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix

if TYPE_CHECKING:
    from kernelprof.analysis.uses import Work

LEAST_REPEATS = 5

CAST_ONCE = Fix(
    "cast once, before the loop",
    "Keep each array in the type in which it is used, or fuse the cast into the next operation.",
    pytorch="convert the weights and constants once; torch.compile fuses the other casts.",
    cupy="give dtype= when the array is made, and use astype(copy=False).",
)
COPY_LESS = Fix(
    "work in place instead of copying",
    "Write results straight into one buffer that is made before the loop, or swap two buffers.",
    pytorch="pass out= a slice of the buffer, instead of calling clone() or torch.cat().",
    cupy="pass out= a slice of the buffer, instead of calling copy() or cupy.concatenate().",
)
STAY_ON_THE_GPU = Fix(
    "transfer once, or ahead of time",
    "Send what does not change once, and fetch results at the end. Send new data ahead, from "
    "pinned memory and on a stream of its own, so that kernels hide it.",
    pytorch="call .to(device, non_blocking=True) on another stream, one batch ahead.",
    cupy="call cupy.asarray() before the loop, and .get() after it.",
)

_LAYOUT = "Layout Changes"
_FIXES = {
    "Casts": CAST_ONCE,
    _LAYOUT: CONTIGUOUS,
    "Copies": COPY_LESS,
    "Transfers": STAY_ON_THE_GPU,
}
_COPIES = (
    "aten::copy_",
    "cupy.copy",
    "cupy.copyto",
    "cupy.ndarray.copy",
    "cupy.ndarray.__setitem__",
)
_JOINS = ("aten::cat", "cupy.concatenate")


def _kind(work: Work) -> str | None:
    if has_fault("Layout Conversion", work):
        return _LAYOUT
    if not (operator := work.site.operator):
        return None
    if not work.is_kernel and work.name in (*UPLOADS, *DOWNLOADS):
        return "Transfers"
    # CuPy's kernel has the types, whatever function asked for it.
    own = work.is_kernel and operator_of_kernel(work.name)
    if operator.name not in _COPIES and not (own and own.name == "cupy.copy"):
        return "Copies" if operator.name in _JOINS else None
    types, parent = items((own or operator).types)[:2], work.site.parent and work.site.parent.name
    if types[:1] != types[1:] if types else parent == "aten::_to_copy":
        return "Casts"
    # PyTorch copies a contiguous tensor without a kernel.
    is_layout = (work.is_kernel and parent == "aten::clone") or "contiguous" in operator.name
    return _LAYOUT if is_layout else "Copies"


@rule(name="RepeatedCopies", scope="callers", order=50)
def check(callers: Callers) -> Iterator[Finding]:
    kinds = {work: kind for work in callers.work if (kind := _kind(work))}
    repeats: Counter[tuple[str, str | None]] = Counter()
    for work, kind in kinds.items():
        repeats[kind, work.site.where] += callers.work[work].count
    found: defaultdict[str, dict[Work, int]] = defaultdict(dict)
    for work, kind in kinds.items():
        if repeats[kind, work.site.where] >= LEAST_REPEATS:
            found[kind][work] = callers.work[work].gpu_ns
    for kind, times in found.items():
        is_cudnns = has_fault("Layout Conversion", max(times, key=times.__getitem__))
        count = sum(callers.work[work].count for work in times)
        finding = Finding(
            title=f"{kind} in a Loop",
            message=f"{count:,} {kind.lower()} take {duration(sum(times.values()))}.",
            fix=CHANNELS_LAST if is_cudnns else _FIXES[kind],
        )
        yield from callers.located(times, finding)
