"""Inspects the decorated kernels that a live profile saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelprof.common import columns
from kernelprof.common.errors import UsageError
from kernelprof.compiled.build import Request
from kernelprof.compiled.describe import describe
from kernelprof.compiled.frontends import frontend_for, symbols_of
from kernelprof.hardware.occupancy import ARCHITECTURES
from kernelprof.model.compiled import NOT_INSPECTED, CompiledKernel
from kernelprof.model.recording import Recording

#: Each costs a compilation, so only so many are inspected, those that took longest.
MOST_KERNELS = 10


def with_compiled(recording: Recording, decorated: Mapping[str, Sequence[Any]]) -> Recording:
    """`decorated` are the frameworks' objects, by name. What fails becomes a warning."""
    inspectable = {name for name, kernels in decorated.items() if any(map(frontend_for, kernels))}
    longest = [row for row in _longest_launched(recording) if row["name"] in inspectable]
    compiled = {}
    failures: dict[str, list[str]] = {}
    for launch in longest[:MOST_KERNELS]:
        try:
            kernels = decorated[launch["name"]]
            symbols = {None, *(s for k in kernels if frontend_for(k) for s in symbols_of(k))}
            if launch["symbol"] == launch["name"] and launch["symbol"] not in symbols:
                continue  # an undecorated kernel that has a decorated one's name
            code = _inspect(recording, launch, kernels)
            compiled[launch["name"]] = replace(code, name=launch["name"])
        except Exception as error:  # whatever a framework does, the measurements must be saved
            failures.setdefault(" ".join(str(error).split())[:300], []).append(launch["name"])
    if rest := longest[MOST_KERNELS:]:
        failures[f"only the {MOST_KERNELS} longest kernels are"] = [
            launch["name"] for launch in rest
        ]
    warnings = [
        f"{NOT_INSPECTED}{', '.join(names)}: {why.rstrip('.')}." for why, names in failures.items()
    ]
    return replace(recording, compiled=compiled, warnings=(*recording.warnings, *warnings))


def _longest_launched(recording: Recording) -> Iterator[dict[str, Any]]:
    """For each name, longest first, a launch of the symbol that took most time."""
    launches = recording.launches
    codes, keys = columns.read_keys(launches["name"], launches["symbol"])
    times = np.bincount(codes, np.nan_to_num(columns.read(launches["duration_ns"])), len(keys))
    first_rows = np.unique(codes, return_index=True)[1]
    seen = set()
    for key in np.argsort(-times, kind="stable"):
        (launch,) = launches.slice(int(first_rows[key]), 1).to_pylist()
        if launch["name"] not in seen and launch["timer"] != "host":
            seen.add(launch["name"])
            yield launch


def _inspect(
    recording: Recording, launch: dict[str, Any], kernels: Sequence[Any]
) -> CompiledKernel:
    device, symbol = recording.device(launch["device"]), launch["symbol"]
    if not device or device.compute_capability not in ARCHITECTURES:
        raise UsageError("its GPU's architecture is not known")
    found = []
    for kernel in kernels:
        if (frontend := frontend_for(kernel)) and symbol in (None, *symbols_of(kernel)):
            request = Request(device.compute_capability, launched=symbol)
            found += [it for it in describe(frontend(kernel, request)) if it not in found]
    if len(found) > 1:
        found = [it for it in found if it.registers_per_thread == launch["registers_per_thread"]]
    if len(found) != 1:
        raise UsageError("there is no telling which kernel of that name ran; give each its own")
    return found[0]
