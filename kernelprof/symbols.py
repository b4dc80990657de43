"""C++ names. Without the native core, a symbol is shown as it is."""

import contextlib
from collections.abc import Callable

from kernelprof.common.errors import NoCoreError

demangle: Callable[[str], str] = str

with contextlib.suppress(NoCoreError, ImportError):
    from kernelprof import _core

    demangle = _core.demangle
