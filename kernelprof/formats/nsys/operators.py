"""Reads PyTorch's operators from the ranges that its `emit_nvtx` makes."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelprof.common import columns
from kernelprof.common.columns import NULL, read_integers
from kernelprof.formats.operator_tree import OperatorTree, ids_of
from kernelprof.formats.parts import Place, rows_by_place
from kernelprof.formats.tables import make_table
from kernelprof.model.operator import EMITTED, is_emitted_operator
from kernelprof.model.recording import OPERATORS, ORIGINS

_TIMES = ("start_ns", "duration_ns", "thread")


def operator_tables(ranges: pa.Table, read_calls: Callable[[], pa.Table]) -> dict[str, pa.Table]:
    """The API calls are read only if there are operators."""
    found = {"operators": [OPERATORS.empty_table()], "origins": [ORIGINS.empty_table()]}
    ranges = ranges.filter(columns.where(ranges["name"], is_emitted_operator))
    if len(ranges):
        calls = read_calls()
        calls = calls.filter(
            pc.and_(calls["duration_ns"].is_valid(), calls["correlation"].is_valid())
        )
        calls_at = rows_by_place(calls)
    for place, rows in rows_by_place(ranges).items():
        own = calls.take(calls_at.get(place, np.empty(0, int)))
        for name, table in _of_process(ranges.take(rows), own, place).items():
            found[name].append(table)
    return {name: pa.concat_tables(tables) for name, tables in found.items()}


def _of_process(ranges: pa.Table, calls: pa.Table, place: Place) -> dict[str, pa.Table]:
    texts = columns.to_list(ranges["name"])
    names, numbers, shapes = zip(
        *(it.groups() for it in map(EMITTED.match, texts) if it), strict=True
    )
    start, length, thread = (read_integers(ranges[name]) for name in _TIMES)
    sequence = np.array([NULL if it is None else int(it) for it in numbers], np.int64)
    # A range does not say which thread ran its forward operator.
    is_node = np.array(["Backward" in name for name in names])
    tree = OperatorTree(
        pa.array(names, columns.TEXT), start, start + length, thread, sequence, is_node * thread
    )
    operators = tree.columns() | {"shapes": pa.array(shapes, pa.string())}
    start, length, thread = (read_integers(calls[name]) for name in _TIMES)
    around = tree.around(start, start + length, thread)
    inside = np.flatnonzero(around >= 0)
    origins = {"correlation": calls["correlation"].take(inside), "operator": ids_of(around[inside])}
    return {
        "operators": make_table(OPERATORS, len(names), operators | place.columns(len(names))),
        "origins": make_table(ORIGINS, len(inside), origins | place.columns(len(inside))),
    }
