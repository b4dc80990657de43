"""How a profile was measured, and what to distrust."""

from collections.abc import Sequence

from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.model.device import Device
from kernelprof.report.terminal.console import print_heading, print_prose

SOURCES = {
    "cupti": "Timed by the cupti toolkit, with the GPU's own timestamps.",
    "event": "Timed by the event toolkit: on an idle stream, a time includes the launch's latency.",
    "host": "Timed by the host toolkit, with the CPU's clock: nothing here is a GPU time.",
    "ncu": "Recorded by Nsight Compute.",
    "nsys": "Recorded by Nsight Systems.",
    "pytorch": "Recorded by torch.profiler.",
}
_MOST_WARNINGS = 20


def device_names(devices: Sequence[Device]) -> list[str]:
    indices: dict[str, dict[str, None]] = {}
    for device in sorted(devices, key=lambda device: device.index):
        indices.setdefault(device.name, {})[str(device.index)] = None
    return [f"GPU {', '.join(numbers)}: {name}." for name, numbers in indices.items()]


def print_origin(console: Console, analysis: Analysis) -> None:
    devices = device_names(analysis.used_devices)
    print_prose(console, " ".join([*devices, SOURCES[analysis.facts.toolkit]]))


def print_warnings(console: Console, warnings: Sequence[str]) -> None:
    if warnings:
        print_heading(console, "Warnings")
    for warning in warnings[:_MOST_WARNINGS]:
        print_prose(console, warning, "yellow", indent=2, bullet="- ")
    if (more := len(warnings) - _MOST_WARNINGS) > 0:
        print_prose(console, f"There are {more:,} more, which JSON lists.", "yellow", indent=2)
