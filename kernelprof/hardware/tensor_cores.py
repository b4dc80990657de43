"""Which GPUs have tensor cores, and the work that a launch did on them."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kernelprof.hardware import limits
from kernelprof.hardware.metric_names import DURATION, OF_ACTIVE, OF_ELAPSED
from kernelprof.hardware.opcode_counts import TENSOR_OPERATIONS
from kernelprof.model.device import Device

# These cards of the Turing generation have none.
_WITHOUT = re.compile(r"GTX|MX\d|\bT(400|500|550|600|1000|1200|2000)\b")
# How many times the FP32 rate they reach on float16 with float32 sums, at the least.
_DATA_CENTRE_RATIO, _OTHER_RATIO = 8, 2
_DATA_CENTRE = ((7, 0), (8, 0), (9, 0), (10, 0), (10, 3))

# Chips differ in how finely they tell the types of the operands and of the sum apart.
_PATHS = {
    "fp16": ("fp16", "fp16_dst_fp16", "fp16_dst_fp32", "fp16_bf16_tf32_dst_fp32"),
    "bf16": ("bf16_dst_fp32",),
    "tf32": ("tf32_dst_fp32",),
    "fp8": ("fp8", "fp8_dst_fp16", "fp8_dst_fp32", "fp4_fp6_fp8_dst_fp16", "fp4_fp6_fp8_dst_fp32"),
    "fp4": ("fp4_dst_fp32",),
    "int8": ("int8",),
    "fp64": ("fp64",),
}
_DENSE, _OF_PEAK = "_sparsity_off", ".pct_of_peak_sustained_elapsed"
_COUNTS = {
    f"sm__ops_path_tensor_src_{path}{dense}.sum": precision
    for precision, paths in _PATHS.items()
    for path in paths
    for dense in (_DENSE, "")
}
_LOADS = (*limits.TENSOR.parts, *(it.replace(OF_ELAPSED, OF_ACTIVE) for it in limits.TENSOR.parts))
#: Those of dense and sparse work together, which are all that need be collected.
COUNTERS = tuple(it + end for it in _COUNTS if _DENSE not in it for end in ("", _OF_PEAK))
#: Each precision takes a pass, and these are the usual ones.
OF_16_BITS = tuple(name for name in COUNTERS if re.search("src_(fp|bf)16", name))
METRICS = (
    *(it + end for it in _COUNTS for end in ("", _OF_PEAK)),
    *TENSOR_OPERATIONS.values(),
    *_LOADS,
)


class TensorWork(NamedTuple):
    precision: str
    #: In operations per second. The peak is of dense matrices, unless the rate is above that.
    rate: float
    peak: float | None


def speed_ratio(capability: tuple[int, int] | None, device: Device | None) -> int | None:
    """How many times faster than FP32 they multiply float16; None if the GPU may have none."""
    if not capability or capability < (7, 0) or (device and re.search("AMD|Radeon", device.name)):
        return None
    if capability == (7, 5) and (not device or _WITHOUT.search(device.name)):
        return None
    return _DATA_CENTRE_RATIO if capability in _DATA_CENTRE else _OTHER_RATIO


def are_used(metrics: Mapping[str, float]) -> bool:
    return any(metrics.get(name, 0) >= 1 for name in _LOADS)


def counted(
    metrics: Mapping[str, float], capability: tuple[int, int] | None
) -> Iterator[TensorWork]:
    """The work of each precision, from the hardware's counts or else from the instructions."""
    if not (seconds := metrics.get(DURATION, 0) / 1e9):
        return
    found: dict[str, TensorWork] = {}
    for name, precision in _COUNTS.items():
        rate, percent = metrics.get(name, 0) / seconds, metrics.get(name + _OF_PEAK)
        if rate > (found[precision].rate if precision in found else 0):
            peak = 100 * rate / percent if percent else None
            # From Ampere on, a counter of all work is held against the peak for sparse matrices.
            is_doubled = (
                _DENSE not in name and precision != "fp64" and (capability or (8, 0)) >= (8, 0)
            )
            if peak and is_doubled and rate <= peak / 2:
                peak /= 2
            found[precision] = TensorWork(precision, rate, peak)
    rates = {
        it: metrics[name] / seconds for it, name in TENSOR_OPERATIONS.items() if metrics.get(name)
    }
    # The pipe is as busy as the rate is near its peak, if all the work is of one precision.
    load = next((metrics[name] for name in limits.TENSOR.parts if metrics.get(name)), None)
    for precision, rate in () if found else rates.items():
        peak = 100 * rate / load if load and len(rates) == 1 else None
        found[precision] = TensorWork(precision, rate, peak)
    yield from found.values()
