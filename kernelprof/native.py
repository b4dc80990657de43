"""Finds the driver and CUPTI for the native core."""

import contextlib
import ctypes
import functools
import os
import re
import site
from importlib import metadata
from pathlib import Path

from kernelprof import _core
from kernelprof.common.errors import ToolkitError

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
    # Not at the top: on a platform without the native core, its absence must be the error.
    from cuda.pathfinder import load_nvidia_dynamic_lib

    if has_driver() and _core.driver_version() < 13000:
        _prefer_cupti_12()
    try:
        path = str(load_nvidia_dynamic_lib("cupti").abs_path)
    except (RuntimeError, OSError) as error:
        said = " ".join(str(error).split())
        raise ToolkitError(
            f"CUPTI was not found ({said}). {INSTALL_CUPTI}. Tried: {_places_searched()}"
        ) from None
    if not has_driver() and not _works_without_driver(Path(path)):
        raise ToolkitError(
            f"there is no NVIDIA driver, and {path} is not known to work without one: "
            "only CUPTI up to 13.1 does. Install kernelprof's cu13 extra"
        )
    try:
        _core.load_cupti(path)
    except ToolkitError as error:
        raise ToolkitError(
            f"{error}. Its version is {_version_of(path)}, and that of CUDA 12.6 (24) or a later "
            f"one is needed. {INSTALL_CUPTI}"
        ) from None
    return path


def _places_searched() -> str:
    variables = ("CONDA_PREFIX", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH")
    named = (f"{name} ({os.environ.get(name) or 'not set'})" for name in variables)
    return ", ".join([*site.getsitepackages(), *named, "the system's library folders"])


def _prefer_cupti_12() -> None:
    """With both installed, the search would take 13, which needs a newer driver."""

    with contextlib.suppress(metadata.PackageNotFoundError, OSError):
        package = metadata.distribution("nvidia-cuda-cupti-cu12")
        ctypes.CDLL(str(package.locate_file("nvidia/cuda_cupti/lib/libcupti.so.12")))


def _version_of(library: str) -> int | str:

    version = ctypes.c_uint32()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(library).cuptiGetVersion(ctypes.byref(version))
    return version.value or "unknown"


def _works_without_driver(library: Path) -> bool:
    """Goes by the header installed with it, as even asking for the version can crash."""
    header = library.resolve().parent.parent / "include" / "cupti_version.h"
    if not header.is_file():
        return False
    version = re.search(rb"#define\s+CUPTI_API_VERSION\s+(\d+)", header.read_bytes())
    return version is not None and int(version[1]) < _NEEDS_DRIVER
