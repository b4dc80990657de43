"""Cuts a long part into stretches of time, for work that needs its rows in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.parts import Part, Place, split_by_place
from kernelprof.model.recording import Recording, schema_of

#: Of the longest table, in one stretch. A part with no more than twice as many stays whole.
STRETCH_ROWS = 500_000
_PROBES_PER_STRETCH = 1000


class _Rows:
    """Hands out a table's rows by their starts. It holds few if they are stored nearly in order."""

    def __init__(self, part: Part, name: str, wanted: Sequence[str] | None, is_cut: bool) -> None:
        self._pieces = part.pieces(name, wanted)
        self._held = schema_of(name, wanted).empty_table()
        #: Some of its starts, evenly spread, and the earliest of each piece that is still unread.
        self.probes: list[Array] = []
        self._earliest: list[int] = []
        if is_cut:
            for piece in part.pieces(name, ["start_ns"]):
                starts = _starts(piece)
                starts = starts[starts != NULL]
                self.probes.append(starts[:: max(STRETCH_ROWS // _PROBES_PER_STRETCH, 1)].copy())
                self._earliest.append(int(starts.min(initial=2**63 - 1)))

    def until(self, end: int | None) -> pa.Table:
        """Hands out the remaining rows that start before `end`, or all of them for None."""
        if end is None:
            return pa.concat_tables([self._held, *self._pieces])
        while min(self._earliest, default=end) < end:
            self._held = pa.concat_tables([self._held, next(self._pieces)])
            del self._earliest[0]
        is_due = _starts(self._held) < end
        if is_due[: (count := int(is_due.sum()))].all():  # which spares copying them
            due, self._held = self._held.slice(0, count), self._held.slice(count)
            return due
        due, self._held = self._held.filter(is_due), self._held.filter(~is_due)
        return due


def _starts(table: pa.Table) -> Array:
    return read_integers(table["start_ns"])


def stretches(
    part: Part, facts: Recording, wanted: Mapping[str, Sequence[str] | None]
) -> Iterator[tuple[Place, Recording]]:
    """Yields each process's stretches in order, with the columns `wanted` of each table."""
    longest = max(wanted, key=part.rows)
    rows = part.rows(longest)
    count = -(-rows // STRETCH_ROWS) if rows > 2 * STRETCH_ROWS else 1
    tables = {name: _Rows(part, name, columns, count > 1) for name, columns in wanted.items()}
    probes = np.sort(np.concatenate([np.empty(0, np.int64), *tables[longest].probes]))
    ends = probes[len(probes) * np.arange(1, count) // count].tolist() if len(probes) else []
    for end in [*ends, None]:
        stretch = {name: table.until(end).combine_chunks() for name, table in tables.items()}
        yield from split_by_place(replace(facts, **stretch)).items()
        del stretch  # before the next is read
