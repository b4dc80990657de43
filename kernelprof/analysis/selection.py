"""Narrows a recording to some kernels and a stretch of time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelprof.analysis.identity import identities, matching
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.common.errors import UsageError
from kernelprof.formats.parts import rows_by_place
from kernelprof.model.recording import PLACE, TIMELINE_TABLES, Recording


def select(
    recording: Recording, globs: Sequence[str], start: float | None, end: float | None
) -> Recording:
    """Keeps the matching kernels, and what overlaps `start` to `end` seconds from the origin."""
    if not globs and start is None and end is None:
        return recording
    if start is not None and end is not None and end < start:
        raise UsageError(f"the end, {end:g} s, lies before the start, {start:g} s")
    origin = recording.origin_ns or 0
    chosen = {}
    for name in TIMELINE_TABLES:
        table = recording.table(name)
        began = read_integers(table["start_ns"])
        lengths = [c for c in ("duration_ns", "host_ns") if c in table.column_names]
        lasted = read_integers(table[lengths[0]]) if lengths else np.zeros_like(began)
        kept = np.ones(len(table), bool)
        if start is not None:
            kept &= (began != NULL) & (
                (lasted == NULL) | (began + lasted >= origin + round(start * 1e9))
            )
        if end is not None:
            kept &= (began != NULL) & (began <= origin + round(end * 1e9))
        if name == "launches":
            kept &= _matching(recording, globs) if globs else True
            counters = recording.counters.of_launches(np.flatnonzero(kept))
        chosen[name] = kept
    chosen["api"] &= ~_calls_of_work_left_out(recording, chosen)
    chosen["operators"] |= _operators_of_work(recording, chosen)
    tables = {
        name: recording.table(name).filter(pa.array(chosen[name])) for name in TIMELINE_TABLES
    }
    cpu = recording.cpu if start is None and end is None else None  # samples keep no times
    return replace(recording, counters=counters, cpu=cpu, **tables)


def _calls_of_work_left_out(recording: Recording, chosen: dict[str, Array]) -> Array:
    """Marks the API calls whose work is left out, which would look like lost records."""
    tables = [recording.table(name, ["correlation", *PLACE]) for name in ("launches", "copies")]
    work, kept = pa.concat_tables(tables), np.append(chosen["launches"], chosen["copies"])
    made, called = (read_integers(table["correlation"]) for table in (work, recording.api))
    calls_at, found = rows_by_place(recording.api), np.zeros(len(called), bool)
    for place, rows in rows_by_place(work).items():
        if (calls := calls_at.get(place)) is not None:
            gone = np.setdiff1d(made[rows], np.append(made[rows[kept[rows]]], NULL))
            found[calls] = np.isin(called[calls], gone)
    return found


def _operators_of_work(recording: Recording, chosen: dict[str, Array]) -> Array:
    """Marks the operators that asked for the work that is kept, perhaps long before it ran."""
    operators, origins = recording.operators, recording.origins
    keys, found = ("correlation", "graph_node"), np.zeros(len(operators), bool)
    work = pa.concat_tables(
        recording.table(name, [*keys, *PLACE]).filter(chosen[name])
        for name in ("launches", "copies")
    )
    work_at, origins_at = rows_by_place(work), rows_by_place(origins)
    for place, rows in rows_by_place(operators).items():
        if place in work_at and place in origins_at:
            own, kept = origins.take(origins_at[place]), work.take(work_at[place])
            asked = [pc.is_in(own[key], kept[key].drop_null().combine_chunks()) for key in keys]
            ids = read_integers(operators["operator"])[rows]
            direct = np.isin(ids, read_integers(own.filter(pc.or_(*asked))["operator"]))
            related = [read_integers(operators[it])[rows][direct] for it in ("parent", "forward")]
            found[rows] = direct | np.isin(ids, related)
    return found


def _matching(recording: Recording, globs: Sequence[str]) -> Array:
    codes, keys = columns.read_keys(
        *recording.launches.select(["name", "full_name", "symbol"]).columns
    )
    chosen = {kernel.full_name for kernel in matching(identities(keys), globs)}
    return np.asarray(np.array([(full or name) in chosen for name, full, _ in keys], bool)[codes])
