"""Rules on compiled code. They need no GPU.

One file per rule, with `NAME` and `check`. Its docstring and its fixes make up its section of
docs/rules.md.
"""

from kernelprof.rules.code import debug_build, float64_arithmetic, integer_division, local_memory

MODULES = (debug_build, float64_arithmetic, integer_division, local_memory)
