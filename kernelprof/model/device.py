"""A GPU, as far as a profile needs to know it."""

from dataclasses import dataclass

UNNAMED = "not recorded"


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    compute_capability: tuple[int, int] | None
    multiprocessors: int | None = None
    l2_bytes: int | None = None
    #: The peak of its DRAM, in bytes per second.
    memory_bandwidth: float | None = None
    #: The highest clock of its multiprocessors.
    clock_hz: float | None = None


def peak_bandwidth(clock_khz: float | None, bus_bits: float | None) -> float | None:
    """Computes bytes per second from the driver's attributes, at two transfers a cycle."""
    return 2 * clock_khz * 1e3 * bus_bits / 8 if clock_khz and bus_bits else None
