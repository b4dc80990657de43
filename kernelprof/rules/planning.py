"""Plans which counters to collect. The presets "advice" and "auto" follow from the rules' needs."""

from collections.abc import Iterator, Sequence

from kernelprof import _core
from kernelprof.hardware import limits
from kernelprof.metrics import presets
from kernelprof.metrics.catalogue import Catalog, catalog
from kernelprof.metrics.planning import (
    NSIGHT_ONLY,
    Plan,
    Request,
    count_passes,
    split_request,
    unknown_metric,
)
from kernelprof.rules.launch import cc_of
from kernelprof.rules.registry import all_rules, wanted_metrics


def plan(names: Request, chip: str) -> Plan:
    """Check metric names or presets against a chip, and count the passes that they take."""
    known = catalog(chip)
    return count_passes([it for name in split_request(names) for it in _expand(name, known)], known)


def _expand(name: str, known: Catalog) -> list[str]:
    """The metrics that a preset or a metric's name stands for."""
    capability = presets.chip_capability(known.chip)
    if name == "advice":
        return presets.collectable(wanted_metrics(capability), known)
    if name == "auto":
        cc = cc_of(capability)
        first = [it for r in all_rules("launch") for it in (r.triage or r.usable_metrics)(cc)]
        if not presets.collectable(limits.DRAM.parts, known):  # the parts cannot give the whole
            first.append(limits.MEMORY)
        return presets.collectable(first, known)
    if name in presets.FIXED_PRESETS:
        return presets.expand(name, known)
    if not known.can_collect(name):
        raise unknown_metric(name, known)
    return [name]


def follow_ups(chip: str, first: Sequence[str]) -> list[_core.FollowUp]:
    """The rules' follow-ups in a chip's own names, less the metrics that are read `first`."""
    known = catalog(chip)
    return [
        _core.FollowUp(
            [name for name in presets.collectable(follow_up.metrics, known) if name not in first],
            [
                _core.Condition(presets.collectable(names, known), low, high)
                for names, low, high in follow_up.conditions
            ],
        )
        for rule in all_rules("launch")
        for follow_up in rule.follow_ups
    ]


def unknown_to_chip(chip: str) -> Iterator[str]:
    """A warning for each metric of a user's rule that is neither counted nor computed."""
    known = catalog(chip)
    for rule in all_rules("launch"):
        for name in () if rule.is_built_in else rule.metrics:
            if not name.startswith(NSIGHT_ONLY) and not presets.collectable([name], known):
                yield f"The rule {rule.name} cannot run: {unknown_metric(name, known)}"
