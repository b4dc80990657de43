"""Turns the native core's counter values into a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernelprof.common.columns import Array, find
from kernelprof.formats.spool.layout import FOLLOW_UP, WANTS_FOLLOW_UP
from kernelprof.model.counters import CounterTable


def counter_table(
    replayed: Array, rows: Array, counters: Array, symbols: Sequence[str]
) -> CounterTable:
    """`rows` are where the `replayed` launches are listed."""
    metrics, first, column = np.unique(counters["metric"], return_index=True, return_inverse=True)
    as_asked = np.argsort(first)
    table = CounterTable.from_cells(
        [symbols[metric] for metric in metrics[as_asked].tolist()],
        rows[find(counters["correlation"], replayed["correlation"])],
        np.argsort(as_asked)[column],
        counters["value"],
    )
    measured = np.isin(rows, table.launches)
    return replace(table, follow_ups=_follow_ups(replayed[measured], rows[measured]))


def _follow_ups(launches: Array, rows: Array) -> dict[int, int | None]:
    """Pairs launches by the key that the collector uses."""
    pairs: dict[int, int | None] = {}
    waiting = {}
    for launch, row in zip(launches, rows.tolist(), strict=True):
        key = (launch["symbol"], launch["device"], *launch["grid"], *launch["block"])
        if launch["flags"] & WANTS_FOLLOW_UP:
            waiting[key], pairs[row] = row, None
        elif launch["flags"] & FOLLOW_UP and key in waiting:
            pairs[waiting.pop(key)] = row
    return pairs
