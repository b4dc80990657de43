"""What the engine works on, whatever the source."""

from typing import NamedTuple

from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.language import Language


class Sample(NamedTuple):
    """One launch."""

    metrics: dict[str, float]
    capability: tuple[int, int] | None
    row: int | None = None
    #: Its declared bytes over its time, in percent of the DRAM's peak.
    declared_load: float | None = None
    #: It was replayed for counters, and none has a value.
    failed: bool = False


class Kernel(NamedTuple):
    name: str | None
    language: Language
    launches: int
    total_ns: float | None
    samples: list[Sample]
    #: The share of the kernel's time that each sample stands for.
    weights: list[float]
    #: Indexes the sample that the diagnosis describes.
    typical: int
    code: CompiledKernel | None = None
    full_name: str | None = None
