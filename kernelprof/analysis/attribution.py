"""A profile's GPU time by line, function, operator, region and stack. Each adds up to the total."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from kernelprof.analysis.efficiency import Needed, needed, together
from kernelprof.analysis.uses import Amounts, Uses, Work
from kernelprof.common.errors import unknown_name
from kernelprof.hardware.operator_work import work_of
from kernelprof.model.attribution import (
    GROUPINGS,
    REPLAYED,
    UNATTRIBUTED,
    Costliest,
    FunctionRow,
    Grouping,
    Level,
    LineRow,
    OperatorRow,
    Row,
)
from kernelprof.model.frames import author_of
from kernelprof.model.operator import items
from kernelprof.model.site import Site
from kernelprof.model.vocabulary import MEMSET, operation

Key = TypeVar("Key", bound=Hashable)
AnyRow = TypeVar("AnyRow", bound=Row)
Works = Mapping[Work, Amounts]

_LEAST_SHARE = 0.05


def grouped(works: Works, key_of: Callable[[Work], Key]) -> dict[Key, dict[Work, Amounts]]:
    groups: defaultdict[Key, dict[Work, Amounts]] = defaultdict(dict)
    for work, amounts in works.items():
        groups[key_of(work)][work] = amounts
    return groups


def _figures(name: str, works: Works) -> dict[str, Any]:
    timed = {work: amounts for work, amounts in works.items() if not work.is_left_out}
    return {
        "name": name,
        "count": sum(it.count for it in timed.values()),
        "gpu_ns": sum(it.gpu_ns for it in timed.values()),
        "bytes": sum(it.bytes for work, it in timed.items() if work.name != MEMSET),
        "backward_ns": sum(it.gpu_ns for work, it in timed.items() if work.site.forward),
        "replay_ns": sum(it.gpu_ns for work, it in timed.items() if work.is_replay),
    }


def _largest_first(rows: Iterable[AnyRow]) -> list[AnyRow]:
    return sorted(rows, key=lambda row: (-row.gpu_ns, row.name))


def _or_nameless(name: str | None, work: Work) -> str:
    return name or (REPLAYED if work.is_replay else UNATTRIBUTED)


class Attribution:
    def __init__(self, uses: Uses, shown: Mapping[str, str]) -> None:
        """`shown` has the name to show for each kernel's full name."""
        self._all, self._waits, self.shown = uses.work, uses.waits, shown
        #: The work whose time counts.
        self.work = {work: amounts for work, amounts in uses.work.items() if not work.is_left_out}
        self.total_ns = sum(amounts.gpu_ns for amounts in self.work.values())

    def by(self, grouping: str) -> Sequence[Row]:
        if grouping not in GROUPINGS:
            raise unknown_name("grouping", str(grouping), GROUPINGS)
        rows: Sequence[Row] = getattr(self, f"{grouping}s")
        return rows

    @cached_property
    def lines(self) -> list[LineRow]:
        groups = grouped(
            self.work, lambda it: _or_nameless(it.site.line and it.site.line.place, it)
        )
        sites = {name: next(iter(works)).site for name, works in groups.items()}
        waits: Counter[str] = Counter()
        for site, wait_ns in self._waits.items():
            if site.line or UNATTRIBUTED in groups:
                waits[name := site.line.place if site.line else UNATTRIBUTED] += wait_ns
                sites.setdefault(name, site)
        return _largest_first(
            LineRow(
                **_figures(name, groups.get(name, {})),
                file=site.line.file if site.line else None,
                line=site.line.line if site.line else None,
                function=site.line.function if site.line else None,
                text=site.text,
                wait_ns=waits[name],
            )
            for name, site in sites.items()
        )

    @cached_property
    def functions(self) -> list[FunctionRow]:
        """Those of the program; a library's are listed only where no line is the program's."""
        own: Counter[tuple[str, str]] = Counter()
        inclusive: Counter[tuple[str, str]] = Counter()
        for work, amounts in self.work.items():
            if (line := work.site.line) and line.file:
                own[line.function, line.file] += amounts.gpu_ns
                frames = (
                    it for it in work.site.frames if author_of(it.file) <= author_of(line.file)
                )
                for function in {(it.function, it.file) for it in frames if it.file}:
                    inclusive[function] += amounts.gpu_ns
        rows = (FunctionRow(*key, own[key], time) for key, time in inclusive.items())
        return sorted(rows, key=lambda it: (-it.own_ns, -it.inclusive_ns, it.name, it.file))

    @cached_property
    def operators(self) -> list[OperatorRow]:
        groups = grouped(
            self._all, lambda it: _or_nameless(it.site.operator and it.site.operator.name, it)
        )
        rows = (_operator(name, works) for name, works in groups.items())
        return _largest_first(row for row in rows if row.count)

    @cached_property
    def regions(self) -> list[Row]:
        """Work counts for its innermost region alone, and the rounds of a loop are one row."""
        groups = grouped(self.work, lambda it: it.site.region or UNATTRIBUTED)
        return _largest_first(Row(**_figures(name, works)) for name, works in groups.items())

    @cached_property
    def stacks(self) -> dict[tuple[Level, ...], int]:
        """The GPU time of each path from the outermost frame to a kernel or a copy."""
        found: Counter[tuple[Level, ...]] = Counter()
        for work, amounts in self.work.items():
            name = self.shown.get(work.name, work.name) if work.is_kernel else operation(work.name)
            found[*_levels(work.site, work.is_replay), Level("gpu", name)] += amounts.gpu_ns
        return dict(sorted(found.items(), key=lambda item: [level.name for level in item[0]]))

    @cached_property
    def costliest(self) -> list[Costliest]:
        """The line, the operator and the region with most time, where that is worth naming."""
        # An operator goes by the name that the program knows.
        called = grouped(self._all, lambda it: it.site.called or UNATTRIBUTED)
        called = {name: works for name, works in called.items() if name != UNATTRIBUTED}
        name = max(called, key=lambda it: _figures(it, called[it])["gpu_ns"], default=None)
        rows: dict[Grouping, Sequence[Row]] = {
            "line": self.lines,
            "operator": [_operator(name, called[name])] if name else [],
            "region": self.regions,
        }
        largest = {it: next((row for row in rows[it] if row.is_attributed), None) for it in rows}
        least_ns = _LEAST_SHARE * self.total_ns
        return [
            Costliest(it, row, row.gpu_ns / self.total_ns)
            for it, row in largest.items()
            if row and row.gpu_ns > least_ns
        ]

    @property
    def knows_only_functions(self) -> bool:
        return any(work.site.line and work.site.line.is_whole_function for work in self.work)


def _levels(site: Site, is_replay: bool) -> list[Level]:
    levels = [
        Level("library" if author_of(it.file) else "program", it.function, it.file, it.line)
        for it in site.frames
    ]
    if not levels and site.region:
        levels = [Level("region", name) for name in site.region.split("/")]
    if site.forward:
        levels.append(Level("operator", f"backward of {site.forward.name}"))
    if site.called:
        levels.append(Level("operator", site.called))
    if is_replay or not levels:
        levels.append(Level("region", REPLAYED if is_replay else UNATTRIBUTED))
    return levels


def _arguments(work: Work) -> Hashable:
    own, site = work.site.operator, work.site
    forward = site.forward and site.forward.name
    return own and (own.shapes, own.types, site.called, forward, work_of(own, site.parent))


def _operator(name: str, works: Works) -> OperatorRow:
    parts = [(same, needed(same)) for same in grouped(works, _arguments).values()]
    variants = _largest_first(_with_rates(name, *part) for part in parts)
    whole = _with_rates(name, works, together([need for _, need in parts]))
    first = variants[0]
    return replace(
        whole,
        shapes=first.shapes,
        types=first.types,
        parent=first.parent,
        forward=first.forward,
        variants=variants,
    )


def _with_rates(name: str, works: Works, need: Needed) -> OperatorRow:
    figures, site = _figures(name, works), next(iter(works)).site
    figures["bytes"] = need.bytes
    per_second = 1e9 / figures["gpu_ns"] if figures["gpu_ns"] and site.operator else None
    return OperatorRow(
        **figures,
        shapes=items(site.operator and site.operator.shapes) or None,
        types=items(site.operator and site.operator.types) or None,
        parent=site.parent.name if site.parent else None,
        forward=site.forward.name if site.forward else None,
        flops=need.flops,
        flops_per_second=need.flops * per_second if need.flops and per_second else None,
        bytes_per_second=need.bytes * per_second if need.bytes and per_second else None,
        precision=need.precision,
        peak_share=need.share_of_peak(figures["gpu_ns"]),
    )
