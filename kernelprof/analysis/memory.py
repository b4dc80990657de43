"""Device memory over time, from the allocations that a profile saw."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Place, rows_by_place
from kernelprof.model.vocabulary import HOST_MEMORY


@dataclass(frozen=True)
class DeviceMemory:
    """One process's use of one device. What it had allocated before recording is not counted."""

    device: int
    peak_bytes: int
    #: The Unix time at which the peak was first reached.
    peak_ns: int
    allocations: int
    host: str | None
    pid: int | None
    rank: int | None


def _histories(allocations: pa.Table) -> Iterator[tuple[Place, int, Array, Array]]:
    """Per process and device: the rows in order of time, and the bytes held after each."""
    time, size, address, device = (
        read_integers(allocations[name]) for name in ("start_ns", "bytes", "address", "device")
    )
    freed = read_integers(allocations["freed"]) == 1
    on_device = ~columns.is_in(allocations["memory"], HOST_MEMORY)
    on_device &= (device != NULL) & (size != NULL)
    for place, rows in rows_by_place(allocations).items():
        rows = rows[on_device[rows]]
        for group in columns.runs(device[rows]):
            own = rows[group][np.argsort(time[rows[group]], kind="stable")]
            by_address = np.argsort(address[own], kind="stable")
            row, before = own[by_address], np.roll(own[by_address], 1)
            # A release counts only if its allocation was seen: it is then the event before it.
            paired = (address[row] == address[before]) & ~freed[before]
            paired[0] = False
            change = np.empty(len(own), np.int64)
            change[by_address] = np.where(freed[row], -size[before] * paired, size[row])
            yield place, int(device[own[0]]), own, change.cumsum()


def held_bytes(allocations: pa.Table) -> pa.Array:
    """What the process held on the device after each row; null for host memory."""
    held = np.full(len(allocations), NULL)
    for _, _, rows, after in _histories(allocations):
        held[rows] = after
    return columns.integers(held)


def peaks(allocations: pa.Table) -> list[DeviceMemory]:
    """One for each window; `merge_peaks` joins them."""
    time, freed = read_integers(allocations["start_ns"]), read_integers(allocations["freed"]) == 1
    return [
        DeviceMemory(device, int(held.max()), int(time[rows[held.argmax()]]), count, *place[:3])
        for place, device, rows, held in _histories(allocations)
        if (count := int(np.count_nonzero(~freed[rows])))
    ]


def merge_peaks(found: Iterable[DeviceMemory]) -> list[DeviceMemory]:
    """One per process and device, largest first."""
    merged: dict[object, DeviceMemory] = {}
    for use in sorted(found, key=lambda use: -use.peak_bytes):
        key = use.host, use.pid, use.rank, use.device
        if best := merged.get(key):
            use = replace(best, allocations=best.allocations + use.allocations)
        merged[key] = use
    return list(merged.values())
