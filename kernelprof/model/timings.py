"""Which durations of a table may be set beside each other."""

import numpy as np
import pyarrow as pa

from kernelprof.common.columns import Array, read, read_texts
from kernelprof.model.recording import TIMERS


class Timings:
    """The columns that statistics need, of launches or of decorated calls."""

    def __init__(self, table: pa.Table, duration: str) -> None:
        self.durations = read(table[duration])
        self.bytes, self.flops = read(table["bytes"]), read(table["flops"])
        self.replayed = read(table["replayed"]) == 1
        codes, timers = read_texts(table["timer"])
        #: An index into TIMERS, or -1.
        self.timer = np.array([*map(TIMERS.index, timers), -1])[codes]
        self.on_host = self.timer == TIMERS.index("host")

    def comparable(self, rows: Array) -> Array:
        """The timed rows of the best kind: times from different timers are never mixed."""
        timed = rows[~np.isnan(self.durations[rows])]
        if not timed.size:
            return rows
        kind = 2 * self.timer[timed] + self.replayed[timed]
        return np.asarray(timed[kind == kind.min()])
