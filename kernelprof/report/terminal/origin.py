"""How a profile was measured."""

from collections.abc import Sequence

from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.model.device import Device
from kernelprof.report.terminal.console import print_prose

SOURCES = {
    "cupti": "Timed by the cupti toolkit, with the GPU's own timestamps.",
    "event": "Timed by the event toolkit: on an idle stream, a time includes the launch's latency.",
    "host": "Timed by the host toolkit, with the CPU's clock: nothing here is a GPU time.",
    "ncu": "Recorded by Nsight Compute.",
    "nsys": "Recorded by Nsight Systems.",
    "pytorch": "Recorded by torch.profiler.",
}


def device_names(devices: Sequence[Device]) -> list[str]:
    indices: dict[str, dict[str, None]] = {}
    for device in sorted(devices, key=lambda device: device.index):
        indices.setdefault(device.name, {})[str(device.index)] = None
    return [f"GPU {', '.join(numbers)}: {name}." for name, numbers in indices.items()]


def print_origin(console: Console, analysis: Analysis) -> None:
    devices = device_names(analysis.used_devices)
    print_prose(console, " ".join([*devices, SOURCES[analysis.facts.toolkit]]))
