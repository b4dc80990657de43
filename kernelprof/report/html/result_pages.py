"""The pages of a comparison and of a sweep."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from kernelprof.analysis.comparison import Comparison
from kernelprof.common.text import printable
from kernelprof.model.recording import Recording
from kernelprof.report import comparison as words
from kernelprof.report.html.page import Budget, Page
from kernelprof.report.tuning import conclusion

_MOST_PLOTTED = 25


class SweepRow(NamedTuple):
    implementation: str
    params: Mapping[str, Any]
    timer: str
    median_ns: float
    ci_ns: tuple[float, float] | None
    converged: bool
    #: Its time over the least for its problem, if it has a rival.
    of_fastest: float | None
    bytes_per_second: float | None = None
    flops_per_second: float | None = None


def comparison_page(
    comparison: Comparison, budget: Budget, sides: tuple[str, str] = ("before", "after")
) -> Page:
    rows = comparison.differences
    plotted = [it for it in rows if it.ratio and it.ratio < math.inf][:_MOST_PLOTTED]
    verdicts = Counter(it.verdict for it in rows)
    context = {
        "comparison": comparison,
        "words": words,
        "lead": words.leading(comparison),
        "plotted": len(plotted),
        "verdicts": {it: verdicts[it] for it in ("slower", "faster", "same", "unsure")},
        "sides": sides,
        "budget": budget,
    }
    data = {
        "changes": [
            vars(it) | {"name": printable(it.name), "said": words.ratio_of(it)} for it in plotted
        ]
    }
    return Page("comparison.html", f"{sides[0]} → {sides[1]}", context, data, len(plotted) > 1)


def _axis(name: str, rows: Sequence[SweepRow]) -> dict[str, Any]:
    """Returns a parameter's values as labels, and as numbers if they all are."""
    values = {printable(str(row.params[name])): row.params[name] for row in rows}
    numeric = all(
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        for value in values.values()
    )
    return {
        "name": printable(str(name)),
        "labels": list(values),
        "numbers": [float(value) for value in values.values()] if numeric else None,
    }


def _chart(rows: Sequence[SweepRow]) -> dict[str, Any]:
    names = list(rows[0].params)
    mixed = len({row.timer == "host" for row in rows}) > 1
    points = [
        row._asdict()
        | {
            "implementation": printable(str(row.implementation))
            + " (host time)" * (mixed and row.timer == "host"),
            "params": [printable(str(row.params[name])) for name in names],
        }
        for row in rows
    ]
    return {"sweep": {"axes": [_axis(name, rows) for name in names], "rows": points}}


def sweep_page(
    rows: Sequence[SweepRow], verdict: Sequence[str], warnings: Sequence[str], budget: Budget
) -> Page:
    """The `verdict` is a heading and its lines."""
    names = list(rows[0].params)
    context = {
        "rows": rows,
        "verdict": verdict,
        "names": names,
        "warnings": warnings,
        "budget": budget,
    }
    title = f"Sweep over {', '.join(map(str, names))}" if names else "Sweep"
    return Page("sweep.html", title, context, _chart(rows), has_charts=True)


def tuning_page(recording: Recording, budget: Budget) -> Page:
    """The best comes first, so the chart opens with the other parameters held at its values."""
    candidates = recording.tuning
    timed = [it for it in candidates if it.ratio is not None]
    names = list(candidates[0].params)
    context = {
        "conclusion": conclusion(candidates),
        "timed": timed,
        "left_out": [it for it in candidates if it.ratio is None],
        "names": names,
        "warnings": recording.warnings,
        "budget": budget,
    }
    rows = [
        SweepRow("time", it.params, str(it.timer), it.median_ns or 0, it.ci_ns, True, it.ratio or 1)
        for it in timed
    ]
    title = f"Tuning of {', '.join(map(str, names))}" if names else "Tuning"
    return Page("tuning.html", title, context, _chart(rows) if rows else {}, bool(rows))
