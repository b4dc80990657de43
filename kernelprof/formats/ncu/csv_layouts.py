"""The three layouts of Nsight Compute's CSV, each read into cells of text.

- Raw: a row per launch, under a row of units.
- GUI: a row per launch, with the units in the header, as in "Duration [us]".
- Details: a row per metric of a launch.
"""

import csv
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from kernelprof.common.columns import Array
from kernelprof.formats.ncu.csv_numbers import MISSING, whole
from kernelprof.formats.ncu.launches import unread
from kernelprof.formats.ncu.units import metric_name
from kernelprof.model.notice import Notice

#: The columns that describe a launch, in lower case.
FACTS = (
    "id",
    "process id",
    "kernel name",
    "function name",
    "demangled name",
    "mangled name",
    "stream",
    "block size",
    "grid size",
    "device",
    "cc",
    "device name",
    "device__attribute_display_name",
)
_UNREAD = (
    "process name",
    "host name",
    "context",
    "kernel time",
    "estimated speedup",
    "runtime improvement",
)
_NAMES = ("kernel name", "demangled name", "function name")
_DETAILS = ("metric name", "metric unit", "metric value")
_UNIT_IN_HEADER = re.compile(r"(.*)\[([^\[\]]*)\]")


DamageTest = Callable[[str, int], bool]


class LayoutError(ValueError):
    """Its message completes "FILE ..."."""


class Series(NamedTuple):
    """One metric's cells, and the launch of each. Missing values are null."""

    name: str
    unit: str
    launches: Array
    cells: Any


class Sheet(NamedTuple):
    #: Per launch, by the names in FACTS.
    facts: list[dict[str, str]]
    series: list[Series]
    notices: list[Notice]


class Details:
    """Gathers a sheet from a row per metric of a launch."""

    def __init__(self) -> None:
        self.facts: list[dict[str, str]] = []
        self._found: dict[tuple[str, str], tuple[list[int], list[str]]] = {}

    def add_launch(self, facts: dict[str, str]) -> None:
        self.facts.append(facts)

    def add_cell(self, launch: int, label: str, unit: str, value: str) -> None:
        launches, cells = self._found.setdefault((label, unit), ([], []))
        if value not in MISSING:
            launches.append(launch)
            cells.append(value)

    def sheet(self) -> Sheet:
        series = [
            Series(
                metric_name(label.strip(), unit),
                unit,
                np.array(rows, int),
                pa.array(cells, pa.string()),
            )
            for (label, unit), (rows, cells) in self._found.items()
        ]
        counts = np.zeros(len(self.facts), int)
        for one in series:
            counts[one.launches] += 1
        short = len(self.facts) > 1 and counts[-1] < counts[:-1].min()
        message = "The last launch has fewer metrics than any other: the file may be cut off."
        return Sheet(self.facts, series, [Notice("suspect", message)] if short else [])


def kernel_name(facts: dict[str, str]) -> str:
    return next(filter(None, map(facts.get, _NAMES)), "")


def read_sheet(lines: list[str], delimiter: str, as_written: bool) -> Sheet:
    """`lines` start with the header, and end with an empty one if the file has a last line end."""
    header = [cell.strip() for cell in next(csv.reader(lines[:1], delimiter=delimiter))]
    keys = [cell.lower() for cell in header]

    def is_damaged(line: str, cells: int) -> bool:
        """Whether a short row that starts with a number is a launch's, and not a program's."""
        return as_written or line == lines[-1] or 2 * cells > len(header)

    if "metric name" in keys or "section name" in keys:
        return _read_details(keys, lines[1:], delimiter, is_damaged)
    return _read_wide(header, lines[1:], delimiter, is_damaged)


def _cut_off(what: str) -> LayoutError:
    return LayoutError(f"is cut off or damaged ({what}). Copy it again, or export it anew")


def _read_details(
    keys: list[str], lines: list[str], delimiter: str, is_damaged: DamageTest
) -> Sheet:
    if missing := [key for key in _DETAILS if key not in keys]:
        raise _cut_off(f"it has no column {missing[0].title()!r}")
    name_at, unit_at, value_at = map(keys.index, _DETAILS)
    places = {key: keys.index(key) for key in FACTS if key in keys}
    names_at = [places[key] for key in _NAMES if key in places]
    id_at, pid_at = places["id"], places.get("process id", places["id"])
    details = Details()
    launch_of: dict[tuple[str, str], int] = {}
    width = max(name_at, unit_at, value_at, *places.values()) + 1
    for line, row in zip(lines, csv.reader(lines, delimiter=delimiter), strict=False):
        identifier = row[id_at].strip() if len(row) > id_at else ""
        if identifier.lower() == "id":  # another export follows, and counts from 0 again
            if [cell.strip().lower() for cell in row] != keys:
                raise LayoutError(
                    "holds several exports with different columns; save each by itself"
                )
            launch_of.clear()
        if whole(identifier) is None:
            continue
        if len(row) < width and is_damaged(line, len(row)):
            raise _cut_off(f"a row of launch {identifier} has {len(row)} of {width} cells")
        if len(row) < width or not any(map(row.__getitem__, names_at)):
            continue  # the program's output
        launch = launch_of.setdefault((identifier, row[pid_at]), len(details.facts))
        if launch == len(details.facts):
            details.add_launch({key: row[place].strip() for key, place in places.items()})
        if row[name_at]:  # a rule's row has none
            details.add_cell(launch, row[name_at], row[unit_at], row[value_at])
    return details.sheet()


def _read_wide(
    header: list[str], lines: list[str], delimiter: str, is_damaged: DamageTest
) -> Sheet:
    labelled = [
        (m[1].rstrip(), m[2]) if (m := _UNIT_IN_HEADER.fullmatch(h)) else (h, "") for h in header
    ]
    keys = [label.lower() for label, _ in labelled]
    table = _table("\n".join(lines), len(header), delimiter, is_damaged)
    ids = [(cell or "").strip() for cell in table.column(keys.index("id")).to_pylist()]
    if any(cell.lower() == "id" for cell in ids):
        raise LayoutError("holds several exports, whose units may differ; save each by itself")
    units = [unit for _, unit in labelled]
    if not any(units):
        units = _units(table, ids)
    names = [table.column(keys.index(key)).to_pylist() for key in _NAMES if key in keys]
    is_launch = [
        whole(cell) is not None and any(named) for cell, *named in zip(ids, *names, strict=True)
    ]
    notices = []
    if "result type" in keys:
        kinds = table.column(keys.index("result type")).to_pylist()
        kernels = [
            ok and (kind or "Kernel").strip().startswith("Kernel")
            for ok, kind in zip(is_launch, kinds, strict=True)
        ]
        notices = unread(sum(is_launch) - sum(kernels))
        is_launch = kernels
    table = _keep(table, np.flatnonzero(is_launch))
    described = {key: table.column(keys.index(key)).to_pylist() for key in FACTS if key in keys}
    facts = [
        {key: (cell or "").strip() for key, cell in zip(described, cells, strict=True)}
        for cells in zip(*described.values(), strict=True)
    ]
    launches = np.arange(len(facts))
    series = [
        Series(metric_name(label, unit), unit, launches, cells)
        for (label, _), key, unit, cells in zip(labelled, keys, units, table.columns, strict=True)
        if key and key not in FACTS and key not in _UNREAD and not key.startswith("breakdown:")
    ]
    return Sheet(facts, series, notices)


def _table(body: str, width: int, delimiter: str, is_damaged: DamageTest) -> pa.Table:
    starts_a_launch = re.compile(rf'"?\d+"?{re.escape(delimiter)}|"\d+"$')
    uneven = []

    def on_uneven_row(row: Any) -> str:
        if starts_a_launch.match(row.text) and is_damaged(row.text, row.actual_columns):
            uneven.append(f"a launch's row has {row.actual_columns} of {width} cells")
        return "skip"  # a message, or the program's output

    names = [str(column) for column in range(width)]
    if not body.strip():
        raise _cut_off("nothing follows the header")
    table = pyarrow.csv.read_csv(
        pa.py_buffer(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=32 << 20),
        pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=on_uneven_row),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=MISSING,
            strings_can_be_null=True,
        ),
    )
    if uneven:
        raise _cut_off(uneven[0])
    return table


def _units(table: pa.Table, ids: list[str]) -> list[str]:
    """The first row above the launches that is not empty."""
    for row, identifier in enumerate(ids):
        if identifier:
            break
        cells = [column[row].as_py() or "" for column in table.columns]
        if any(cells):
            return cells
    return [""] * table.num_columns


def _keep(table: pa.Table, rows: Array) -> pa.Table:
    """Selects the rows by slicing, which copies nothing."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return pa.concat_tables([table.slice(run[0] if len(run) else 0, len(run)) for run in runs])
