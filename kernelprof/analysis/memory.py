"""Device memory over time, from the allocations that a profile saw."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kernelprof.analysis.correlations import Places
from kernelprof.analysis.database import Database
from kernelprof.common import columns
from kernelprof.common.columns import NULL
from kernelprof.formats.parts import Part
from kernelprof.model.recording import PLACE, schema_of
from kernelprof.model.vocabulary import HOST_MEMORY

_COLUMNS = ("start_ns", "freed", "bytes", "address", "device", "memory")
# A release counts only if its allocation was seen: it is then the event before it at its address.
_HISTORY = f"""
    SELECT *, sum(change) OVER (PARTITION BY place, device ORDER BY start_ns, row)::BIGINT AS held
    FROM (
        SELECT rowid AS row, place, device, start_ns, freed IS TRUE AS is_release,
            CASE WHEN NOT is_release THEN bytes
                WHEN lag(is_release) OVER same = false THEN -lag(bytes) OVER same
                ELSE 0 END AS change
        FROM {{}}
        WHERE device IS NOT NULL AND bytes IS NOT NULL AND coalesce(memory, '') NOT IN {HOST_MEMORY}
        WINDOW same AS (PARTITION BY place, device, address ORDER BY start_ns, rowid)
    )"""


@dataclass(frozen=True)
class DeviceMemory:
    """One process's use of one device. What it had allocated before recording is not counted."""

    device: int
    peak_bytes: int
    #: The Unix time at which the peak was first reached.
    peak_ns: int
    allocations: int
    host: str | None
    pid: int | None
    rank: int | None


def held_bytes(part: Part, database: Database) -> pa.Array:
    """Returns what the process held on the device after each row; null for host memory."""
    held = np.full(part.rows("allocations"), NULL)
    if len(held):
        with _stored(part, database, Places()) as table:
            for batch in database.batches(f"SELECT row, held FROM ({_HISTORY.format(table)})"):
                held[batch["row"].to_numpy()] = batch["held"].to_numpy()
    return columns.integers(held)


def _stored(part: Part, database: Database, places: Places) -> AbstractContextManager[str]:
    # All columns are read, so that the rows come in the order of the table that users get.
    schema = schema_of("allocations", _COLUMNS).append(pa.field("place", pa.int32()))
    pieces = (
        places.numbered(piece.select([*_COLUMNS, *PLACE])) for piece in part.pieces("allocations")
    )
    return database.stored(schema, pieces)


def peaks(part: Part, database: Database) -> list[DeviceMemory]:
    """Finds the peak of each process, device and window. `merge_peaks` joins the windows."""
    with _stored(part, database, places := Places()) as table:
        rows = database.rows(
            f"""SELECT place, device, max(held), arg_min(start_ns, (-held, start_ns)),
                count_if(NOT is_release) AS made
            FROM ({_HISTORY.format(table)}) GROUP BY ALL HAVING made > 0 ORDER BY place, device"""
        )
    return [DeviceMemory(*figures, *list(places)[place][:3]) for place, *figures in rows]


def merge_peaks(found: Iterable[DeviceMemory]) -> list[DeviceMemory]:
    """Keeps one peak for each process and device, largest first."""
    merged: dict[object, DeviceMemory] = {}
    for use in sorted(found, key=lambda use: -use.peak_bytes):
        key = use.host, use.pid, use.rank, use.device
        if best := merged.get(key):
            use = replace(best, allocations=best.allocations + use.allocations)
        merged[key] = use
    return list(merged.values())
