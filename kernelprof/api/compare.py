"""Two measurements in, a verdict out."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kernelprof.analysis.analysis import Analysis
from kernelprof.api.profile import Profile
from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.comparing import compare_analyses
from kernelprof.benchmarking.comparison import Comparison
from kernelprof.common.errors import UsageError
from kernelprof.formats.reader import sources

Measurement = Profile | Benchmark | str | os.PathLike[str] | Callable[[], Any]


def compare(
    before: Measurement,
    after: Measurement,
    match: Mapping[str, str] | None = None,
    *,
    cache: str = "cold",
    max_seconds: float = 1,
) -> Comparison:
    """Whether each kernel got faster or slower, and why.

    Each side is a profile, a benchmark, or the path of anything that `load` reads. Two functions
    of no arguments are benchmarked first, taking turns, with `cache` and `max_seconds` each as in
    `bench`. `match` pairs old names with new ones.
    """
    if not isinstance(match, Mapping | None):
        raise UsageError(f"match must be a dict from old names to new ones, not {match!r}")
    if callable(before) and callable(after):
        # These need the native core, which comparing files does not.
        from kernelprof.benchmarking.calls import checked_settings, make_case
        from kernelprof.benchmarking.sampling import measure

        settings = checked_settings("auto", cache, max_seconds, precision=0.005, stream=None)
        before, after = measure([make_case(before), make_case(after)], settings)
    return compare_analyses(_analysis(before), _analysis(after), match or {})


def _analysis(side: Measurement) -> Analysis:
    if isinstance(side, Benchmark | Profile):
        return side._analysis
    if isinstance(side, str | os.PathLike):
        return Analysis.load(sources(Path(side)))
    raise UsageError(
        f"cannot compare a {type(side).__name__}: give profiles, benchmarks, paths or two calls"
    )
