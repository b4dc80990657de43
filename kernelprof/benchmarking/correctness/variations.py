"""Makes other inputs from the given ones, and keeps as much of their structure as it can.

A kernel may index with its data, so no new value lies outside the range of the old.
"""

from typing import NamedTuple

import numpy as np

from kernelprof.benchmarking.correctness.parts import Part
from kernelprof.common.columns import Array

#: The bits of each type's significand, without the leading one.
FRACTION_BITS = {
    "bfloat16": 7,
    "float16": 10,
    "float32": 23,
    "complex64": 23,
    "float64": 52,
    "complex128": 52,
}


class Coarser(NamedTuple):
    """The types below a type. All hold `kept_bits` of a fraction, and none more than `bits`."""

    names: str
    kept_bits: int
    bits: int


COARSER = {
    "float64": Coarser("float32 or less", 20, 23),
    "float32": Coarser("float16, bfloat16 or TF32", 7, 10),
    "float16": Coarser("bfloat16 or less", 7, 7),
}


def truncated(values: Array, bits: int) -> Array:
    """Drops all but so many bits of each fraction."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.trunc(np.ldexp(fraction, bits + 1)), exponent - bits - 1))


def fits_in(values: Array, bits: int) -> bool:
    return bool(np.array_equal(truncated(values, bits), values, equal_nan=True))


def nudged(part: Part, share: float, seed: int) -> Array:
    """Moves each value up or down by a share of itself, or the other way if that is negative.

    Equal values move alike, so symmetry and duplicates stay. Whole numbers are exact, and stay too.
    """
    values = part.values
    bits = values.real.astype("f8").view("u8")
    mixed = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15 + 2 * 0x1234567 * seed)
    moved = values * np.where(mixed >> np.uint64(63), 1 + share, 1 - share)
    if np.array_equal(values, np.round(values), equal_nan=True):
        return values
    return np.asarray(moved, values.dtype)


def scaled(part: Part, random: np.random.Generator) -> Array:
    """Shrinks floats by one factor, which keeps their order, signs, zeros and symmetry."""
    values = part.values
    if not part.is_inexact or not (finite := values[np.isfinite(values)]).size:
        return values
    low, high = finite.real.min(), finite.real.max()
    if low != high and np.array_equal(finite, np.round(finite)):
        # They may be counts, indices or a mask, so no new number is brought in.
        drawn = values.copy()
        drawn[values != 0] = resampled(Part(values[values != 0], part.type_name), random)
        return drawn
    centre = np.clip(0, low, high) if low != high else 0
    return np.asarray(centre + (values - centre) * random.uniform(0.6, 0.85), values.dtype)


def resampled(part: Part, random: np.random.Generator) -> Array:
    """Draws from the array's own values. A sorted one stays sorted, and keeps its ends."""
    values = part.values.ravel()
    picked = random.integers(values.size, size=values.size)
    if values.dtype.kind != "c" and (values[1:] >= values[:-1]).all():
        picked.sort()
        picked[[0, -1]] = 0, values.size - 1
    return np.asarray(values[picked].reshape(part.values.shape))
