"""Finds the driver and CUPTI for the native core."""

import functools
import re
from pathlib import Path

from kernelprof import _core
from kernelprof.model.errors import ToolkitError

INSTALL_CUPTI = (
    "Install kernelprof's cu13 extra (or cu12, for a CUDA 12 driver), "
    "or set CUDA_HOME to a CUDA toolkit"
)

# From this version on CUPTI fails, or crashes, when there is no driver.
_NEEDS_DRIVER = 130200


def has_driver() -> bool:
    try:
        _core.driver_version()
    except ToolkitError:
        return False
    return True


@functools.cache
def load_cupti() -> str:
    """Open CUPTI, preferring the copy that the process already has, and return its path."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    try:
        path = str(load_nvidia_dynamic_lib("cupti").abs_path)
    except (RuntimeError, OSError) as error:
        tried = " ".join(str(error).split())
        raise ToolkitError(f"CUPTI was not found. {INSTALL_CUPTI}. Tried: {tried}") from None
    if not has_driver() and not _works_without_driver(Path(path)):
        raise ToolkitError(
            f"there is no NVIDIA driver, and {path} is not known to work without one: "
            "only CUPTI up to 13.1 does. Install kernelprof's cu13 extra"
        )
    try:
        _core.load_cupti(path)
    except ToolkitError as error:
        raise ToolkitError(f"{error}; 12.6 or newer is needed. {INSTALL_CUPTI}") from None
    return path


def _works_without_driver(library: Path) -> bool:
    """Goes by the header installed with it, as even asking for the version can crash."""
    header = library.resolve().parent.parent / "include" / "cupti_version.h"
    if not header.is_file():
        return False
    version = re.search(rb"#define\s+CUPTI_API_VERSION\s+(\d+)", header.read_bytes())
    return version is not None and int(version[1]) < _NEEDS_DRIVER
