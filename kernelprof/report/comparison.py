"""What the terminal and the page both say of a comparison."""

import math
from collections.abc import Iterator

from kernelprof.analysis.comparison import Comparison, Difference, interval_text
from kernelprof.common.units import ABSENT, counted, duration, factor


def title_of(it: Difference) -> str:
    return it.name if it.name == it.before_name else f"{it.before_name} → {it.name}"


def clock_of(it: Difference) -> str:
    return "host" if it.on_host else "GPU"


def counts_of(it: Difference) -> str:
    before, after = it.before_count, it.after_count
    return f"{after:,}" if before == after else f"{before:,} → {after:,}"


def times_of(it: Difference) -> tuple[float | None, float | None]:
    return (it.before_ns if it.before_count else None), (it.after_ns if it.after_count else None)


def ratio_of(it: Difference) -> str:
    return ABSENT if it.ratio is None else factor(it.ratio)


def leading(comparison: Comparison) -> tuple[str, Difference] | None:
    """The difference that answers the question, and what it is of."""
    rows = comparison.differences
    if len(rows) == 1:
        return "a call of " * comparison.by_call + title_of(rows[0]), rows[0]
    if not (it := comparison.overall):
        return None
    if not rows:
        return "all regions", it
    kernels = "CPU kernels" if it.on_host else "kernels"
    return "a call of each" if comparison.by_call else f"all {kernels}", it


def amount_of(it: Difference) -> str:
    way = "more" if it.difference_ns > 0 else "less"
    return (
        f"{duration(abs(it.difference_ns))} {way}" if round(it.difference_ns) else "No difference"
    )


def judgement_of(it: Difference) -> str:
    if it.ratio is None:
        return f"{duration(it.before_ns)} → {duration(it.after_ns)}."
    said = f"{duration(it.before_ns)} → {duration(it.after_ns)}, {factor(it.ratio)}"
    # Between benchmarks, the ratio is of the samples that met the machine in the same state.
    is_plain = math.isclose(it.ratio * it.before_ns, it.after_ns, rel_tol=0.02)
    said += "." if is_plain else " where the machine's speed was alike."
    return f"{said} Verdict: {it.verdict} ({interval_text(it)})."


def comings_and_goings(comparison: Comparison) -> Iterator[str]:
    noun = "benchmark" if comparison.by_call else "kernel"
    for verdict in ("new", "vanished"):
        count, ns = comparison.one_sided(verdict)
        if count:
            which = counted(count, f"{verdict} {noun}", f"{verdict} {noun}s")
            yield f"{which}: {duration(ns)}"
