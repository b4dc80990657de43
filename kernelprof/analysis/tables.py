"""The tables as users get them: with what follows from ranges and from allocations."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kernelprof.analysis.correlations import WORK
from kernelprof.analysis.database import Database
from kernelprof.analysis.memory import held_bytes
from kernelprof.analysis.projection import Projection, has_backward_passes
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.errors import unknown_name
from kernelprof.formats.parts import Part, read_table
from kernelprof.formats.tables import make_table
from kernelprof.model.recording import PLACE, REGIONS, SCHEMAS, Recording, in_pieces

#: As users get them.
USER_SCHEMAS = SCHEMAS | {
    "allocations": SCHEMAS["allocations"].append(pa.field("held_bytes", pa.int64()))
}


def pieces(scans: Scans, name: str, wanted: Sequence[str] | None = None) -> Iterator[pa.Table]:
    if name not in SCHEMAS:
        raise unknown_name("table", str(name), SCHEMAS)
    tables = ("regions", "ranges") if name == "regions" else (name,)
    is_placed = wanted is None or "window" in wanted
    return scans.each(functools.partial(pieces_of, name, wanted), *tables, apart=is_placed)


def table(scans: Scans, name: str) -> pa.Table:
    found = list(pieces(scans, name))
    return pa.concat_tables(found) if found else USER_SCHEMAS[name].empty_table()


def recording(scans: Scans, facts: Recording) -> Recording:
    """Reads the whole profile into memory, in the form in which it would be stored."""
    found = {name: [schema.empty_table()] for name, schema in SCHEMAS.items()}
    for name, piece in scans.each(_all_as_stored, *SCHEMAS, apart=True):
        found[name].append(piece)
    # Each table's pieces are let go of as soon as they are joined.
    tables = {name: pa.concat_tables(found.pop(name)).combine_chunks() for name in SCHEMAS}
    return replace(facts, **tables)


def as_stored(name: str, part: Part, database: Database) -> Iterator[pa.Table]:
    return pieces_of(name, None, part, database) if name in WORK else part.pieces(name)


def _all_as_stored(part: Part, database: Database) -> Iterator[tuple[str, pa.Table]]:
    return ((name, piece) for name in SCHEMAS for piece in as_stored(name, part, database))


def pieces_of(
    name: str, wanted: Sequence[str] | None, part: Part, database: Database
) -> Iterator[pa.Table]:
    names = USER_SCHEMAS[name].names if wanted is None else list(wanted)
    if "held_bytes" in names:
        rows = read_table(part, name).append_column("held_bytes", held_bytes(part, database))
        yield from in_pieces(rows.select(names))
    elif name in WORK and "region" in names and part.rows(name) and _needs_projecting(part):
        yield from _with_ranges_named(name, wanted, part, database)
    elif name == "regions":
        yield from own_regions(names, part, database)
    else:
        yield from part.pieces(name, wanted)
    if name == "regions" and part.rows("ranges"):
        yield from in_pieces(_ranges_as_regions(part, database).select(names))


def _needs_projecting(part: Part) -> bool:
    return bool(part.rows("ranges") or (part.rows("regions") and has_backward_passes(part)))


def own_regions(names: list[str], part: Part, database: Database) -> Iterator[pa.Table]:
    """The regions that are no ranges, with the time of the backward passes that they waited for."""
    if not ("gpu_ns" in names and part.rows("regions") and has_backward_passes(part)):
        return part.pieces("regions", names)
    spans, regions = Spans(part), read_table(part, "regions", names)
    awaited = Projection(spans, part, database).awaited_ns[: spans.regions]
    own = columns.read_integers(regions["gpu_ns"])
    both = np.where(awaited > 0, np.maximum(own, 0) + awaited, own)
    return in_pieces(columns.with_column(regions, "gpu_ns", columns.integers(both)))


def _with_ranges_named(
    name: str, wanted: Sequence[str] | None, part: Part, database: Database
) -> Iterator[pa.Table]:
    """Sets the `region` of each launch or copy to its range's path, where it has one."""
    spans = Spans(part)
    codes, paths = spans.path
    projection = Projection(spans, part, database, by_work=True)
    first = part.rows("launches") if name == "copies" else 0
    for piece in part.pieces(name, wanted):
        rows, first = slice(first, first + len(piece)), first + len(piece)
        span = projection.innermost[rows]
        stored, known = columns.read_texts(piece["region"])
        is_projected = (span >= spans.regions) | projection.is_awaited[rows]
        chosen = np.where(is_projected, np.append(codes, 0)[span] + len(known), stored)
        yield columns.with_column(piece, "region", columns.texts(chosen, known + paths))


def _ranges_as_regions(part: Part, database: Database) -> pa.Table:
    spans = Spans(part)
    ranges = {
        "path": columns.texts(*spans.path),
        "name": spans.name,
        "start_ns": columns.integers(spans.start_ns),
        "host_ns": columns.integers(spans.duration_ns),
        "gpu_ns": columns.integers(Projection(spans, part, database).busy_ns),
        "replayed": pa.repeat(False, len(spans)),
        "thread": columns.integers(spans.thread),
        **{name: spans.places[name] for name in PLACE},
    }
    return make_table(REGIONS, len(spans), ranges).slice(spans.regions)
