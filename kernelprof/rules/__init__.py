"""Rules that turn counters, compiled code, timelines and CPU samples into advice."""

import importlib
from typing import TYPE_CHECKING, Any

from kernelprof.rules.registry import load
from kernelprof.rules.rule import Fix

if TYPE_CHECKING:
    from kernelprof.rules.engine import evaluate

__all__ = ["Fix", "evaluate", "load"]


def __getattr__(name: str) -> Any:
    """The engine imports DuckDB, which a program that only records must be spared."""
    if name != "evaluate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("kernelprof.rules.engine").evaluate
