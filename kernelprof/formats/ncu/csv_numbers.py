"""Numbers as a locale writes them. One file has one decimal mark."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kernelprof.common.columns import Array, read

MISSING = ("", "n/a", "N/A", "no data", "nan", "NaN", "-nan", "inf", "-inf", "#N/A", "-")

# The last is what a no-break space becomes if the file is not in UTF-8.
_SPACES = " \u00a0\u202f'\u2019\ufffd"
_LOOKS_NUMERIC = re.compile(rf"[-+]?\d[\d.,{_SPACES}]*([eE][-+]?\d+)?")


class BadNumberError(ValueError):
    """Its message names the value."""


class Convention(NamedTuple):
    decimal: str
    group: str

    @property
    def pattern(self) -> str:
        separator = f"[{self.group}{_SPACES}]"
        grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}"
        return rf"^[-+]?(?:\d+|{grouped})(?:[{self.decimal}]\d+)?(?:[eE][-+]?\d+)?$"


POINT, COMMA = Convention(".", ","), Convention(",", ".")


def looks_numeric(cell: str) -> bool:
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


@functools.lru_cache
def whole(cell: str) -> int | None:
    """An id or an index, which pandas may have saved as 7.0, and a spreadsheet as 1,234."""
    digits = re.sub(f"[.,]0{{1,2}}$|[.,{_SPACES}](?=\\d{{3}})", "", cell.strip())
    return int(digits) if digits.isdecimal() and len(digits) < 19 else None


def convention_of(cells: Iterable[str], as_written: bool) -> Convention:
    """Returns the convention for writing numbers that the cells fit.

    Nsight Compute never writes exactly three decimals, so in a file `as_written` by it, 1,234 and
    1.234 are both whole numbers.
    """
    point, comma = re.compile(POINT.pattern), re.compile(COMMA.pattern)
    undecided = None
    for cell in cells:
        if "." in cell or "," in cell:
            fits_point, fits_comma = bool(point.match(cell)), bool(comma.match(cell))
            if fits_point != fits_comma:
                return POINT if fits_point else COMMA
            undecided = undecided or (cell if fits_point else None)
    if undecided and not as_written:
        raise BadNumberError(
            f"{undecided!r} could have a decimal mark or a thousands separator, and no other "
            "value tells which. Save the file without thousands separators, or export it again"
        )
    return COMMA if undecided and "." in undecided else POINT


def parse(cells: pa.Array | pa.ChunkedArray, convention: Convention) -> Array:
    """Reads numbers, with NaN for null and for plain text. A malformed number raises."""
    if convention is POINT:
        try:
            return read(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            pass
    # Most values of a column repeat, so each is converted once.
    encoded = cells.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    distinct = pc.utf8_trim_whitespace(encoded.dictionary)
    fits = pc.match_substring_regex(distinct, convention.pattern)
    for cell in distinct.filter(pc.invert(fits)).to_pylist():
        if looks_numeric(cell):
            raise BadNumberError(
                f"{cell!r} is not a number as the rest of the file writes them, with "
                f"{convention.decimal!r} as the decimal mark"
            )
    digits = distinct.filter(fits)
    digits = pc.replace_substring(digits, convention.group, "")
    if pc.any(pc.match_substring_regex(digits, f"[{_SPACES}]")).as_py():
        digits = pc.replace_substring_regex(digits, f"[{_SPACES}]", "")
    values = np.full(len(distinct) + 1, np.nan)
    values[:-1][read(fits) == 1] = read(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    return np.asarray(values[np.nan_to_num(read(encoded.indices), nan=-1).astype(np.intp)])
