"""A column of integers that moves to a temporary file once it is large."""

import tempfile

import numpy as np

from kernelprof.common.columns import Array

MOST_BYTES_IN_MEMORY = 10 << 20
_ITEM_BYTES = 8


class SpooledColumn:
    """The file has no name, so nothing is left of it however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self.rows = 0

    def append(self, values: Array) -> None:
        self._file.seek(_ITEM_BYTES * self.rows)
        self._file.write(values.astype(np.int64, copy=False).data)
        self.rows += len(values)

    def read(self, first: int = 0, most: int = 2**62) -> Array:
        values = np.empty(min(most, self.rows - first), np.int64)
        self._file.seek(_ITEM_BYTES * first)
        self._file.readinto(values.data)
        return values

    def take(self, rows: Array) -> Array:
        """Reads all that lies between the `rows`, which is little if they are nearly in order."""
        first = int(rows.min())
        return self.read(first, int(rows.max()) + 1 - first).take(rows - first)

    def close(self) -> None:
        self._file.close()
