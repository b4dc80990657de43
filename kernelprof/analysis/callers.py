"""Who made a program use the GPU, and how much."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernelprof.analysis.unrecorded import unrecorded
from kernelprof.common import columns
from kernelprof.common.columns import NULL, read_integers
from kernelprof.model.recording import Part
from kernelprof.model.vocabulary import CONTEXT, DOWNLOADS, MEMSET, UPLOADS

NO_USE = "has no CUDA work on record"

_NEVER = 2**63 - 1
_COPIES = {
    **dict.fromkeys(UPLOADS, "upload"),
    **dict.fromkeys(DOWNLOADS, "download"),
    MEMSET: MEMSET,
}


@dataclass(frozen=True)
class Cause:
    """`kind` is kernel, upload, download, copy, memset, allocation or context."""

    kind: str
    name: str
    caller: str | None
    library: str | None
    count: int
    total_ns: int | None
    bytes: int | None
    #: The Unix time of the first.
    first_ns: int | None


def causes(part: Part) -> Iterator[Cause]:
    for table, name, amounts in (
        ("launches", "full_name", ["duration_ns", "timer"]),
        ("copies", "kind", ["duration_ns", "bytes"]),
        ("allocations", "memory", ["bytes", "freed"]),
    ):
        rows = part.table(table, [name, "caller", "library", "start_ns", *amounts])
        codes, keys = columns.read_keys(rows[name], rows["caller"], rows["library"])
        if "timer" in amounts:
            codes[columns.is_in(rows["timer"], ["host"])] = -1
        if "freed" in amounts:
            codes[read_integers(rows["freed"]) == 1] = -1
        start, duration, size = (
            read_integers(rows[column]) if column in rows.column_names else np.full(len(rows), NULL)
            for column in ("start_ns", "duration_ns", "bytes")
        )
        for group in columns.runs(codes):
            if (code := codes[group[0]]) >= 0:
                what, caller, library = keys[code]
                first, time, moved = (v[group][v[group] != NULL] for v in (start, duration, size))
                yield Cause(
                    _kind(table, what),
                    what,
                    caller or None,
                    library or None,
                    len(group),
                    int(time.sum()) if time.size else None,
                    int(moved.sum()) if moved.size else None,
                    int(first.min()) if first.size else None,
                )


def unrecorded_causes(part: Part) -> Iterator[Cause]:
    lacking = unrecorded(part)
    for kind, name, count in (
        ("kernel", "with no record", lacking.launches),
        ("kernel", "in a graph", lacking.graphs),
        ("copy", "with no record", lacking.copies),
    ):
        if count:
            yield Cause(kind, name, None, None, count, None, None, None)


def _kind(table: str, name: str) -> str:
    if table == "copies":
        return _COPIES.get(name, "copy")
    return "kernel" if table == "launches" else CONTEXT if name == CONTEXT else "allocation"


def _added(first: int | None, second: int | None) -> int | None:
    return first if second is None else (first or 0) + second


def _time(cause: Cause) -> int:
    return _NEVER if cause.first_ns is None else cause.first_ns


def merge_causes(found: Iterable[Cause]) -> list[Cause]:
    """Earliest first."""
    merged: dict[object, Cause] = {}
    for cause in sorted(found, key=_time):
        key = cause.kind, cause.name, cause.caller, cause.library
        if first := merged.get(key):
            cause = replace(
                first,
                count=first.count + cause.count,
                total_ns=_added(first.total_ns, cause.total_ns),
                bytes=_added(first.bytes, cause.bytes),
            )
        merged[key] = cause
    return list(merged.values())


def gpu_use(found: Sequence[Cause]) -> str:
    """The most that the program did, as the rest of a sentence about it."""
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
