"""Rules on the vector units that CPU kernels use. They need `profile(cpu=True)`.

Each rule is one file. Its docstring and its fixes make up its section of docs/rules.md.
"""

from typing import NamedTuple

from kernelprof.model.cpu import Mix, Unit


class CpuKernel(NamedTuple):
    """A decorated function that ran on the CPU for long enough to be judged."""

    name: str
    #: The samples of its own code, without those of the decorated kernels that it calls.
    mix: Mix
    #: The vector units that the processor has.
    available: tuple[Unit, ...]
