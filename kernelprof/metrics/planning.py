"""Reads a request for metrics, explains wrong names, and counts the passes that a chip needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from kernelprof import _core
from kernelprof.common.errors import ToolkitError, UnknownNameError, UsageError, unknown_name
from kernelprof.hardware.metric_names import DEVICE_LEVEL
from kernelprof.metrics import presets
from kernelprof.metrics.catalogue import Catalog

#: Presets and metric names; one string may hold several, separated by commas.
Request = str | Iterable[str]

_LAUNCH_FACTS = (
    "Every record already has grid, block, registers_per_thread, shared_bytes and "
    "active_blocks_per_sm, without counters."
)

# Nsight Compute's sections, by lower-case identifier, and what to ask for instead.
_SECTIONS = {
    "launchstats": _LAUNCH_FACTS,
    "occupancy": f"{_LAUNCH_FACTS} The preset 'triage' adds the achieved occupancy.",
    "speedoflight": "Use the preset 'speed_of_light'.",
    "computeworkloadanalysis": "Use the preset 'compute'.",
    "memoryworkloadanalysis": "Use the preset 'memory'.",
    "schedulerstats": "Its metrics are smsp__issue_active and smsp__warps_*.",
    "warpstatestats": "Its metrics are smsp__average_warps_issue_stalled_*.",
    "instructionstats": "Its metrics are smsp__inst_executed*.",
    "workloaddistribution": "Its metrics are *__cycles_active.",
    "sourcecounters": "CUPTI's range profiler has no per-instruction counters.",
    "pmsampling": "kernelprof does not sample counters over time.",
}

NSIGHT_ONLY = ("launch__", "device__attribute_", "derived__", "breakdown:", "profiler__")


@dataclass(frozen=True)
class Plan:
    """What a chip collects for a request, and how often a kernel runs for it."""

    chip: str
    metrics: tuple[str, ...]
    passes: int


def split_request(request: Request) -> list[str]:
    """The distinct names in a request."""
    items = (
        [request]
        if isinstance(request, str) or not isinstance(request, Iterable)
        else list(request)
    )
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"metrics must be a preset or a list of metric names, not {request!r}")
    names = (name.strip() for item in items for name in item.split(","))
    return list(dict.fromkeys(filter(None, names)))


def count_passes(names: Iterable[str], known: Catalog) -> Plan:
    """The plan for metrics that the chip is known to have."""
    metrics = list(dict.fromkeys(names))
    if not metrics:
        raise UsageError(f"no metrics were given; the presets are {', '.join(presets.PRESETS)}")
    try:
        passes = _core.MetricSet(known.chip, metrics).passes()
    except ToolkitError as error:
        if links := [name for name in metrics if name.startswith(DEVICE_LEVEL)]:
            raise UsageError(
                f"CUPTI cannot collect {', '.join(links)} with other counters: "
                "link metrics belong to the whole device"
            ) from error
        raise
    return Plan(known.chip, tuple(metrics), passes)


def unknown_metric(name: str, known: Catalog) -> UnknownNameError:
    """The error for a name that the chip cannot collect, which says what to ask for instead."""
    if instead := _SECTIONS.get(name.lower().partition("_")[0]):
        return UnknownNameError(f"{name!r} is an Nsight Compute section, not a metric. {instead}")
    if name.startswith(NSIGHT_ONLY):
        return UnknownNameError(
            f"{name!r} is computed by Nsight Compute, not counted by the GPU. {_LAUNCH_FACTS}"
        )
    if full_names := known.full_names(name):
        shortest = sorted(
            full_names, key=lambda full: (len(full), not full.endswith((".sum", ".pct")))
        )
        return UnknownNameError(
            f"the metric {name!r} needs a suffix, as in {', '.join(map(repr, shortest[:3]))}. "
            f"`kernelprof metrics --chip {known.chip} '{name}.*'` lists them all."
        )
    return unknown_name(
        f"{known.chip} metric",
        name,
        [*known.near(name), *presets.PRESETS],
        f"`kernelprof metrics --chip {known.chip}` lists the metrics.",
    )
