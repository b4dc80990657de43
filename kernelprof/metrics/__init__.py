"""Which hardware metrics exist, and what collecting them costs. None of it needs a GPU."""

from kernelprof.metrics.catalogue import Catalog, Metric, catalog, chips
from kernelprof.metrics.planning import Plan, plan
from kernelprof.metrics.presets import PRESETS

__all__ = ["PRESETS", "Catalog", "Metric", "Plan", "catalog", "chips", "plan"]
