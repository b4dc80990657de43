"""Finds the operator and the Python stack around each API call of a PyTorch trace."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array
from kernelprof.common.nesting import innermost_around
from kernelprof.formats.operator_tree import OperatorTree, ids_of
from kernelprof.formats.parts import Place
from kernelprof.formats.stacks import StackTable
from kernelprof.formats.tables import make_table
from kernelprof.model.frames import Frame
from kernelprof.model.recording import OPERATORS, ORIGINS

#: The arguments of an operator that are kept as the trace has them.
ARGUMENTS = ("shapes", "strides", "types", "scalars")
#: A function in C, whose name holds the address of its object.
BUILT_IN = "<built-in "
_FRAME = re.compile(r"(.*)\((\d{1,9})\): (.*)", re.DOTALL)

Rows = dict[str, Array]


def _frame(text: str, is_whole_function: bool) -> Frame:
    if found := _FRAME.fullmatch(text):
        return Frame(found[1], int(found[2]), found[3], is_whole_function)
    return Frame(None, None, text)


def _ends(rows: Rows) -> Array:
    return np.asarray(rows["start_ns"] + np.maximum(rows["duration_ns"], 0))


def _or_null(values: Array, rows: Array) -> Array:
    return np.asarray(np.append(values, NULL)[rows])


class Origins:
    """The rows are in order of their starts, and a text among them is an index into `texts`."""

    def __init__(self, operators: Rows, frames: Rows, calls: Rows, texts: Sequence[str]) -> None:
        self._operators, self._calls, self._texts = operators, calls, texts
        self._tree = OperatorTree(
            columns.named(operators["name"], texts.__getitem__),
            operators["start_ns"],
            _ends(operators),
            *(operators[name] for name in ("thread", "sequence", "forward_thread")),
        )
        self._stacks = StackTable()
        self._operator_of_call = self._innermost_operators()
        if len(frames["name"]):
            self._of_operator, of_call = self._stacks_by_time(frames)
        else:
            self._of_operator = self._stated_stacks()
            of_call = _or_null(self._of_operator, self._operator_of_call)
        self._of_call = np.where(of_call == NULL, self._stacks_that_wait(), of_call)

    def _linked(self, rows: Rows) -> Array:
        # Where PyTorch knew of no operator, some versions repeat the correlation id.
        has_link = (rows["link"] > 0) & (rows["link"] != rows["correlation"])
        return np.where(has_link, columns.find(rows["link"], self._operators["link"]), -1)

    def _innermost_operators(self) -> Array:
        """PyTorch's own link is exact where rounded times are not."""
        calls, found = self._calls, self._linked(self._calls)
        found[_or_null(self._tree.thread, found) != calls["thread"]] = -1
        rest = np.flatnonzero((found < 0) & (calls["start_ns"] != NULL))
        found[rest] = self._tree.around(
            calls["start_ns"][rest], _ends(calls)[rest], calls["thread"][rest]
        )
        return found

    def _stated_stacks(self) -> Array:
        """Until 2022, each operator had its stack as text, with the very lines."""
        distinct, codes = columns.factorize(self._operators["stack"])
        stacks = [
            self._stacks.add(
                _frame(text, False)
                for text in reversed(self._texts[code].split(";"))
                if text and not text.startswith(BUILT_IN)
            )
            for code in distinct.tolist()
        ]
        return np.array(stacks, np.int64)[codes]

    def _stacks_by_time(self, frames: Rows) -> list[Array]:
        """Since then, each Python function is an event, which does not say what line it is at."""
        asked, count = (self._operators, self._calls), len(frames["name"])
        starts, threads = (
            np.concatenate([rows[name] for rows in (frames, *asked)])
            for name in ("start_ns", "thread")
        )
        ends = np.append(_ends(frames), np.maximum(starts[count:], NULL + 1))
        around = innermost_around(starts, ends, threads, count)
        around[starts == NULL] = -1
        parents, names = around[:count].tolist(), frames["name"].tolist()
        # Most of the calls that Python makes lead to no operator.
        stacks = {-1: NULL}
        for row in np.unique(around[count:]).tolist():
            chain = []
            while row not in stacks:
                chain.append(row)
                row = parents[row]
            for row in reversed(chain):
                frame = _frame(self._texts[names[row]], True)
                stacks[row] = self._stacks.under(stacks[parents[row]], frame)
        found = np.array([stacks[row] for row in around[count:].tolist()], np.int64)
        return np.split(found, [len(self._operators["name"])])

    def _stacks_that_wait(self) -> Array:
        """The backward threads have no Python frames, and work for the line that asked them to."""
        tree, calls, found = self._tree, self._calls, np.full(len(self._calls["name"]), NULL)
        nodes = np.flatnonzero(tree.made_by >= 0)
        threads = tree.thread[nodes].tolist(), tree.thread[tree.made_by[nodes]].tolist()
        for thread, waiter in dict(zip(*threads, strict=True)).items():
            own, waiting = calls["thread"] == thread, np.flatnonzero(tree.thread == waiter)
            latest = tree.start[waiting].searchsorted(calls["start_ns"][own], "right") - 1
            found[own] = _or_null(self._of_operator[waiting], latest)
        return np.where(np.isin(found, list(self._stacks.differentiating)), found, NULL)

    def operators_of(self, work: Rows) -> Array:
        """The row of the operator that asked for each launch or copy, or -1."""
        calls = columns.find(work["correlation"], self._calls["correlation"])
        has_call = (calls >= 0) & (work["correlation"] != NULL)
        return np.where(has_call, np.append(self._operator_of_call, -1)[calls], self._linked(work))

    def names_of(self, rows: Array) -> pa.Array:
        return self._named(np.append(self._operators["name"], -1)[rows])

    def _named(self, codes: Array) -> pa.Array:
        return columns.named(codes, lambda code: self._texts[code] or None if code >= 0 else None)

    def tables(self, place: Place, work: Sequence[Rows]) -> dict[str, pa.Table]:
        operators, made_by = self._operators, self._tree.made_by
        # A backward node is given a gradient for each output of its forward operator.
        outputs = np.full(len(made_by), -1)
        nodes = np.flatnonzero(made_by >= 0)
        outputs[made_by[nodes]] = operators["shapes"][nodes]
        made = self._tree.columns() | {name: self._named(operators[name]) for name in ARGUMENTS}
        made["output_shapes"] = self._named(outputs)
        made["stack"] = columns.integers(self._of_operator)
        return {
            "operators": make_table(OPERATORS, len(outputs), made | place.columns(len(outputs))),
            "origins": self._origins(place, work),
            "stacks": self._stacks.table(place),
        }

    def _origins(self, place: Place, work: Sequence[Rows]) -> pa.Table:
        found = [(self._calls["correlation"], self._operator_of_call, self._of_call)]
        for rows in work:  # whose call may be missing from the trace
            lacking = columns.find(rows["correlation"], self._calls["correlation"]) < 0
            linked = self._linked(rows)[lacking]
            found.append(
                (rows["correlation"][lacking], linked, _or_null(self._of_operator, linked))
            )
        correlation, operator, stack = map(np.concatenate, zip(*found, strict=True))
        kept = np.flatnonzero((correlation != NULL) & ((operator >= 0) | (stack != NULL)))
        made = {
            "correlation": pa.array(correlation[kept]),
            "operator": ids_of(operator[kept]),
            "stack": columns.integers(stack[kept]),
        }
        return make_table(ORIGINS, len(kept), made | place.columns(len(kept)))
