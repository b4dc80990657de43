"""A GPU, as far as a profile needs to know it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    compute_capability: tuple[int, int] | None
    multiprocessors: int | None = None
    l2_bytes: int | None = None
