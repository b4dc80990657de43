"""Makes a Recording of what Nsight Compute says about launches, in any of its formats."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelprof.common.input_limits import check_devices
from kernelprof.common.units import counted
from kernelprof.formats.tables import table_from_rows
from kernelprof.hardware.metric_names import BLOCK_LIMITS, DURATION, has_a_value
from kernelprof.model.counters import CounterTable
from kernelprof.model.device import UNNAMED, Device, peak_bandwidth
from kernelprof.model.language import Language
from kernelprof.model.notice import Notice
from kernelprof.model.recording import LAUNCHES, Recording

_DEVICE = "device__attribute_"
_BARRIER_LIMIT = "launch__occupancy_limit_barriers"


def unread(results: int) -> list[Notice]:
    """The notice, if any, for results that are not a kernel's."""
    message = f"{results} results for ranges, graphs or command lists were not read."
    return [Notice("missing_work", message)] if results else []


def recording(
    launches: Sequence[dict[str, Any]],
    counters: CounterTable,
    notices: Iterable[Notice] = (),
    languages: Mapping[str, Language] | None = None,
) -> Recording:
    """`launches` hold the columns that are not metrics, and `counters` has a row for each.

    A launch may also have "device_name" and "capability". An absurd value raises OverflowError.
    """
    column_of = {name: column for column, name in enumerate(counters.names)}
    missing = np.full(len(launches), np.nan)

    def values(name: str) -> Any:
        return counters.values[:, column_of[name]] if name in column_of else missing

    def whole(column: Any) -> list[int | None]:
        return [round(value) if value == value else None for value in column.tolist()]

    limits = np.min([values(name) for name in BLOCK_LIMITS.values()], axis=0)
    limits = np.where(values(_BARRIER_LIMIT) < limits, values(_BARRIER_LIMIT), limits)
    static, dynamic = (
        values(f"launch__shared_mem_per_block_{kind}") for kind in ("static", "dynamic")
    )
    facts = {
        "duration_ns": np.where(values(DURATION) > 0, values(DURATION), np.nan),
        "registers_per_thread": values("launch__registers_per_thread"),
        "shared_bytes": static + dynamic,
        "active_blocks_per_sm": limits,
    }
    for name, column in facts.items():
        for launch, value in zip(launches, whole(column), strict=True):
            launch[name] = value

    # Some old reports give the grid in threads.
    for launch, blocks in zip(launches, whole(values("launch__grid_size")), strict=True):
        grid, block = launch["grid"], launch["block"]
        if blocks and grid and block and math.prod(grid) == blocks * math.prod(block) > 0:
            launch["grid"] = [threads // size for threads, size in zip(grid, block, strict=True)]

    attributes = (
        "device_index",
        "compute_capability_major",
        "compute_capability_minor",
        "multiprocessor_count",
        "l2_cache_size",
        "memory_clock_rate",
        "global_memory_bus_width",
    )
    devices: dict[int, Device] = {}
    indices: dict[tuple[Any, ...], int] = {}
    for launch, *stated in zip(
        launches, *(whole(values(_DEVICE + a)) for a in attributes), strict=True
    ):
        key = (launch.get("device"), launch.get("device_name"), launch.get("capability"), *stated)
        if key not in indices:
            check_devices(len(indices) + 1)
            indices[key] = _device_index(_device(*key), devices)
        launch |= {"device": indices[key], "timer": "ncu", "replayed": True}

    notes = list(notices)
    if untimed := sum(launch["duration_ns"] is None for launch in launches):
        which = counted(untimed, "launch has", "launches have")
        notes.append(Notice("timing_failed", f"{which} no time, as the file gives no {DURATION}."))
    return Recording(
        toolkit="ncu",
        launches=table_from_rows(LAUNCHES, launches),
        counters=counters.of_metrics(has_a_value),
        devices=tuple(replace(device, index=index) for index, device in devices.items()),
        notices=tuple(notes),
        languages=languages or {},
    )


def _device(
    number: int | None, name: str | None, capability: tuple[int, int] | None, *stated: int | None
) -> Device:
    index, major, minor, multiprocessors, l2_bytes, clock, bus = stated
    return Device(
        index=index or number or 0,
        name=name or ("compute capability {}.{}".format(*capability) if capability else UNNAMED),
        compute_capability=capability if major is None or minor is None else (major, minor),
        multiprocessors=multiprocessors,
        l2_bytes=l2_bytes,
        memory_bandwidth=peak_bandwidth(clock, bus),
    )


def _device_index(device: Device, known: dict[int, Device]) -> int:
    """Its own index, or the next free one: processes may each call a different GPU number 0."""
    index, unplaced = device.index, replace(device, index=0)
    while known.setdefault(index, unplaced) != unplaced:
        index += 1
    return index
