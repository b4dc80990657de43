"""The peak rates of a GPU, for work that was measured without counters."""

import re
from typing import NamedTuple

from kernelprof.hardware.roofline import Ceilings, device_ceilings
from kernelprof.model.device import Device


class _Datasheet(NamedTuple):
    """In TFLOP/s of dense matrices at the rated boost clock, with float32 sums, and in GB/s."""

    multiprocessors: int
    fp64: float | None
    fp32: float
    tf32: float | None
    fp16: float
    bandwidth: float


# PyTorch's traces have a GPU's name, but neither its clocks nor its memory's.
_DATASHEETS = {
    r"V100-(SXM2|DGXS)": _Datasheet(80, 7.8, 15.7, None, 125, 900),
    r"V100-PCIE": _Datasheet(80, 7, 14, None, 112, 900),
    r"Tesla T4$": _Datasheet(40, None, 8.1, None, 65, 320),
    r"A100-(SXM4|PCIE)-40GB": _Datasheet(108, 19.5, 19.5, 156, 312, 1555),
    r"A100-SXM4-80GB": _Datasheet(108, 19.5, 19.5, 156, 312, 2039),
    r"A100 80GB PCIe": _Datasheet(108, 19.5, 19.5, 156, 312, 1935),
    r"NVIDIA A10$": _Datasheet(72, None, 31.2, 62.5, 125, 600),
    r"NVIDIA A40$": _Datasheet(84, None, 37.4, 74.8, 149.7, 696),
    r"RTX A6000$": _Datasheet(84, None, 38.7, 77.4, 154.8, 768),
    r"NVIDIA L4$": _Datasheet(58, None, 30.3, 60, 121, 300),
    r"NVIDIA L40S$": _Datasheet(142, None, 91.6, 183, 362, 864),
    r"H100 80GB HBM3$": _Datasheet(132, 67, 67, 494.7, 989.4, 3350),
    r"H100 PCIe$": _Datasheet(114, 51, 51, 378, 756, 2000),
    r"NVIDIA H200$": _Datasheet(132, 67, 67, 494.7, 989.4, 4800),
    r"RTX 3090$": _Datasheet(82, None, 35.6, 35.6, 71, 936),
    r"RTX 4090$": _Datasheet(128, None, 82.6, 82.6, 165.2, 1008),
    r"RTX 5080$": _Datasheet(84, None, 56.3, 56.3, 112.6, 960),
    r"RTX 5090$": _Datasheet(170, None, 104.8, 104.8, 209.5, 1792),
}


def peaks_of(device: Device | None) -> Ceilings:
    """The operations are by precision, such as "bf16". What is not known is left out."""
    stated = device_ceilings(device)
    flops = {precision.lower(): peak for precision, peak in stated.flops.items()}
    if device and device.compute_capability in ((8, 0), (9, 0), (10, 0)):
        flops.pop("fp64", None)  # their tensor cores do such products
    for name, sheet in _DATASHEETS.items():
        # A slice of a GPU has the whole one's name.
        if (
            device
            and device.multiprocessors == sheet.multiprocessors
            and re.search(name, device.name)
        ):
            rated = {it: getattr(sheet, it) for it in ("fp64", "fp32", "tf32", "fp16")}
            rated["bf16"] = sheet.tf32 and sheet.fp16
            flops = {it: 1e12 * peak for it, peak in rated.items() if peak} | flops
            return Ceilings(stated.bandwidth or 1e9 * sheet.bandwidth, flops)
    return Ceilings(stated.bandwidth, flops)
