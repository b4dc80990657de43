"""What every compiler is asked for, and what it hands over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kernelprof.common.errors import UsageError
from kernelprof.compiled.arguments import Argument, Keywords
from kernelprof.hardware.occupancy import Capability, arch_name, capability_of
from kernelprof.model.language import Language

DEFAULT_CAPABILITY = (9, 0)


class NoSignatureError(UsageError):
    """There is no telling which types to compile a kernel for."""


@dataclass(frozen=True)
class Text:
    """Source that was compiled from a string, under a name that is no file's."""

    lines: tuple[str, ...]
    #: The user's file that holds it, and the line there of each of its lines that was found.
    file: str
    numbers: Mapping[int, int]


@dataclass(frozen=True)
class Build:
    """A cubin, and what its source says that it does not."""

    cubin: bytes
    language: Language
    #: The kernels that were asked for, by symbol, with their names. Empty for all of them.
    names: Mapping[str, str] = field(default_factory=dict, hash=False)
    #: By the base name that the cubin knows each by.
    texts: Mapping[str, Text] = field(default_factory=dict, hash=False)
    #: That of the file, if it is one.
    folder: str | None = None
    #: The file and line of the kernel's definition.
    start: tuple[str, int] | None = None
    #: The launch shape, where the kernel fixes it.
    block: tuple[int, ...] | None = field(default=None, compare=False)
    grid: tuple[int, ...] | None = field(default=None, compare=False)
    #: None for a kernel whose parameters are those of its C++ declaration.
    arguments: tuple[Argument, ...] | None = field(default=None, compare=False)
    assumptions: tuple[str, ...] = ()
    #: Whether the framework gives the threads their elements, which leaves the user the layout.
    maps_threads: bool = False
    dynamic_shared_bytes: int = 0
    carveout_percent: int | None = None
    #: Whether its arguments are float64 by design; None to tell from the code.
    takes_float64: bool | None = None
    float64_arguments: tuple[str, ...] = ()
    debug_option: str | None = None
    debug_line: int | None = None


class Launched(NamedTuple):
    """Code that a launch may have run."""

    #: None if its framework does not keep it.
    cubin: bytes | None
    #: Compiles it again with lines. None if it has those that its user would want.
    twin: Callable[[], Build] | None = None


@dataclass(frozen=True)
class Request:
    #: None for the current GPU's, or a compiled kernel's own.
    capability: Capability | None
    #: Example arguments, or a signature.
    args: Any = ()
    name: str | None = None
    options: tuple[str, ...] = ()
    #: The symbol that a launch of the kernel had, which picks one of its specialisations.
    launched: str | None = None
    #: A cap to try, beyond the kernel's own options.
    max_registers: int | None = None
    #: Example arguments by name, and the options of a launch.
    kwargs: Keywords = field(default_factory=Keywords)

    @property
    def flags(self) -> tuple[str, ...]:
        """The options for a compiler of CUDA C++ or PTX."""
        cap = [f"--maxrregcount={self.max_registers}"] if self.max_registers else []
        return (*self.options, *cap)

    @property
    def target(self) -> Capability:
        return self.capability or current_capability() or DEFAULT_CAPABILITY

    def check_arch(self, own: Capability) -> None:
        """Refuse a kernel that was compiled already, or by its options, for another chip."""
        if self.capability not in (None, own):
            raise UsageError(
                f"it is compiled for {arch_name(own)}, not {arch_name(self.target)}; leave out arch"
            )


def current_capability() -> Capability | None:
    """The compute capability of this thread's GPU, or else of the first; None if there is none."""
    try:
        from cuda.bindings import driver

        (status,) = driver.cuInit(0)
    except (ImportError, RuntimeError):  # it is a Mac, or there is no driver
        return None
    if status:
        return None
    no_context, device = driver.cuCtxGetDevice()
    which = driver.CUdevice_attribute
    major, minor = (
        driver.cuDeviceGetAttribute(attribute, 0 if no_context else device)[1]
        for attribute in (
            which.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            which.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    return capability_of((major, minor))
