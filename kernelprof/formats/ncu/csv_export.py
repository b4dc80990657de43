"""Reads Nsight Compute's printed page, and its CSV as written or as a spreadsheet saved it."""

import csv
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from kernelprof.common.columns import Array
from kernelprof.common.errors import FormatError
from kernelprof.common.input_limits import (
    MOST_CSV_BYTES,
    MOST_CSV_COLUMNS,
    MOST_ITEM_BYTES,
    LimitError,
)
from kernelprof.formats import summaries
from kernelprof.formats.ncu import csv_numbers
from kernelprof.formats.ncu import launches as ncu_launches
from kernelprof.formats.ncu import text as ncu_text
from kernelprof.formats.ncu import units as ncu_units
from kernelprof.formats.ncu.csv_layouts import LayoutError, Series, Sheet, kernel_name, read_sheet
from kernelprof.formats.ncu.csv_numbers import BadNumberError, Convention, whole
from kernelprof.formats.signatures import function_name
from kernelprof.formats.source import ForeignFileError
from kernelprof.hardware.metric_names import DURATION, is_counter
from kernelprof.model.counters import CounterTable, is_plausible, unmeasured
from kernelprof.model.notice import Notice
from kernelprof.model.recording import Recording

#: Lines above the header that may name its columns too.
_MOST_FALSE_HEADERS = 100_000

_NAME_COLUMN = re.compile(r"(?:kernel|function|demangled) name", re.IGNORECASE)
_ID_COLUMN = re.compile(r'(?:^|[,;\t|]) *+"? *+id *+"? *+(?:[,;\t|]|$)', re.IGNORECASE)
_NEXT_DELIMITER = re.compile(r' *+"? *+([,;\t|])')
_METRIC_COLUMN = re.compile(r"[a-z]__[a-z]|metric name|process id|duration \[", re.IGNORECASE)
_WRITTEN_ROW = re.compile(r'"(?:\d*|\d+\.0|ID)"(?:,|$)')
# A spreadsheet may make 8.6 into 8,6, and 9.0 into 9.
_CAPABILITY = re.compile(r"(\d{1,2})(?:[.,](\d)0*)?")


def read(path: Path, stream: BinaryIO) -> Recording:
    data = stream.read(MOST_ITEM_BYTES)
    encoding = json.detect_encoding(data)
    text = data.decode(encoding, "replace")
    found = _find_header(text)
    if found is None and not ncu_text.SECTION.search(text):
        if what := summaries.describe(text):
            raise ForeignFileError(f"{path} {what}")
        raise ForeignFileError(
            f"{path} is {'' if data else 'empty, and so '}not an Nsight Compute report (.ncu-rep), "
            "its printed page or a CSV export, with the columns ID and Kernel Name "
            "(`ncu --csv --page raw`). Nor is it a .kprof, an Nsight Systems SQLite export "
            "or a PyTorch trace"
        )
    if len(data) == MOST_ITEM_BYTES:
        del text
        text = _with_the_rest(data, stream).decode(encoding, "replace")
    del data
    try:
        if found is None:
            return _recording(ncu_text.read_sheet(text), as_written=True)
        position, delimiter = found
        text = text[position:]
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        as_written = text.startswith('"ID","')
        return _recording(_sheet(text, delimiter, as_written), as_written)
    except LayoutError as error:
        raise FormatError(f"{path} {error}.") from None
    except BadNumberError as error:
        raise FormatError(f"{path}: {error}.") from None
    except (csv.Error, pa.ArrowInvalid, OverflowError) as error:
        raise FormatError(f"{path} is cut off or damaged ({error}). Export it again.") from None


def _with_the_rest(start: bytes, stream: BinaryIO) -> bytearray:
    data = bytearray(start)
    while block := stream.read(MOST_ITEM_BYTES):
        if len(block) == MOST_ITEM_BYTES and b"\n" not in block and b"\r" not in block:
            raise LimitError(f"a line is over {MOST_ITEM_BYTES >> 20} MB long")
        if len(data) + len(block) > MOST_CSV_BYTES:
            raise LimitError(f"it is over {MOST_CSV_BYTES >> 30} GB long; read the report instead")
        data += block
    return data


def _headers(text: str) -> Iterator[tuple[str, int, str]]:
    """Each line that could be the header, with where it starts and its delimiter."""
    position = 0
    for _ in range(_MOST_FALSE_HEADERS):
        if not (name := _NAME_COLUMN.search(text, position)):
            break
        start = max(text.rfind(end, position, name.start()) for end in "\r\n") + 1
        position = next(re.compile(r"[\r\n]|\Z").finditer(text, name.end())).start()
        line = text[start:position]
        if delimiter := _NEXT_DELIMITER.match(text, name.end()):
            if _ID_COLUMN.search(line):
                yield line, start, delimiter[1]
            elif '"ID",' in line:  # the program's last output may lack a line end
                yield line, start + line.index('"ID",'), delimiter[1]


def _find_header(text: str) -> tuple[int, str] | None:
    """The program may have printed a table of its own, so one that names a metric is preferred."""
    first = None
    for line, start, delimiter in _headers(text):
        if _METRIC_COLUMN.search(line):
            return start, delimiter
        first = first or (start, delimiter)
    return first


def _sheet(text: str, delimiter: str, as_written: bool) -> Sheet:
    lines = text.split("\n")
    if lines[0].count(delimiter) >= MOST_CSV_COLUMNS:
        raise LimitError(f"it has over {MOST_CSV_COLUMNS:,} columns")
    if lines[-1].count('"') % 2 and re.match(r'"?\d|"$', lines[-1]):
        raise LayoutError("is cut off: it ends inside a cell. Copy it again, or export it anew")
    may_be_cut = not as_written and lines[-1][-1:].isdecimal()
    if as_written:
        lines[-1] = lines[-1].removesuffix(",")  # with no line end, it is no proof of a cell
        lines = list(filter(_WRITTEN_ROW.match, lines))
    # No quote that a program printed may swallow the next line.
    closed = ('"', '",') if as_written else ()
    lines = [
        f'{line}"' if not line.endswith(closed) and line.count('"') % 2 else line for line in lines
    ]
    sheet = read_sheet(lines, delimiter, as_written)
    if may_be_cut:
        sheet.notices.append(
            Notice(
                "suspect",
                "The file ends in a number with no line end: it may be cut off within it.",
            )
        )
    return sheet


def _recording(sheet: Sheet, as_written: bool) -> Recording:
    if not sheet.facts:
        raise LayoutError("holds no launches: it is cut off, or no kernel was profiled")
    counters, rounded_away = _counters(sheet, as_written)
    if not counters.names:
        raise LayoutError("has no metrics: it is cut off, or is not from Nsight Compute")
    notices = list(sheet.notices)
    if rounded_away:
        notices.append(
            Notice(
                "missing_counters",
                f"{rounded_away:,} values were rounded to 0 in scaled units and count as not "
                "measured. Export with `--print-units base` to keep them.",
            )
        )
    return ncu_launches.recording([_launch(facts) for facts in sheet.facts], counters, notices)


def _cells(sheet: Sheet) -> Iterator[str]:
    # Those with no unit come last, as they may be text, such as a version.
    for series in sorted(sheet.series, key=lambda series: not series.unit):
        yield from map(str.strip, series.cells.unique().drop_null().to_pylist())


def _counters(sheet: Sheet, as_written: bool) -> tuple[CounterTable, int]:
    convention = csv_numbers.convention_of(_cells(sheet), as_written)
    column_of = {name: i for i, name in enumerate(dict.fromkeys(s.name for s in sheet.series))}
    values = unmeasured(len(sheet.facts), len(column_of)).reshape(len(column_of), len(sheet.facts))
    rounded_away = 0
    for series in sheet.series:
        numbers = _numbers(series, convention)
        lost = _rounded_away(series, numbers)
        rounded_away += len(lost)
        numbers[lost] = np.nan
        known = is_plausible(numbers)
        values[column_of[series.name], series.launches[known]] = numbers[known]
    measured = np.asarray(~np.isnan(values).all(axis=1))
    counts = np.array(list(map(is_counter, column_of)), bool)
    if np.isnan(values[counts]).all(axis=0).any():  # the names show that a measurement failed
        measured |= counts
    names = tuple(name for name, column in column_of.items() if measured[column])
    values = values if measured.all() else values[measured]
    return CounterTable(names, np.arange(len(sheet.facts)), values.T), rounded_away


def _numbers(series: Series, convention: Convention) -> Array:
    try:
        numbers = csv_numbers.parse(series.cells, convention)
    except BadNumberError as error:
        if series.name.startswith(("device__attribute_", "numa__", "nvlink__")) and not series.unit:
            return np.full(len(series.cells), np.nan)  # a list or a version
        raise BadNumberError(f"in {series.name}, {error}") from None
    if series.name == DURATION and not ncu_units.is_time(series.unit):
        raise LayoutError(
            f"gives its durations in {series.unit!r}, which is no unit of time. "
            "Keep the units when editing it, and save it as UTF-8"
        )
    return np.where(is_plausible(numbers), numbers, np.nan) * ncu_units.scale(series.unit)


def _rounded_away(series: Series, numbers: Array) -> list[int]:
    """A true zero is written as 0, and a small value in a large unit as 0.00."""
    scale = ncu_units.scale(series.unit)
    zeros = np.flatnonzero(numbers == 0).tolist() if scale > 1 else []
    if not zeros or series.name == DURATION:
        return zeros
    coarse = {
        cell
        for cell in series.cells.unique().drop_null().to_pylist()
        if re.fullmatch("0[.,]0+", cell) and scale > 10 ** (len(cell) - 2)
    }
    cells = series.cells.to_pylist() if coarse else []
    return [row for row in zeros if coarse and cells[row] in coarse]


def _launch(facts: dict[str, str]) -> dict[str, Any]:
    full = kernel_name(facts)
    capability = _CAPABILITY.fullmatch(facts.get("cc", ""))
    device_name = facts.get("device__attribute_display_name") or facts.get("device name")
    return {
        "name": facts.get("function name") or function_name(full.removesuffix("..")),
        "full_name": full,
        "symbol": facts.get("mangled name") or full,
        "pid": whole(facts.get("process id", "")),
        "stream": whole(facts.get("stream", "")),
        "device": whole(facts.get("device", "")),
        "device_name": device_name,
        "capability": (int(capability[1]), int(capability[2] or 0)) if capability else None,
        "grid": _shape(facts.get("grid size", "")),
        "block": _shape(facts.get("block size", "")),
    }


@functools.lru_cache(maxsize=4096)
def _shape(cell: str) -> tuple[int, ...] | None:
    sizes = tuple(map(int, re.findall(r"\d{1,18}", cell)))
    return sizes if len(sizes) == 3 else None
