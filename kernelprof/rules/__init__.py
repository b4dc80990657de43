"""Rules that turn a launch's counters into advice."""

from kernelprof.rules.engine import evaluate

__all__ = ["evaluate"]
