"""What is known of a launch beside its metrics, which decides whether a fix can work there."""

from typing import NamedTuple

from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.device import Device
from kernelprof.model.library import LibraryKernel


class Setting(NamedTuple):
    device: Device | None = None
    code: CompiledKernel | None = None
    #: None for the user's own kernel.
    library: LibraryKernel | None = None
    #: Whether other kernels ran on its GPU for most of its time.
    has_company: bool = False
    in_graph: bool = False


UNKNOWN = Setting()
