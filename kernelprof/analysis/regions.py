"""The times of regions: by path, and as a tree."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import pyarrow as pa

from kernelprof.analysis import tables
from kernelprof.analysis.database import Database
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.series import Piece, Series, keyed
from kernelprof.analysis.spans import Spans
from kernelprof.common.columns import NULL
from kernelprof.formats.parts import Part
from kernelprof.model.site import name_pattern
from kernelprof.model.statistics import RegionNode, RegionStatistics, Statistics
from kernelprof.model.vocabulary import PYTORCH_STEP

#: The names from the outermost region to one inside it.
Branch = tuple[str, ...]

#: More siblings than this that differ only in their numbers are the rounds of a loop.
_MOST_NUMBERED = 4
_TIMES = {"host_ns": pa.int64(), "gpu_ns": pa.int64()}


def branches(paths: Collection[str]) -> dict[str, Branch]:
    """Places each path in the tree. A name may hold a slash, so only known paths are parents."""
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for path in paths:
        parent = path.rpartition("/")[0]
        while parent and parent not in paths:
            parent = parent.rpartition("/")[0]
        children[parent or None].append(path)
    found: dict[str, Branch] = {}
    pending: list[tuple[Branch, list[str | None]]] = [((), [None])]
    while pending:
        above, parents = pending.pop()
        alike: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for outer in parents:
            for path in children.get(outer, ()):
                name = path[len(outer) + 1 :] if outer else path
                alike[name_pattern(name)][name].append(path)
        for pattern, named in alike.items():
            is_loop = len(named) > _MOST_NUMBERED or pattern.startswith(PYTORCH_STEP)
            merged = {pattern: [it for same in named.values() for it in same]} if is_loop else named
            for name, same in merged.items():
                found |= dict.fromkeys(same, (*above, name))
                pending.append(((*above, name), [*same]))
    return found


class Regions:
    def __init__(self, scans: Scans) -> None:
        self._scans = scans
        #: Its key is the path.
        self.series = Series(scans.database, _TIMES, scans.each(_times, "regions", "ranges"))

    def grouped(self, branch_of: Mapping[str, Branch]) -> dict[Branch, RegionStatistics]:
        host, gpu = (self.series.statistics(it, lambda key: branch_of.get(key[0])) for it in _TIMES)
        return {
            it: RegionStatistics("/".join(it), times, gpu.get(it)) for it, times in host.items()
        }

    @cached_property
    def paths(self) -> set[str]:
        return {path for (path,) in self.series.keys if path is not None}

    @cached_property
    def statistics(self) -> dict[str, RegionStatistics]:
        """By path, parents before their children."""
        found = self.grouped({path: (path,) for path in self.paths})
        return {it.name: it for it in found.values()}

    @property
    def longest(self) -> list[RegionStatistics]:
        return sorted(self.statistics.values(), key=lambda it: (-_host_ns(it), it.name))

    @cached_property
    def tree(self) -> list[RegionNode]:
        """Each region is followed by those inside it, the longest first."""
        placed = branches(self.paths)
        timed = self.grouped(placed)
        regions = {
            it: timed.get(it) or RegionStatistics("/".join(it), Statistics(), None)
            for it in set(placed.values())
        }
        inside: defaultdict[Branch, list[Branch]] = defaultdict(list)
        for branch in sorted(regions, key=lambda it: (_host_ns(regions[it]), it)):
            inside[branch[:-1]].append(branch)
        whole = sum(_host_ns(regions[it]) for it in inside[()]) or 1
        nodes, pending = [], list(inside[()])
        while pending:
            region = regions[branch := pending.pop()]
            # The regions of tasks that it started can outlast it.
            own = max(_host_ns(region) - sum(_host_ns(regions[it]) for it in inside[branch]), 0)
            nodes.append(
                RegionNode(
                    **vars(region),
                    label=branch[-1],
                    depth=len(branch) - 1,
                    own_ns=own,
                    share=_host_ns(region) / whole,
                    own_share=own / whole,
                )
            )
            pending += inside[branch]
        return nodes

    @property
    def total_ns(self) -> int:
        """The host time in all of them, on all threads."""
        return sum(_host_ns(node) for node in self.tree if not node.depth)

    @cached_property
    def outside_ns(self) -> int:
        """The time between each process's first region and its last that lies in none."""
        spans_ns = sum(self._scans.each(_extents, "regions", "ranges")) if self.tree else 0
        return max(spans_ns - self.total_ns, 0)

    def largest(self, most: int | None) -> list[RegionNode]:
        """Cuts the tree down to its longest regions, none of which loses its parent."""
        reach: list[int] = []
        ranked = []
        for index, node in enumerate(self.tree):
            reach[node.depth :] = [min([*reach[: node.depth], _host_ns(node)])]
            ranked.append((-reach[-1], index))
        return [self.tree[index] for index in sorted(it for _, it in sorted(ranked)[:most])]


def _host_ns(region: RegionStatistics) -> int:
    return region.host.total_ns or 0


def _times(part: Part, database: Database) -> Iterator[Piece]:
    pieces = tables.pieces_of("regions", ["path", *_TIMES], part, database)
    return (keyed(piece, "path") for piece in pieces)


def _extents(part: Part, database: Database) -> Iterator[int]:
    spans = Spans(part)
    for rows in spans.by_place.values():
        if (timed := rows[(spans.start_ns[rows] != NULL) & (spans.duration_ns[rows] != NULL)]).size:
            starts = spans.start_ns[timed]
            yield int((starts + spans.duration_ns[timed]).max() - starts.min())
