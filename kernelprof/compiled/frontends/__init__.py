"""One file per kind of kernel. None imports its framework before it is given such a kernel."""

import os
from collections.abc import Callable
from typing import Any

from kernelprof.common.instances import is_instance
from kernelprof.compiled.build import Build, Request
from kernelprof.compiled.frontends import cupy, cupy_generated, cupy_jit, files, numba, triton

Frontend = Callable[[Any, Request], Build]


def _framework(kernel: object) -> Any:
    modules = (numba, cupy, cupy_generated, cupy_jit, triton)
    return next((m for m in modules if any(is_instance(kernel, name) for name in m.CLASSES)), None)


def frontend_for(kernel: object) -> Frontend | None:
    if isinstance(kernel, str | os.PathLike):
        return files.build
    return framework.build if (framework := _framework(kernel)) else None


def symbols_of(kernel: object) -> list[str]:
    """The symbols that a launch of a framework's kernel can have had."""
    return list(_framework(kernel).symbols(kernel))
