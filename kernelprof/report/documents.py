"""A summary as JSON has it."""

from typing import Any

from kernelprof.model.recording import Recording
from kernelprof.stats.summary import Summary


def facts_document(facts: Recording) -> dict[str, Any]:
    return {
        "toolkit": facts.toolkit,
        "devices": [vars(device) for device in facts.devices],
        "complete": facts.complete,
        "dropped_records": facts.dropped_records,
        "warnings": list(facts.warnings),
        **({"cpu": facts.cpu.to_dict()} if facts.cpu else {}),
    }


def stats_document(summary: Summary) -> dict[str, Any]:
    return {
        "kernels": [vars(kernel) for kernel in summary.kernels()],
        "copies": [vars(copy) for copy in summary.copies],
        "api": [vars(call) for call in summary.api],
        "regions": [
            {"name": region.name, "host": vars(region.host), "gpu": region.gpu and vars(region.gpu)}
            for region in summary.regions
        ],
        "memory": [vars(use) for use in summary.memory],
        **facts_document(summary.facts),
    }
