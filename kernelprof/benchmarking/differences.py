"""Compares totals, which a change in the number of launches moves as much as one in their speed."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.comparison import TOTAL, Difference
from kernelprof.analysis.intervals import Estimate
from kernelprof.analysis.regions import branches
from kernelprof.analysis.series import Series
from kernelprof.benchmarking.verdicts import GPU_ALLOWANCE, HOST_ALLOWANCE, verdict
from kernelprof.common.columns import Array
from kernelprof.common.units import factor

#: Only the largest changes are worth the work of an interval.
_MOST_JUDGED = 500


class Total(NamedTuple):
    name: str
    ns: float
    entries: int


def difference(
    old: Total | None,
    new: Total | None,
    estimate: Estimate | None = None,
    causes: Iterable[str] = (),
    on_host: bool = False,
) -> Difference:
    """At least one side must be there. `estimate` is of the ratio, where both are."""
    either = new or old
    assert either
    before, after = (side or Total(either.name, 0, 0) for side in (old, new))
    interval = estimate and estimate.interval
    return Difference(
        *(after.name, before.name, before.ns, after.ns, after.ns - before.ns),
        *(before.entries, after.entries),
        ratio=estimate.value if estimate else None,
        ci_low=interval[0] if interval else None,
        ci_high=interval[1] if interval else None,
        verdict=verdict(interval) if old and new else "new" if new else "vanished",
        causes=list(causes),
        on_host=on_host,
    )


def recount(what: str, old: Total, new: Total) -> list[str]:
    """The cause that a change in the count is, with what became of each one's time."""
    if old.entries == new.entries or not (old.entries and new.entries):
        return []
    each = intervals.quotient(new.ns / new.entries, old.ns / old.entries)
    speed = "as long as before" if math.isclose(each, 1, abs_tol=0.005) else factor(each)
    return [f"{what} {old.entries:,} → {new.entries:,}, each {speed} on average"]


def largest_first(differences: Iterable[Difference]) -> list[Difference]:
    return sorted(differences, key=lambda it: (-abs(it.difference_ns), -it.after_ns, it.name))


def _timed(series: Series, column: str, names: Mapping[str, str]) -> dict[str, tuple[Total, Array]]:
    totals = series.statistics(column, lambda key: names.get(key[0]))
    samples = series.sample(lambda key: names.get(key[0])) if totals else {}
    return {
        name: (Total(name, it.total_ns or 0, it.count), samples[name].columns[column])
        for name, it in totals.items()
    }


def _of_series(
    sides: Iterable[Series], column: str, names: Mapping[str, str], what: str
) -> Iterator[Difference]:
    """Compares a column of two series, whose keys are grouped under those `names`."""
    olds, news = (_timed(series, column, names) for series in sides)
    on_host = column == "host_ns"
    yield from (
        difference(it, None, on_host=on_host) for n, (it, _) in olds.items() if n not in news
    )
    yield from (
        difference(None, it, on_host=on_host) for n, (it, _) in news.items() if n not in olds
    )
    shared = sorted(olds.keys() & news.keys(), key=lambda n: -abs(news[n][0].ns - olds[n][0].ns))
    for place, name in enumerate(shared):
        (old, before), (new, after) = olds[name], news[name]
        estimate = Estimate(intervals.quotient(new.ns, old.ns), None)
        before, after = (it[it >= 0].astype(float) for it in (before, after))
        if place < _MOST_JUDGED and min(len(before), len(after)) > 1:
            reach = intervals.separate_ratio(before, after, np.mean).reach
            allowance = HOST_ALLOWANCE if on_host else GPU_ALLOWANCE
            estimate = estimate._replace(reach=reach).widened(allowance)
        yield difference(old, new, estimate, recount(what, old, new), on_host)


def of_copies(before: Analysis, after: Analysis) -> list[Difference]:
    kinds = {kind: kind for side in (before, after) for kind in side.copies}
    sides = before.copy_series, after.copy_series
    return largest_first(_of_series(sides, "duration_ns", kinds, "copies"))


def of_regions(before: Analysis, after: Analysis) -> list[Difference]:
    """The inclusive time of each, on the host and on the GPU. A CPU kernel's call is no region."""
    kernels = before.kernels.on_host | after.kernels.on_host
    # The rounds of a loop must be merged alike on both sides.
    placed = branches(before.regions.paths | after.regions.paths)
    names = {path: "/".join(it) for path, it in placed.items() if it[-1] not in kernels}
    sides = before.regions.series, after.regions.series
    return largest_first(
        it for column in ("gpu_ns", "host_ns") for it in _of_series(sides, column, names, "entries")
    )


def of_all_regions(before: Analysis, after: Analysis) -> Difference | None:
    """The host's time in regions, which stands for the total where there is no kernel."""
    old, new = (
        Total(TOTAL, it.total_ns, sum(node.host.count for node in it.tree if not node.depth))
        for it in (before.regions, after.regions)
    )
    estimate = Estimate(new.ns / old.ns, None) if old.ns and new.ns else None
    return difference(old, new, estimate, on_host=True) if old.ns or new.ns else None
