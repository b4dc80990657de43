"""Rules that turn a launch's counters into advice."""

from kernelprof.rules.custom import load
from kernelprof.rules.engine import evaluate

__all__ = ["evaluate", "load"]
