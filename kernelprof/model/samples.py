"""What a benchmark measured, as it is stored with a profile."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Samples:
    """Benchmarks with the same `run` took turns, and `rounds` says which samples go together."""

    name: str
    timer: str
    #: "cold" or "warm"; None for a CPU function.
    cache: str | None
    #: The GPU's name, or the CPU's.
    processor: str
    run: str
    times_ns: list[float]
    rounds: list[int]
    clock_mhz: int | None = None
    #: For a CPU function, what the yardstick's chain and its wide loop took after each round.
    yardstick_ns: tuple[tuple[float, float], ...] = ()
    #: Whether the interval became tight, and the median time that the call took to return.
    converged: bool | None = None
    host_ns: float | None = None
    #: The declared work of a call, and the GPU's peak in FP32.
    bytes: float | None = None
    flops: float | None = None
    peak_flops: float | None = None
