"""An operator's rate of arithmetic or of traffic, against its GPU's peak."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelprof.analysis.uses import Amounts, Work
from kernelprof.hardware.operator_work import OperatorWork, work_of
from kernelprof.hardware.peaks import peaks_of
from kernelprof.model.device import Device
from kernelprof.model.library import library_kernel

#: Clocks may run a little above the rated ones. Beyond that, the data came from a cache.
_MOST_SHARE = 1.1


class Needed(NamedTuple):
    """What some calls needed, and the time that it would take at the peak."""

    flops: int | None = None
    bytes: int | None = None
    precision: str | None = None
    least_ns: float | None = None
    #: Winograd's method and the FFT convolve in fewer operations than are counted.
    may_beat_the_peak: bool = False

    def share_of_peak(self, gpu_ns: int) -> float | None:
        share = self.least_ns / gpu_ns if self.least_ns and gpu_ns else None
        return share if self.may_beat_the_peak or (share or 0) <= _MOST_SHARE else None


def needed(calls: Mapping[Work, Amounts]) -> Needed:
    """The `calls` are all the work of one operator with one set of arguments."""
    first = next(iter(calls))
    if any(work.is_left_out or work.is_replay for work in calls):
        return Needed()
    if not any(work.is_kernel for work in calls):
        return Needed(bytes=sum(amounts.bytes for amounts in calls.values()) or None)
    each, count = (
        work_of(first.site.operator, first.site.parent),
        sum(it.calls for it in calls.values()),
    )
    if not each or not count:
        return Needed()
    flops, moved = (None if it is None else it * count for it in (each.flops, each.bytes))
    kernels = [work.name for work in calls if work.is_kernel]
    precision, peaks = _precision(each, kernels, first.device), peaks_of(first.device)
    amount, peak = (
        (moved, peaks.bandwidth) if flops is None else (flops, peaks.flops.get(precision or ""))
    )
    is_of_one_kind = len({work.device and work.device.name for work in calls}) == 1
    least_ns = amount / peak * 1e9 if amount is not None and peak and is_of_one_kind else None
    return Needed(flops, moved, precision, least_ns, each.kind == "convolution")


def _precision(each: OperatorWork, kernels: Sequence[str], device: Device | None) -> str | None:
    if each.precision != "fp32" or (device and (device.compute_capability or (8, 0)) < (8, 0)):
        return each.precision
    known = filter(None, map(library_kernel, kernels))
    named = {kernel.precision for kernel in known if kernel.role in ("product", "matrix_vector")}
    return "tf32" if "tf32" in named else "fp32" if "fp32" in named else None


def together(parts: Sequence[Needed]) -> Needed:
    """A sum is known only if all its parts are."""

    def total(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if None in values else sum(values)

    precisions = {part.precision for part in parts}
    precision = precisions.pop() if len(precisions) == 1 else None
    return Needed(
        total("flops"), total("bytes"), precision, total("least_ns"), parts[0].may_beat_the_peak
    )
