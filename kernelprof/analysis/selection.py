"""Narrows a profile to some kernels and a stretch of time. No more is held than is kept."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis import tables
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.correlations import WORK
from kernelprof.analysis.database import Database
from kernelprof.analysis.identity import matching
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.common.errors import UsageError
from kernelprof.formats.parts import Part, read_table, rows_by_place
from kernelprof.model.notice import Notice
from kernelprof.model.recording import PLACE, SCHEMAS, Recording


class _Choice(NamedTuple):
    #: The full names of the kernels, or None for all.
    kernels: Collection[str] | None
    since_ns: int | None
    until_ns: int | None
    to_show: bool

    def overlaps(self, table: pa.Table) -> Array:
        began = read_integers(table["start_ns"])
        lengths = [c for c in ("duration_ns", "host_ns") if c in table.column_names]
        lasted = read_integers(table[lengths[0]]) if lengths else np.zeros_like(began)
        kept = np.ones(len(table), bool)
        if self.since_ns is not None:
            kept &= (began != NULL) & ((lasted == NULL) | (began + lasted >= self.since_ns))
        if self.until_ns is not None:
            kept &= (began != NULL) & (began <= self.until_ns)
        return kept

    def cut(self, spans: pa.Table, length: str) -> pa.Table:
        # Outer ones go first, as those that are cut at both ends no longer show how they nest.
        spans = spans.sort_by([("start_ns", "ascending"), (length, "descending")])
        began, lasted = read_integers(spans["start_ns"]), read_integers(spans[length])
        start, end = (np.clip(it, self.since_ns, self.until_ns) for it in (began, began + lasted))
        is_cut = (began != NULL) & (lasted != NULL) & (end - start != lasted)
        cut = {"start_ns": start, length: end - start, "gpu_ns": NULL}
        for name in cut.keys() & spans.column_names:
            values = np.where(is_cut, cut[name], read_integers(spans[name]))
            spans = columns.with_column(spans, name, columns.integers(values))
        return spans

    def has(self, work: pa.Table) -> Array:
        if self.kernels is None or "full_name" not in work.column_names:
            return self.overlaps(work)
        codes, keys = columns.read_keys(work["name"], work["full_name"])
        matches = np.array([(full or name) in self.kernels for name, full in keys], bool)
        return np.asarray(self.overlaps(work) & matches[codes])


def select(
    analysis: Analysis,
    globs: Sequence[str],
    start: float | None,
    end: float | None,
    to_show: bool = False,
) -> Recording:
    """Keeps the matching kernels, and what overlaps `start` to `end` seconds from the origin.

    `to_show` also keeps the API calls of that work, however much earlier, and cuts the regions off
    at the first of them and at the end.
    """
    if not globs and start is None and end is None:
        return analysis.recording()
    if start is not None and end is not None and end < start:
        raise UsageError(f"the end, {end:g} s, lies before the start, {start:g} s")
    facts, scans = analysis.facts, analysis.scans
    since, until = (
        None if it is None else (facts.origin_ns or 0) + round(it * 1e9) for it in (start, end)
    )
    names = {it.full_name for it in matching(analysis.kernels.identities, globs)} if globs else None
    choice = _Choice(names, since, until, to_show)
    found = {name: [schema.empty_table()] for name, schema in SCHEMAS.items()}
    parts, launches = scans.having(*SCHEMAS), [np.empty(0, np.int64)]
    chosen = scans.each(functools.partial(_of_part, choice), *SCHEMAS, apart=True)
    for part, (rows, kept) in zip(parts, chosen, strict=True):
        launches.append(rows + scans.first_launches[part])
        for name, table in kept.items():
            found[name].append(table)
    note = "Only a part of the profile was kept. Regions lack the work and the regions outside it."
    has_regions = any(len(table) for name in ("regions", "ranges") for table in found[name])
    return replace(
        facts,
        notices=(*facts.notices, *[Notice("narrowed", note)] * has_regions),
        counters=facts.counters.of_launches(np.concatenate(launches)),
        cpu=facts.cpu if start is None and end is None else None,  # samples keep no times
        **{name: pa.concat_tables(found[name]).combine_chunks() for name in SCHEMAS},
    )


def among(table: pa.Table, key: str, others: pa.Table, their_key: str | None = None) -> Array:
    """Marks the rows whose `key` one of the `others` of the same place has."""
    found, theirs = np.zeros(len(table), bool), rows_by_place(others)
    own, known = read_integers(table[key]), read_integers(others[their_key or key])
    for place, rows in rows_by_place(table).items():
        if place in theirs:
            found[rows] = (columns.find(own[rows], known[theirs[place]]) >= 0) & (own[rows] != NULL)
    return found


def _of_part(
    choice: _Choice, part: Part, database: Database
) -> Iterator[tuple[Array, dict[str, pa.Table]]]:
    """Yields the numbers of the launches that are kept, and what is kept of each table."""
    marks: dict[str, list[Array]] = {}

    def keep(name: str, test: Callable[[pa.Table], Array]) -> pa.Table:
        kept, marks[name] = [SCHEMAS[name].empty_table()], [np.empty(0, bool)]
        for piece in tables.as_stored(name, part, database):
            marks[name].append(test(piece))
            kept.append(piece.filter(marks[name][-1]))
        return pa.concat_tables(kept)

    found = {name: keep(name, choice.has) for name in WORK}
    work = pa.concat_tables(
        it.select(["correlation", "graph_node", *PLACE]) for it in found.values()
    )
    calls = keep(
        "api",
        lambda it: choice.overlaps(it) | (choice.to_show and among(it, "correlation", work)),
    )
    # Without their work, calls would look like lost records.
    is_left_out = np.zeros(len(calls), bool)
    for piece in (it for name in WORK for it in part.pieces(name, ["correlation", *PLACE])):
        is_left_out |= among(calls, "correlation", piece)
    found["api"] = calls = calls.filter(~is_left_out | among(calls, "correlation", work))
    if choice.to_show and choice.since_ns is not None:
        began = read_integers(calls.filter(among(calls, "correlation", work))["start_ns"])
        choice = choice._replace(since_ns=int(began[began != NULL].min(initial=choice.since_ns)))
    found |= {name: keep(name, choice.overlaps) for name in ("regions", "ranges")}
    if choice.to_show:
        found["regions"] = choice.cut(found["regions"], "host_ns")
        found["ranges"] = choice.cut(found["ranges"], "duration_ns")
    found["allocations"] = keep("allocations", choice.overlaps)

    def asked(origins: pa.Table) -> Array:
        return np.asarray(among(origins, "correlation", work) | among(origins, "graph_node", work))

    found["origins"] = keep("origins", lambda it: asked(it) | among(it, "correlation", calls))
    # An operator may have asked for the work long before it ran.
    of_work = found["origins"].filter(asked(found["origins"]))
    direct = keep("operators", lambda it: among(it, "operator", of_work))

    def is_wanted(operators: pa.Table) -> Array:
        related = [
            among(operators, "operator", direct, it) for it in ("operator", "parent", "forward")
        ]
        return np.asarray(choice.overlaps(operators) | np.any(related, axis=0))

    found["operators"] = keep("operators", is_wanted)
    found |= {name: read_table(part, name) for name in SCHEMAS if name not in found}
    yield np.flatnonzero(np.concatenate(marks["launches"])), found
