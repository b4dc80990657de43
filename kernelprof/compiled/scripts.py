"""Finds the kernels that a Python file defines."""

import contextlib
import importlib.util
import linecache
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from kernelprof.common.errors import UsageError
from kernelprof.compiled.frontends import files, frontend_for, numba, numba_patches
from kernelprof.compiled.inspecting import unwrapped
from kernelprof.formats.source import reading
from kernelprof.hardware.occupancy import Capability


def kernels_in(path: Path, capability: Capability) -> dict[str, Any]:
    """The file's kernels, by name. It is run as if imported, with its prints sent to stderr."""
    with reading(path):
        path.read_bytes()
    linecache.getlines(str(path.absolute()))  # which is where CuPy's source will be looked for
    sys.path.insert(0, str(path.absolute().parent))
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        if importlib.util.find_spec("numba_cuda"):
            stack.enter_context(numba_patches.not_compiling(capability))
        try:
            defined = runpy.run_path(str(path.absolute()), run_name=path.stem)
        except (Exception, SystemExit) as error:
            said = " ".join(traceback.format_exception_only(error)[-1].split())
            raise UsageError(
                f"importing {path} raised {said}. What needs a GPU belongs under "
                '`if __name__ == "__main__":`'
            ) from None
    found = {
        name: kernel
        for name, value in defined.items()
        if frontend_for(kernel := unwrapped(value)) not in (None, files.build)
    }
    # What another kernel calls is a device function, whether or not it says so.
    jitted = [kernel for kernel in found.values() if hasattr(kernel, "targetoptions")]
    helpers = [unwrapped(it) for kernel in jitted for it in numba.referred_to(kernel)]
    helpers += (kernel for kernel in jitted if kernel.targetoptions.get("device"))
    return {name: it for name, it in found.items() if not any(it is other for other in helpers)}
