"""Whether two results are the same but for rounding. docs/checking.md gives the method."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from kernelprof.benchmarking.correctness.parts import (
    RESULT,
    Part,
    Parts,
    Path,
    identical,
    name_of,
)
from kernelprof.benchmarking.correctness.problem import Problem
from kernelprof.benchmarking.correctness.variations import FRACTION_BITS, nudged
from kernelprof.common.columns import Array
from kernelprof.common.errors import UsageError

#: By the bits of a type's fraction, what a result may be off by: a share of its value, and near
#: zero, where the type runs out of digits or is flushed, an amount. Half types round once, at the
#: end; the wider ones gather the errors of long sums.
_TOLERANCES = {7: (3e-2, 1.2e-38), 10: (4e-3, 1.2e-7), 23: (1e-4, 1.2e-38), 52: (1e-9, 0)}
_SINGLE, _DOUBLE = 23, 52
_MOST_LOOKED_AT = 1_000_000
#: In units of the last place. A sum's error grows as the root of its length.
_LEAST_NUDGE, _MOST_NUDGE = 32, 512
#: A value that the reference itself moves by this share of its size is excused only if few are.
_UNSTABLE, _MOST_UNSTABLE = 0.1, 0.01
_FURTHER = 256

#: Runs the reference again, with each of its floating-point inputs changed by a function.
Rerun = Callable[[Callable[[Part], Array]], Parts]


@dataclass(frozen=True)
class Tolerance:
    """The user's own. With either given, a value may be off by `atol + rtol * |expected|`."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (value is None or (isinstance(value, Real) and 0 <= float(value) < math.inf)):
                raise UsageError(f"{name} must be a number from 0 on, not {value!r}")

    def __bool__(self) -> bool:
        return (self.rtol, self.atol) != (None, None)


def typical_size(values: Array) -> float:
    """Each size counts once, so that neither one huge value nor many masked ones decide."""
    some = values.ravel()[:: 1 + values.size // _MOST_LOOKED_AT]
    sizes = np.unique(np.abs(some[np.isfinite(some)]))
    if not sizes.any():
        return 0
    return float(sizes[(len(sizes) - 1) // 2] or min(sizes[-1], 1))


def _distance(first: Array, other: Array) -> Array:
    """Is infinite where only one is a number."""
    wide = np.result_type(first, other, np.float32)
    with np.errstate(all="ignore"):
        apart = np.abs(np.subtract(first, other, dtype=wide))
    return np.where(identical(first, other), 0, np.where(np.isnan(apart), np.inf, apart))


def _is_numeric(part: Part) -> bool:
    return part.values.dtype.kind in "biufc"


def _index(flat: int, shape: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, np.unravel_index(flat, shape)))}]" if shape else ""


class Standard:
    """A reference's result, and how far another may lie from it.

    If `is_strict`, the other must have the same types. If not, the coarser of the two counts.
    """

    def __init__(
        self,
        expected: Parts,
        tolerance: Tolerance,
        inputs: Sequence[Part],
        rerun: Rerun,
        is_strict: bool,
    ) -> None:
        self.expected, self._tolerance = expected, tolerance
        self._rerun, self._is_strict = rerun, is_strict
        typed = [FRACTION_BITS[it.type_name] for it in inputs if it.type_name in FRACTION_BITS]
        self._input_bits = min(typed, default=_DOUBLE if is_strict else _SINGLE)
        self._input_size = max((it.values.size for it in inputs if it.is_inexact), default=0)
        self._allowances: dict[tuple[Path, int | None, bool], Array] = {}
        self._neighbours: dict[float, list[Parts]] = {}

    def problems(self, found: Parts) -> Iterator[tuple[Path, Problem]]:
        if unmatched := [it for it in self.expected if it not in found]:
            yield unmatched[0], Problem("structure", f"it gives no {self._what(unmatched[0])}")
        elif unmatched := [it for it in found if it not in self.expected]:
            message = f"it gives {name_of(unmatched[0])}, which the reference does not"
            yield unmatched[0], Problem("structure", message)
        for path in () if unmatched else self.expected:
            if problem := self._problem(path, found[path]):
                yield path, problem

    def _what(self, path: Path) -> str:
        return "single value or array as its result" if path == RESULT else name_of(path)

    def _problem(self, path: Path, found: Part) -> Problem | None:
        expected, name = self.expected[path], name_of(path)
        within = f"in {name}, " * (path != RESULT)
        first, other = expected.values, found.values
        if _is_numeric(expected) and other.dtype == object and not other.shape:
            kind = "None" if other[()] is None else f"a {type(other[()]).__name__}"
            return Problem("structure", f"{within}it gives {kind} in place of numbers", name)
        if first.shape != other.shape:
            return Problem("shape", f"{within}its shape is {other.shape}, not {first.shape}", name)
        types = found.type_name, expected.type_name
        if self._is_strict and all(types) and types[0] != types[1]:
            return Problem("dtype", f"{within}its dtype is {types[0]}, not {types[1]}", name)
        if not (count := int(np.count_nonzero(wrong := self.wrong(path, found)))):
            return None
        places, error, beyond = np.flatnonzero(wrong), None, ""
        worst = places[0]
        if _is_numeric(expected) and _is_numeric(found):
            errors = _distance(first[wrong], other[wrong])
            worst = places[errors.argmax()]
            if math.isfinite(errors.max()) and (bits := self._bits(expected, found)):
                error, allowed = float(errors.max()), self._allowance(path, bits, True).flat[worst]
                beyond = f", which is off by {error:.3g} where {allowed:.3g} is allowed"
            elif math.isfinite(errors.max()):
                error = float(errors.max())
        index = _index(worst, first.shape)
        values = f"{other.flat[worst]!s:.60}, not {first.flat[worst]!s:.60}{beyond}"
        if not first.shape:
            return Problem("mismatch", f"{within}it is {values}", name, 1, error)
        span = f", from {_index(places[0], first.shape)} to {_index(places[-1], first.shape)}"
        span *= 1 < count < first.size
        message = f"{count:,} of {first.size:,} values differ{span}; at {index} it has {values}"
        return Problem("mismatch", within + message, name + index, count, error)

    def _bits(self, expected: Part, found: Part) -> int | None:
        """The precision that a part is held to; None if it must be exact."""
        parts = [expected] if self._is_strict else [expected, found]
        if not (inexact := [part for part in parts if part.is_inexact]):
            return None
        unknown = self._input_bits if self._is_strict else _SINGLE
        bits = min(FRACTION_BITS.get(part.type_name or "", unknown) for part in inexact)
        # A float64 result of float32 inputs may have been rounded to float32 on the way.
        return min(bits, max(self._input_bits, _SINGLE)) if self._is_strict else bits

    def wrong(self, path: Path, found: Part) -> Array:
        """Marks the values of a part, of the right shape, that lie too far off."""
        expected = self.expected[path]
        wrong = ~identical(expected.values, found.values)
        if not wrong.any() or not (_is_numeric(expected) and _is_numeric(found)):
            return wrong
        bits, apart = self._bits(expected, found), _distance(expected.values, found.values)
        for with_sensitivity in (False, True):  # which takes more runs of the reference
            allowed = self._allowance(path, bits, with_sensitivity)
            if not (wrong := wrong & ((apart > allowed) | (allowed == 0))).any():
                break
        return wrong

    def _allowance(self, path: Path, bits: int | None, with_sensitivity: bool) -> Array:
        if (key := (path, bits, with_sensitivity)) not in self._allowances:
            values = self.expected[path].values
            values = values.astype(np.result_type(values, np.float32), copy=False)
            size, typical = np.where(np.isfinite(values), np.abs(values), 0), typical_size(values)
            share, floor = _TOLERANCES[bits] if bits else (0, 0)
            rtol, atol = self._tolerance.rtol, self._tolerance.atol
            if bits or atol is not None:
                share = share if rtol is None else rtol
                # Where terms cancel, the error is a share of the terms, which are of typical size.
                floor = max(share * typical, floor) if atol is None else atol
            allowed = share * size + floor
            if with_sensitivity and not self._tolerance and self._input_size:
                moved = self._sensitivity(path, bits)
                unstable = moved > _UNSTABLE * (size + typical)
                if unstable.mean() > _MOST_UNSTABLE:
                    # Where terms cancel, it grows with the nudge. In chaos, any value would pass.
                    grows = self._sensitivity(path, bits, _FURTHER) > math.sqrt(_FURTHER) * moved
                    moved = np.where(unstable & ~grows, 0, moved)
                allowed = np.maximum(allowed, moved)
            self._allowances[key] = np.asarray(allowed)
        return self._allowances[key]

    def _sensitivity(self, path: Path, bits: int | None, further: int = 1) -> Array:
        """How far the reference's own values move if its inputs move as rounding would."""
        values = self.expected[path].values
        # A whole number jumps, and then lands where it should. A float is given room.
        units, room = (1.0, 1) if bits is None else (1.0, 2)
        if bits and bits >= _SINGLE:
            units = np.clip(math.sqrt(self._input_size / values.size), _LEAST_NUDGE, _MOST_NUDGE)
        share = further * float(units) * 2.0 ** -(bits or self._input_bits)
        if share not in self._neighbours:
            self._neighbours[share] = [
                self._nudged(share * sign, seed) for seed in range(3) for sign in (1, -1)
            ]
        moved = np.zeros(values.shape)
        for neighbour in self._neighbours[share]:
            if path in neighbour and neighbour[path].values.shape == values.shape:
                apart = _distance(values, neighbour[path].values)
                moved = np.maximum(moved, np.where(np.isfinite(apart), room * apart, 0))
        return moved

    def _nudged(self, share: float, seed: int) -> Parts:
        try:
            with np.errstate(all="ignore"):
                return self._rerun(lambda part: nudged(part, share, seed))
        except Exception:  # it refuses such inputs, which tells nothing
            return {}
