"""Rules on when things ran, which need no counters. Each is given a `Timeline` or the `Job`.

Each rule is one file. Its docstring and its fix make up its section of docs/rules.md.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from kernelprof.analysis.timeline import Timeline
from kernelprof.common.columns import Array
from kernelprof.common.units import duration
from kernelprof.model.finding import LONG_GAP_NS, LONG_GAPS, SHORT_GAPS, Finding
from kernelprof.model.site import Site
from kernelprof.rules.rule import Need

if TYPE_CHECKING:  # it imports DuckDB, which a program that only records must be spared
    from kernelprof.analysis.usage import Usage

#: A smaller saving is not worth a finding, however short the trace.
LEAST_SAVING_NS = 100_000
AT_STAKE = " At stake: at most "


class Job:
    """Every process's use of every GPU."""

    def __init__(self, timelines: list[Usage]) -> None:
        self.timelines = timelines
        #: The timelines of the processes that work together, by a name such as "rank 3".
        self.ranks = _ranks([usage for usage in timelines if usage.launches])


def _ranks(busy: list[Usage]) -> dict[str, list[Usage]]:
    """Processes with no rank work together if they ran the same kernels at the same time."""
    found: defaultdict[str, list[Usage]] = defaultdict(list)
    if ranked := [usage for usage in busy if usage.place.rank is not None]:
        for usage in ranked:
            found[str(usage.place)].append(usage)
    elif len(busy) > 1:
        first = max(busy, key=lambda usage: usage.span_ns)
        for usage in busy:
            at_once = usage.first_ns < first.last_ns and first.first_ns < usage.last_ns
            if at_once and (usage.collectives or usage.names == first.names):
                file = f" of file {usage.place.window + 1}" if usage.place.window else ""
                found[f"{usage.place}{file}"].append(usage)
    return dict(found)


def _has_memory_kinds(timeline: Timeline) -> bool:
    copies = timeline.part.copies
    return bool(not len(copies) or copies["target_memory"].null_count < len(copies))


def _has_grids(timeline: Timeline) -> bool:
    grids, device = timeline.part.launches["grid"], timeline.device
    return bool(device and device.multiprocessors and grids.null_count < max(1, len(grids)))


NEEDS = {
    "api_calls": Need(["CUDA API calls"], lambda timeline: len(timeline.part.api) > 0),
    "memory_kinds": Need(["the kinds of memory that copies use"], _has_memory_kinds),
    "grids": Need(["the multiprocessor count and the grids"], _has_grids),
}
JOB_NEEDS = {"ranks": Need(["two or more ranks"], lambda job: len(job.ranks) > 1)}


def is_notable(saving_ns: float, timeline: Timeline, least_share: float = 0.05) -> bool:
    """Whether so much time is worth a finding: 0.1 ms, and that share of the working time."""
    return saving_ns >= max(LEAST_SAVING_NS, least_share * timeline.working_ns)


def gaps_claimed(gaps: Array, claimed: Array) -> tuple[str, ...]:
    """Names the kinds of gap that hold a tenth or more of the time `claimed` in those `gaps`."""
    parts = {LONG_GAPS: gaps >= LONG_GAP_NS, SHORT_GAPS: gaps < LONG_GAP_NS}
    return tuple(kind for kind, its in parts.items() if claimed[its].sum() > claimed.sum() / 10)


def at(site: Site, finding: Finding) -> Finding:
    """Puts a finding at the site's line, if that is known."""
    if not site.line or not site.line.file:
        return finding
    return finding.replace(file=site.line.file, line=site.line.line, source=site.text)


def with_time_at_stake(finding: Finding, traced_ns: int, what: str = "traced") -> Finding:
    """State a finding's `saving_ns`, if it has one, as a share of the traced time."""
    if not finding.saving_ns or finding.saving_ns < 0 or not traced_ns:
        return finding.replace(saving_ns=None)
    saving = float(finding.saving_ns)
    share = min(1.0, saving / traced_ns)
    at_stake = f"{AT_STAKE}{duration(saving)}, {share:.0%} of the {duration(traced_ns)} {what}."
    return finding.replace(
        message=f"{finding.message}{at_stake}",
        expected_gain_percent=100 * share,
        gain_range_percent=(0.0, 100 * share),
        saving_ns=saving,
    )
