"""The counters of a recording, as one matrix."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import Array
from kernelprof.common.input_limits import MOST_COUNTER, check_counters

#: As a table. `launch` is a row of the launches.
COUNTERS = pa.schema({"launch": pa.int64(), "metric": columns.TEXT, "value": pa.float64()})


def unmeasured(launches: int, metrics: int) -> Array:
    """Returns a matrix of NaN to fill in, unless it would be past the limit on counters."""
    check_counters(launches, metrics)
    return np.full((launches, metrics), np.nan)


def is_plausible(values: Array) -> Array:
    """Whether each is a number that can be added to others."""
    return np.asarray((values > -MOST_COUNTER) & (values < MOST_COUNTER))


@dataclass(frozen=True, eq=False)
class CounterTable:
    """A row of `values` per launch that has counters, a column per name, NaN where unmeasured."""

    names: tuple[str, ...] = ()
    #: Ascending rows of the recording's launches.
    launches: Array = field(default_factory=lambda: np.empty(0, np.int64))
    values: Array = field(default_factory=lambda: np.empty((0, 0)))
    #: Under metrics="auto": for each launch whose counters called for more, the launch that read
    #: them, or None if the kernel did not run again.
    follow_ups: Mapping[int, int | None] = field(default_factory=dict)

    @classmethod
    def from_cells(cls, names: Sequence[str], launch: Array, name: Array, value: Array) -> Self:
        """Builds it from three arrays with an item per value. `name` indexes `names`."""
        launches, rows = np.unique(launch, return_inverse=True)
        values = unmeasured(len(launches), len(names))
        values[rows, name] = np.where(is_plausible(value), value, np.nan)
        return cls(tuple(names), launches, values)

    def _rows_of(self, launches: Array) -> Array:
        rows = np.searchsorted(self.launches, launches)
        inside = rows < len(self.launches)
        return np.asarray(rows[inside][self.launches[rows[inside]] == launches[inside]])

    def of_launches(self, launches: Array) -> "CounterTable":
        """Returns the counters of a table that has only those launches, which must ascend."""
        rows = self._rows_of(launches)
        place = {old: int(np.searchsorted(launches, old)) for old in self.launches[rows].tolist()}
        follow_ups = {
            place[first]: None if later is None else place.get(later)
            for first, later in self.follow_ups.items()
            if first in place
        }
        kept = np.array(list(place.values()), np.int64)
        return CounterTable(self.names, kept, self.values[rows], follow_ups)

    def of_metrics(self, is_kept: Callable[[str], bool]) -> "CounterTable":
        kept = [column for column, name in enumerate(self.names) if is_kept(name)]
        if len(kept) == len(self.names):
            return self
        names = tuple(self.names[column] for column in kept)
        return replace(self, names=names, values=self.values[:, kept])

    def medians(self, launches: Array) -> dict[str, float]:
        """Returns the median of each metric that any of those launches has."""
        values = self.values[self._rows_of(launches)]
        measured = ~np.isnan(values).all(axis=0)
        middle = np.full(len(self.names), np.nan)
        if measured.any():
            middle[measured] = np.nanmedian(values[:, measured], axis=0)
        return self._named(middle)

    def of(self, launch: int) -> dict[str, float]:
        rows = self._rows_of(np.array([launch]))
        return self._named(self.values[rows[0]]) if len(rows) else {}

    def _named(self, values: Array) -> dict[str, float]:
        return {name: v for name, v in zip(self.names, values.tolist(), strict=True) if v == v}

    def by_metric(self, rows: int) -> Iterator[tuple[str, Array]]:
        """Each metric's values over all `rows` launches, NaN for those that lack it."""
        for name, measured in zip(self.names, self.values.T, strict=True):
            values = np.full(rows, np.nan)
            values[self.launches] = measured
            yield name, values

    def to_table(self) -> pa.Table:
        """A row for each value that was measured."""
        row, column = np.nonzero(~np.isnan(self.values))
        cells = self.launches[row], columns.texts(column, self.names), self.values[row, column]
        return pa.table(list(cells), schema=COUNTERS)

    def to_column(self, rows: int) -> pa.Array:
        """A map from name to value for each of `rows` launches; null for those with none."""
        measured = ~np.isnan(self.values)
        sizes = np.zeros(rows + 1, np.int32)
        sizes[self.launches + 1] = measured.sum(axis=1)
        offsets = pa.array(sizes.cumsum(dtype=np.int32), mask=np.append(sizes[1:] == 0, False))
        keys = pa.array(self.names, pa.string()).take(pa.array(measured.nonzero()[1]))
        return pa.MapArray.from_arrays(offsets, keys, pa.array(self.values[measured]))
