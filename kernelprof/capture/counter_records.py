"""Turns the native core's counter values into a table."""

from dataclasses import replace

import numpy as np

from kernelprof import _core
from kernelprof.model.columns import Array
from kernelprof.model.counters import CounterTable


def counter_table(launches: Array, counters: Array) -> CounterTable:
    """`launches` are the recording's, in its order, which is that of their correlation ids."""
    rows = np.flatnonzero(launches["flags"] & _core.REPLAYED)
    correlations = launches["correlation"][rows]
    metrics, first, column = np.unique(counters["metric"], return_index=True, return_inverse=True)
    as_asked = np.argsort(first)
    table = CounterTable.from_cells(
        [_core.symbol(metric).decode() for metric in metrics[as_asked].tolist()],
        rows[np.searchsorted(correlations, counters["correlation"])],
        np.argsort(as_asked)[column],
        counters["value"],
    )
    return replace(table, follow_ups=_follow_ups(launches, table.launches))


def _follow_ups(launches: Array, measured: Array) -> dict[int, int | None]:
    """Pairs launches by the key that the collector uses."""
    pairs: dict[int, int | None] = {}
    waiting = {}
    for row in measured.tolist():
        launch = launches[row]
        key = (launch["symbol"], launch["device"], *launch["grid"], *launch["block"])
        if launch["flags"] & _core.WANTS_FOLLOW_UP:
            waiting[key], pairs[row] = row, None
        elif launch["flags"] & _core.FOLLOW_UP and key in waiting:
            pairs[waiting.pop(key)] = row
    return pairs
