"""Results as JSON has them."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from kernelprof.analysis.analysis import Analysis
from kernelprof.model.recording import Recording


def notices_document(facts: Recording) -> dict[str, Any]:
    return {"warnings": facts.warnings, "notices": list(map(asdict, facts.notices))}


def facts_document(facts: Recording) -> dict[str, Any]:
    return {
        "toolkit": facts.toolkit,
        "devices": [vars(device) for device in facts.devices],
        "complete": facts.complete,
        "dropped_records": facts.dropped_records,
        **notices_document(facts),
        **({"cpu": facts.cpu.to_dict()} if facts.cpu else {}),
    }


def _document(analysis: Analysis, kernels: Iterable[Any], regions: Iterable[Any]) -> dict[str, Any]:
    tables = {
        "kernels": kernels,
        "copies": analysis.copies.values(),
        "api": analysis.api.values(),
        "regions": regions,
        "region_tree": analysis.regions.tree,
        "memory": analysis.memory,
        "communication": analysis.communication,
    }
    listed = {name: list(map(asdict, rows)) for name, rows in tables.items()}
    return listed | facts_document(analysis.facts)


def stats_document(analysis: Analysis) -> dict[str, Any]:
    return _document(analysis, analysis.kernels.times(), analysis.regions.longest)


def summary_document(analysis: Analysis) -> dict[str, Any]:
    return _document(
        analysis, analysis.kernels.statistics.values(), analysis.regions.statistics.values()
    )
