"""The tables of a profile's page: of all its ranks together, and of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from kernelprof.analysis.analysis import Analysis
from kernelprof.formats.source_text import SourceFolder
from kernelprof.model.statistics import KernelStatistics
from kernelprof.report.html.callers_view import callers_view
from kernelprof.report.html.page import Budget, templates

#: The parts of the page that a rank has its own of, by the id of their place.
_PARTS = {
    "kernel-rows": "kernel_rows.html",
    "caller-tables": "caller_tables.html",
    "tables": "tables.html",
}
_LEAST_ROWS = 20


class Rank(NamedTuple):
    name: str
    analysis: Analysis
    #: Under the names that the whole profile shows.
    kernels: list[KernelStatistics]


def ranks_of(analysis: Analysis, most: int) -> list[Rank]:
    """Lists the first `most` of the ranks or processes, if there are several."""
    if len(analysis.ranks) < 2 or analysis.facts.benchmarks:
        return []
    shown, ranks = analysis.kernels.shown, []
    for name, places in islice(analysis.ranks.items(), most):
        own = analysis.of_places(places)
        kernels = own.kernels.statistics.values()
        ranks.append(
            Rank(name, own, [replace(it, name=shown[it.full_name or ""]) for it in kernels])
        )
    return ranks


def tables_context(
    analysis: Analysis,
    kernels: Sequence[KernelStatistics],
    budget: Budget,
    source: SourceFolder | None,
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Returns what the tables' templates need, and the data of the flame graph."""
    callers, flame = callers_view(analysis, budget, source)
    context = {
        "analysis": analysis,
        "budget": budget,
        "kernels": kernels,
        "calls": list(analysis.kernels.calls.values()),
        "has_nesting": any(kernel.own_ns != kernel.total_ns for kernel in kernels),
    }
    return context | callers | analysis.totals._asdict(), flame


def rank_data(
    ranks: Sequence[Rank], whole: Mapping[str, Any], source: SourceFolder | None
) -> Iterator[dict[str, Any]]:
    """`whole` is the context of the page. The ranks share twice its budget of rows."""
    budget: Budget = whole["budget"]
    rows = max(min(2 * budget.rows // max(len(ranks), 1), budget.rows), _LEAST_ROWS)
    for rank in ranks:
        kernels = [it for it in rank.kernels if it.name in whole["index_of"]][:rows]
        context, flame = tables_context(rank.analysis, kernels, budget._replace(rows=rows), source)
        parts = {
            place: templates().get_template(template).render({**whole, **context})
            for place, template in _PARTS.items()
        }
        yield {"name": rank.name, "parts": parts, "flame": flame}
