"""Which hardware metrics exist, and what collecting them costs. None of it needs a GPU."""

import importlib
from typing import TYPE_CHECKING, Any

from kernelprof.metrics.catalogue import Catalog, Metric, catalog, chips
from kernelprof.metrics.planning import Plan
from kernelprof.metrics.presets import PRESETS

if TYPE_CHECKING:
    from kernelprof.rules.planning import plan

__all__ = ["PRESETS", "Catalog", "Metric", "Plan", "catalog", "chips", "plan"]


def __getattr__(name: str) -> Any:
    """`plan` lives with the rules, whose needs decide two presets. It is only offered here."""
    if name != "plan":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("kernelprof.rules.planning").plan
