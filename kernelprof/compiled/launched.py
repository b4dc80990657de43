"""Inspects the decorated kernels that a live profile saw."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.kernels import by_name
from kernelprof.analysis.launches import KernelLaunches
from kernelprof.capture.registry import Call
from kernelprof.common.errors import UsageError
from kernelprof.compiled.accesses import Shape, with_accesses
from kernelprof.compiled.arguments import Keywords
from kernelprof.compiled.build import Build, NoSignatureError, Request
from kernelprof.compiled.describe import describe
from kernelprof.compiled.frontends import cupy_generated, frontend_for, symbols_of
from kernelprof.compiled.register_cap import with_cap_tried
from kernelprof.hardware.occupancy import ARCHITECTURES, Demand, calculate
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.notice import Notice
from kernelprof.model.recording import Recording
from kernelprof.model.statistics import Statistics
from kernelprof.rules.launch.theoretical_occupancy import LOW_PERCENT

#: Each costs a compilation, so only so many are inspected, those that took longest.
MOST_KERNELS = 10


def with_compiled(
    analysis: Analysis, decorated: Mapping[str, Sequence[Any]], calls: Mapping[str, Sequence[Call]]
) -> Analysis:
    """`decorated` are the frameworks' objects, by name. What fails becomes a warning."""
    recording = analysis.facts
    inspectable = {name for name, kernels in decorated.items() if any(map(frontend_for, kernels))}
    longest = [row for row in _longest_launched(analysis) if row["name"] in inspectable]
    compiled = {}
    failures: dict[str, list[str]] = {}
    for launch in _in_their_main_shapes(analysis, longest[:MOST_KERNELS]):
        try:
            kernels = decorated[launch["name"]]
            symbols = {None, *(s for k in kernels if frontend_for(k) for s in symbols_of(k))}
            is_generated = frontend_for(kernels[0]) is cupy_generated.build
            if launch["symbol"] not in symbols and (
                launch["symbol"] == launch["name"] or is_generated
            ):
                continue  # an undecorated kernel with a decorated one's name, or a kernel of CUB's
            code = _inspect(recording, launch, kernels, calls.get(launch["name"], ()))
            compiled[launch["name"]] = replace(code, name=launch["name"])
        except NoSignatureError:  # CuPy generated its code for several kinds of call
            pass
        except Exception as error:  # whatever a framework does, the measurements must be saved
            failures.setdefault(" ".join(str(error).split())[:300], []).append(launch["name"])
    if rest := longest[MOST_KERNELS:]:
        failures[f"only the {MOST_KERNELS} longest kernels are"] = [
            launch["name"] for launch in rest
        ]
    notices = [
        Notice(
            "not_inspected", f"Not inspected: the code of {', '.join(names)}: {why.rstrip('.')}."
        )
        for why, names in failures.items()
    ]
    return analysis.with_facts(
        replace(recording, compiled=compiled, notices=(*recording.notices, *notices))
    )


def _longest_launched(analysis: Analysis) -> list[dict[str, Any]]:
    """For each name, longest first, a launch of the symbol that took most time."""
    series = analysis.kernels.series
    times = series.statistics("duration_ns", lambda key: (key[0], key[2]))
    keys = [key for key in series.first_rows if by_name(key).timer != "host"]
    rows: dict[str, int] = {}
    for key in sorted(
        keys, key=lambda key: -(times.get((key[0], key[2]), Statistics()).total_ns or 0)
    ):
        rows.setdefault(key[0], series.first_rows[key])
    wanted = ["name", "symbol", "device", "registers_per_thread", "grid", "block", "shared_bytes"]
    return list(
        analysis.scans.launches_at(np.array([*rows.values()], np.int64), wanted).to_pylist()
    )


def _in_their_main_shapes(
    analysis: Analysis, launches: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Gives each the grid and block that took most time, as the first may have been a warm-up."""
    names = {launch["name"] for launch in launches}
    kernels = [it for it in analysis.kernels.statistics.values() if it.name in names]
    shapes = KernelLaunches(analysis, kernels, ()).shapes if kernels else {}
    for launch in launches:
        own = (
            it
            for it in shapes.get(launch["name"], ())
            if it.registers == launch["registers_per_thread"]
        )
        main = next(own, None)
        yield launch | (
            {"grid": main.grid, "block": main.block, "shared_bytes": main.shared_bytes}
            if main
            else {}
        )


def _call_of(launch: dict[str, Any], calls: Sequence[Call]) -> Call:
    """The last call with the launch's shape. Calls that do not tell theirs must all be alike."""
    shape = tuple(launch["grid"] or ()), tuple(launch["block"] or ())
    fitting = [it for it in calls if it[:2] == shape]
    if not fitting and calls and calls[0].grid is None and len(set(map(repr, calls))) == 1:
        return calls[0]
    return fitting[-1] if fitting else Call(None, None, (), {})


def _inspect(
    recording: Recording, launch: dict[str, Any], kernels: Sequence[Any], calls: Sequence[Call]
) -> CompiledKernel:
    device, symbol = recording.device(launch["device"]), launch["symbol"]
    if not device or device.compute_capability not in ARCHITECTURES:
        raise UsageError("its GPU's architecture is not known")
    call = _call_of(launch, calls)
    request = Request(
        device.compute_capability, call.args, launched=symbol, kwargs=Keywords(call.kwargs)
    )
    builds: dict[CompiledKernel, tuple[Build, Callable[[Request], Build]]] = {}
    for kernel in kernels:
        if (frontend := frontend_for(kernel)) and symbol in (None, *symbols_of(kernel)):
            own = functools.partial(frontend, kernel)
            build = own(request)
            builds |= dict.fromkeys(describe(build), (build, own))
    found = list(builds)
    if len(found) > 1:
        found = [it for it in found if it.registers_per_thread == launch["registers_per_thread"]]
    if len(found) != 1:
        raise UsageError("there is no telling which kernel of that name ran; give each its own")
    code = found[0]
    build, compiler = builds[code]
    if not (threads := math.prod(launch["block"] or [0])):
        return code
    code = with_accesses(code, build, request, Shape(launch["block"], launch["grid"]))
    # The real arguments were there to be had, so a guess is no ground for advice.
    code = replace(
        code, accesses=tuple(replace(it, cause=None) if it.assumed else it for it in code.accesses)
    )
    shared = launch["shared_bytes"] or code.shared_bytes
    demand = Demand(threads, code.registers_per_thread, shared)
    occupancy = calculate(device.compute_capability, demand)
    if 100 * occupancy.fraction >= LOW_PERCENT:
        return code
    return with_cap_tried(code, demand, occupancy, compiler, request)
