"""A part's API calls and its work on the GPU, as tables that can be joined."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kernelprof.analysis.database import Database
from kernelprof.formats.parts import Part, Place, read_places
from kernelprof.model.recording import PLACE, schema_of

#: The tables of what the GPU did. Where they are counted through, it is in this order.
WORK = ("launches", "copies")


class Places(dict[Place, int]):
    """Numbers the processes and windows, within which a correlation id is unique."""

    def numbered(self, table: pa.Table) -> pa.Table:
        """Replaces the table's PLACE columns with one column of numbers, `place`."""
        codes, places = read_places(table)
        numbers = np.array([self.setdefault(place, len(self)) for place in places], np.int32)
        return table.drop_columns(list(PLACE)).append_column("place", pa.array(numbers[codes]))

    def store(
        self, database: Database, part: Part, tables: Sequence[str], wanted: Sequence[str]
    ) -> contextlib.AbstractContextManager[str]:
        """Stores the rows of those `tables` as one, with the columns `wanted` and `place`."""
        schema = schema_of(tables[0], wanted).append(pa.field("place", pa.int32()))
        pieces = (piece for table in tables for piece in part.pieces(table, [*wanted, *PLACE]))
        return database.stored(schema, map(self.numbered, pieces))
