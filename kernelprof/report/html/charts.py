"""The data of a profile's roofline and tables of counters."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kernelprof.analysis.launches import KernelLaunches
from kernelprof.common.text import printable
from kernelprof.hardware import roofline, tensor_cores
from kernelprof.hardware.metric_names import has_a_value
from kernelprof.model.device import Device
from kernelprof.model.recording import Recording
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report.html import glossary
from kernelprof.report.roofline import conclusion

#: Of one kernel; those that stand for most of its time come first.
_MOST_LAUNCHES = 10


class Placed(NamedTuple):
    """A point of the roofline. `device` is None for a CPU kernel."""

    name: str
    launch: int | None
    device: Device | None
    point: roofline.Point
    #: The kernel used tensor cores, and their work was not counted.
    on_tensor_cores: bool = False
    #: It is that of the unit which did the launch's work.
    is_main: bool = True


def placed_points(
    recording: Recording, launches: KernelLaunches, kernels: Sequence[KernelStatistics]
) -> Iterator[Placed]:
    """Yields the roofline's points. A decorated call has declared work but no launch."""
    only = recording.devices[0] if len({d.name for d in recording.devices}) == 1 else None
    for kernel in kernels:
        for sample in launches.counted(kernel.name)[:_MOST_LAUNCHES] if kernel.metrics else ():
            device = launches.device(sample.row)
            counted = list(roofline.counted_points(sample.metrics, device))
            tensor = tensor_cores.are_used(sample.metrics) and not any(p.is_tensor for p in counted)
            main = roofline.main_point(sample.metrics, device)
            for point in counted:
                yield Placed(kernel.name, sample.row, device, point, tensor, point == main)
        typical = launches.typical(kernel.name)
        device = (
            None if kernel.timer == "host" else launches.device(typical and typical.row) or only
        )
        work = kernel.flops, kernel.bytes, kernel.median_ns
        if declared := roofline.declared_point(*work, device):
            yield Placed(kernel.name, None, device, declared)


def conclusions(points: Sequence[Placed]) -> dict[str, str]:
    """A sentence for each kernel, on the first of its launches that is drawn."""
    found: dict[str, str] = {}
    for placed in points:
        if placed.is_main and placed.name not in found:
            found[placed.name] = conclusion(placed.point)
    return found


def rooflines(points: Sequence[Placed], index_of: Mapping[str, int]) -> list[dict[str, Any]]:
    """One for each kind of device. Its ceilings are the medians of its points' own."""
    by_device: dict[str, list[Placed]] = {}
    for placed in points:
        by_device.setdefault(placed.device.name if placed.device else "", []).append(placed)
    charts = []
    for device, own in by_device.items():
        # Counters know the clocks that the launches ran at.
        basis = [p.point.ceilings for p in own if p.launch is not None]
        ceilings = roofline.typical(basis or [placed.point.ceilings for placed in own])
        charts.append(
            {
                "device": printable(device),
                "measured": bool(basis),
                "bandwidth": ceilings.bandwidth,
                "peaks": ceilings.flops,
                "points": [
                    {
                        "name": printable(placed.name),
                        "kernel": index_of.get(placed.name),
                        "launch": placed.launch,
                        "kind": placed.point.kind,
                        "intensity": placed.point.intensity,
                        "flops": placed.point.flops_per_second,
                        "share": placed.point.share_of_roof,
                    }
                    for placed in own
                ],
            }
        )
    return charts


class CounterLists:
    """Each kernel's counters, until the budget is spent, and one glossary for them all."""

    def __init__(self, recording: Recording, launches: KernelLaunches, budget: int) -> None:
        self._recording, self._launches, self._left = recording, launches, budget
        self._index_of: dict[str, int] = {}

    def of(self, kernel: KernelStatistics) -> dict[str, Any] | None:
        counted = self._launches.counted(kernel.name)
        if not kernel.metrics or not counted or counted[0].row is None or self._left <= 0:
            return None
        counters, names = self._recording.counters, sorted(filter(has_a_value, kernel.metrics))
        later = counters.follow_ups.get(counted[0].row)
        own = ({} if later is None else counters.of(later)) | counters.of(counted[0].row)
        several = len(counted) > 1
        self._left -= len(names) * (1 + several)
        return {
            "name": [self._index_of.setdefault(name, len(self._index_of)) for name in names],
            "value": [own.get(name) for name in names],
            "median": [kernel.metrics[name] for name in names] if several else None,
        }

    def glossary(self) -> dict[str, Any] | None:
        if not self._index_of:
            return None
        capability = next((d.compute_capability for d in self._recording.devices), None)
        described, complete = glossary.describe(self._index_of, capability)
        entries = zip(map(printable, self._index_of), described, strict=True)
        return {"entries": [[name, *rest] for name, rest in entries], "complete": complete}
