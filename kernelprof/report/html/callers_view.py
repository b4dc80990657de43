"""The part of a profile's page that says who asked for the GPU's time."""

from typing import Any

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.flame import flame_tree
from kernelprof.common.text import printable
from kernelprof.formats.source_text import SourceFolder
from kernelprof.report.attribution import Attributed
from kernelprof.report.html.page import Budget

_NODES_PER_ROW = 20


def callers_view(
    analysis: Analysis, budget: Budget, source: SourceFolder | None
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Returns the context of the tables and the data of the flame graph, if there is any."""
    attribution = None if analysis.facts.benchmarks else analysis.attribution
    if not attribution or not any(str(work.site) for work in attribution.work):
        return {"by": {}, "flame": None}, None
    tables = {it: Attributed(analysis, it, source) for it in ("line", "operator")}
    tables = {it: rows for it, rows in tables.items() if any(row.is_attributed for row in rows)}
    nodes, count = flame_tree(attribution.stacks, _NODES_PER_ROW * budget.rows)
    data = {
        "total": attribution.total_ns,
        "nodes": [[printable(str(it.level)), it.level.kind, it.parent, it.gpu_ns] for it in nodes],
    }
    return {"by": tables, "flame": {"nodes": count, "shown": len(nodes)}}, data
