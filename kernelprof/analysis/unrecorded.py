"""API calls that gave the GPU work of which a recording has no record."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.correlations import WORK, Places
from kernelprof.analysis.database import Database
from kernelprof.common import columns
from kernelprof.common.units import counted
from kernelprof.formats.parts import Part, Place
from kernelprof.model.notice import incomplete
from kernelprof.model.recording import PLACE, Recording, schema_of

_LAUNCH, _GRAPH, _COPY, _BEGINS_CAPTURE, _ENDS_CAPTURE = range(5)
_CALLS = (
    re.compile(r"Launch(Cooperative)?Kernel|LaunchGrid|^cudaLaunch(_|$)"),
    re.compile("GraphLaunch"),
    re.compile("^(cuda|cu|hip)Mem(cpy|set)"),
    re.compile("StreamBeginCapture"),
    re.compile("StreamEndCapture"),
)
_DETAILS = ("correlation", "start_ns", "duration_ns", "thread", "result")
_ANY_LACKING = f"""
    SELECT 1 FROM {{calls}} ANTI JOIN {{work}} USING (place, correlation)
    WHERE kind <= {_COPY} AND correlation IS NOT NULL LIMIT 1"""
_UNEXPLAINED = f"""
    WITH submitted AS (
        SELECT c.*, c.rowid AS position, c.start_ns + c.duration_ns AS end_ns,
            w.place IS NULL AS lacks
        FROM {{calls}} c
        LEFT JOIN (SELECT DISTINCT place, correlation FROM {{work}}) w USING (place, correlation)
        WHERE kind <= {_COPY} AND c.correlation IS NOT NULL
    ),
    -- A runtime call and the driver call inside it make one piece of work.
    outermost AS (
        FROM submitted
        WINDOW turns AS (PARTITION BY place, thread, end_ns IS NULL ORDER BY start_ns, position)
        QUALIFY lacks AND coalesce(result, 0) = 0
            AND (start_ns > lag(start_ns) OVER turns
                 AND end_ns < lag(end_ns) OVER turns) IS NOT TRUE
            AND (start_ns < lead(start_ns) OVER turns AND end_ns > lead(end_ns) OVER turns
                 AND NOT lead(lacks) OVER turns) IS NOT TRUE
    ),
    captures AS (
        SELECT place, start_ns,
            sum(if(kind = {_BEGINS_CAPTURE}, 1, -1))
                OVER (PARTITION BY place ORDER BY start_ns) AS open
        FROM {{calls}} WHERE kind > {_COPY}
    ),
    -- A capture may have begun before the records.
    floors AS (SELECT place, least(min(open), 0) AS floor FROM captures GROUP BY place),
    -- CUPTI can give a graph's nodes the wrong id.
    astray AS (
        SELECT DISTINCT place
        FROM {{work}} ANTI JOIN (FROM {{calls}} WHERE kind = {_GRAPH}) USING (place, correlation)
        WHERE graph_node IS NOT NULL
    )
    SELECT o.place, count_if(kind = {_LAUNCH}), count_if(kind = {_GRAPH}), count_if(kind = {_COPY}),
        min(o.start_ns)
    FROM outermost o
    ASOF LEFT JOIN captures c ON o.place = c.place AND o.start_ns >= c.start_ns
    LEFT JOIN floors f ON o.place = f.place
    WHERE coalesce(open, 0) <= coalesce(floor, 0)
        AND NOT (kind = {_GRAPH} AND o.place IN (FROM astray))
    GROUP BY o.place"""


class Unrecorded(NamedTuple):
    launches: int = 0
    graphs: int = 0
    copies: int = 0
    #: When the earliest of them was called, if that is known.
    first_ns: int | None = None


def _calls(part: Part, *wanted: str) -> Iterator[pa.Table]:
    """Yields the calls that match one of _CALLS, with the pattern's number as `kind`."""
    for piece in part.pieces("api", ["name", *wanted]):
        codes, names = columns.read_texts(piece["name"])
        kinds = [max((k for k, it in enumerate(_CALLS) if it.search(n)), default=-1) for n in names]
        kind = np.array(kinds, np.int8)[codes]
        yield piece.drop_columns("name").append_column("kind", pa.array(kind)).filter(kind >= 0)


def _all_have_records(part: Part) -> bool:
    """Compares the ids of calls and of records by a checksum, which spares joining them."""
    calls = (p.filter(np.asarray(p["kind"]) <= _COPY) for p in _calls(part, "correlation"))
    work = (piece for table in WORK for piece in part.pieces(table, ["correlation"]))
    called, recorded = (sum(map(_checksum, side)) % 2**64 for side in (calls, work))
    return called == recorded


def _checksum(piece: pa.Table) -> int:
    ids = piece["correlation"].drop_null().to_numpy()
    return int(columns.hashed(ids).sum())


def unrecorded(part: Part, database: Database) -> dict[Place, Unrecorded]:
    """Counts calls whose work has no record.

    An empty copy has none either, so copies alone count only if no work has a record.
    """
    if not part.rows("api") or _all_have_records(part):
        return {}
    places = Places()
    schema = pa.schema([*schema_of("api", _DETAILS), ("kind", pa.int8()), ("place", pa.int32())])
    with (
        database.stored(schema, map(places.numbered, _calls(part, *_DETAILS, *PLACE))) as calls,
        places.store(database, part, WORK, ["correlation", "graph_node"]) as work,
    ):
        # Putting the calls in order takes longest, and is needed only if some call lacks a record.
        if not database.rows(_ANY_LACKING.format(calls=calls, work=work)):
            return {}
        rows = database.rows(_UNEXPLAINED.format(calls=calls, work=work))
    found = {list(places)[place]: Unrecorded(*figures) for place, *figures in rows}
    has_work = any(map(part.rows, WORK))
    return {place: it for place, it in found.items() if it.launches or it.graphs or not has_work}


def with_unrecorded(facts: Recording, lacking: Mapping[Place, Unrecorded]) -> Recording:
    """Marks the facts incomplete if work is `lacking`, unless they are so already."""
    if not facts.complete or not lacking:
        return facts
    counts = np.sum([it[:3] for it in lacking.values()], axis=0).tolist()
    words = (("launch", "launches"), ("graph launch", "graph launches"), ("copy", "copies"))
    what = [counted(count, *it) for count, it in zip(counts, words, strict=True) if count]
    place, *others = lacking
    where = "" if others or place.pid is None else f" in {place}"
    verb = "has" if sum(counts) == 1 else "have"
    notice = incomplete(
        "unrecorded",
        f"{' and '.join(what)} {verb} no GPU record{where}, so counts and totals are "
        "too low. The recording may have ended before they ran, or the GPU was not traced.",
    )
    return replace(facts, complete=False, notices=(notice, *facts.notices))
