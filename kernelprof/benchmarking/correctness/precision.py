"""Tells a lower precision by the bits that are missing, as its error may be within tolerance."""

from collections.abc import Callable

import numpy as np

from kernelprof.benchmarking.correctness.closeness import typical_size
from kernelprof.benchmarking.correctness.parts import Part, Parts, Path, name_of
from kernelprof.benchmarking.correctness.variations import (
    COARSER,
    FRACTION_BITS,
    fits_in,
    truncated,
)
from kernelprof.common.columns import Array

#: So many bits of a result are not all zero by chance.
_LEAST_MISSING_BITS = 24
#: In units of the last place: a change that no order of rounding hides.
_PLAIN_CHANGE = 64
_NEAR = 0.05
_MOST_LOOKED_AT = 100_000


def coarse_result(expected: Part, found: Part) -> str | None:
    """Says so if the values have the reference's type, but were rounded to a coarser one."""
    if not (coarser := COARSER.get(expected.type_name or "")) or not found.is_inexact:
        return None
    step = 1 + found.values.size // _MOST_LOOKED_AT
    first, other = (part.values.ravel()[::step] for part in (expected, found))
    if not fits_in(other, coarser.bits):
        return None
    # Only values that are nearly right count, and each of them once.
    near = np.isclose(other, first, rtol=_NEAR, atol=0)
    lost = np.unique(first[near & (truncated(first, coarser.bits + 2) != first)])
    missing = FRACTION_BITS[str(expected.type_name)] - coarser.bits
    if _are_round(other):
        return None
    if len(lost) * missing >= _LEAST_MISSING_BITS:
        return f"it computes in a lower precision, as its values all fit in {coarser.names}"
    return None


def _are_round(values: Array) -> bool:
    """An exact method gives whole numbers where the reference gives them with rounding errors."""
    return bool(np.array_equal(values, np.round(values), equal_nan=True))


def coarse_input(
    path: Path,
    contents: Parts,
    outputs: list[Path],
    candidate: Callable[[Parts], Parts],
    reference: Callable[[Parts], Parts],
) -> str | None:
    """Says so if the candidate rounds an argument to a coarser type, and the reference does not.

    Both are given two versions of it, which differ only in bits that no coarser type has.
    """
    part = contents[path]
    coarser = COARSER.get(part.type_name or "")
    if not coarser or part.type_name == "float16" or fits_in(part.values, coarser.bits):
        return None
    plain = truncated(part.values, coarser.kept_bits)
    finer = (plain * (1 + 0.99 * 2.0 ** -(coarser.bits + 2))).astype(plain.dtype)
    versions = [contents | {path: part._replace(values=values)} for values in (plain, finer)]
    found = [candidate(version) for version in versions]
    alike = {it: found[0][it].values == found[1][it].values for it in outputs if it != path}
    if not any(map(np.any, alike.values())):
        return None
    expected = [reference(version) for version in versions]
    for output, is_alike in alike.items():
        first, other = (parts[output] for parts in expected)
        if first.is_inexact:
            unit = 2.0 ** -FRACTION_BITS[first.type_name or str(part.type_name)]
            size = np.abs(first.values) + typical_size(first.values)
            moved = np.abs(first.values - other.values) > _PLAIN_CHANGE * unit * size
            # One that ignores the argument is blind to its last bits too, but is not nearly right.
            is_near = np.abs(found[0][output].values - first.values) <= _NEAR * size
            if moved.mean() > 0.01 and (is_alike & is_near)[moved].mean() > 0.9:
                name = name_of(path)
                return f"it computes in a lower precision, as it rounds {name} to {coarser.names}"
    return None
