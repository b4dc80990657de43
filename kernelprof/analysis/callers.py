"""Who made a program use the GPU, and how much."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.analysis.scans import Scans
from kernelprof.analysis.series import Piece, Series, keyed
from kernelprof.common import columns
from kernelprof.common.columns import read_integers
from kernelprof.formats.parts import Part
from kernelprof.model.vocabulary import CONTEXT, DOWNLOADS, MEMSET, UPLOADS

NO_USE = "has no CUDA work on record"

#: For each table: the column that names what was done, and the others that count.
_TABLES = {
    "launches": ("full_name", "duration_ns", "timer"),
    "copies": ("kind", "duration_ns", "bytes"),
    "allocations": ("memory", "bytes", "freed"),
}
_AMOUNTS = ("start_ns", "duration_ns", "bytes")
_UNRECORDED = (("kernel", "with no record"), ("kernel", "in a graph"), ("copy", "with no record"))
_COPIES = {
    **dict.fromkeys(UPLOADS, "upload"),
    **dict.fromkeys(DOWNLOADS, "download"),
    MEMSET: MEMSET,
}


@dataclass(frozen=True)
class Cause:
    """One caller's uses of the GPU of one `kind`: kernel, upload, download, copy, memset,
    allocation or context.
    """

    kind: str
    name: str
    caller: str | None
    library: str | None
    count: int
    total_ns: int | None
    bytes: int | None
    #: The Unix time of the first.
    first_ns: int | None


def causes(scans: Scans, shown: Mapping[str, str]) -> list[Cause]:
    """Lists the uses of the GPU, earliest first. `shown` maps full names to those to show."""
    series = Series(
        scans.database, dict.fromkeys(_AMOUNTS, pa.int64()), scans.each(_uses, *_TABLES)
    )
    query = f"""SELECT key, count(*), sum(duration_ns), sum(bytes), min(start_ns)
        FROM {series.table} GROUP BY key ORDER BY min(start_ns) NULLS LAST, min(rowid)"""
    found = []
    for key, *figures in scans.database.rows(query):
        table, name, caller, library = series.keys[key]
        name = shown.get(name, name) if table == "launches" else name
        found.append(Cause(_kind(table, name), name or "", caller, library, *figures))
    lacking = [it for survey in scans.surveys for it in survey.unrecorded.values()]
    for index, (kind, name) in enumerate(_UNRECORDED):
        if count := sum(it[index] or 0 for it in lacking):
            found.append(Cause(kind, name, None, None, count, None, None, None))
    return found


def _uses(part: Part, database: Database) -> Iterator[Piece]:
    for table, (name, *more) in _TABLES.items():
        for piece in part.pieces(table, [name, "caller", "library", "start_ns", *more]):
            if "timer" in more:
                piece = piece.filter(~columns.is_in(piece["timer"], ["host"]))
            if "freed" in more:
                piece = piece.filter(read_integers(piece["freed"]) != 1)
            codes, keys, values = keyed(piece, name, "caller", "library")
            for lacking in set(_AMOUNTS) - set(values.column_names):
                values = values.append_column(lacking, pa.nulls(len(piece), pa.int64()))
            yield Piece(codes, [(table, *key) for key in keys], values)


def _kind(table: str, name: str) -> str:
    if table == "copies":
        return _COPIES.get(name, "copy")
    return "kernel" if table == "launches" else CONTEXT if name == CONTEXT else "allocation"


def gpu_use(found: Sequence[Cause]) -> str:
    """Says the most that the program did with a GPU, in words that follow "The program"."""
    kinds = {cause.kind for cause in found}
    if "kernel" in kinds:
        return "ran kernels"
    if kinds & {"download", "copy"}:
        return "only copied data"
    if "upload" in kinds:
        return "only uploaded data"
    if kinds & {"allocation", MEMSET}:
        return "only set up memory"
    return "only created a context" if kinds else NO_USE
