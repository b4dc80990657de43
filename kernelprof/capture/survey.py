"""Finds the GPUs without initialising CUDA in the profiled process.

Initialising it would freeze CUDA_VISIBLE_DEVICES before the program has set it, and break CUDA
in any child that the program forks. So until the program has done so, a helper process looks.
"""

import functools
import json
import os
import subprocess
from dataclasses import asdict, dataclass, field

from kernelprof import _core, native
from kernelprof.capture.helper import helper_command, helper_environment
from kernelprof.common.errors import ToolkitError
from kernelprof.model.device import Device, peak_bandwidth

_HELPER_SECONDS = 120


@dataclass
class Survey:
    """The chips of the GPUs, or why there is no GPU, or why their counters are out of reach."""

    no_device: str | None = None
    no_counters: str | None = None
    chips: list[str] = field(default_factory=list)


def devices() -> tuple[Device, ...]:
    """The visible GPUs, once the program has initialised CUDA."""
    return tuple(
        Device(
            d.index,
            d.name,
            (d.major, d.minor),
            d.multiprocessors,
            d.l2_bytes,
            peak_bandwidth(d.memory_clock_khz, d.memory_bus_bits),
            1e3 * d.clock_khz or None,
        )
        for d in _core.devices()
    )


def survey(with_chips: bool) -> Survey:
    """Raises ToolkitError if there is no driver."""
    if _core.cuda_initialized():
        return _look(with_chips)
    return _ask_helper(with_chips, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _look(with_chips: bool) -> Survey:
    visible = _core.devices()
    if not visible:
        return Survey(no_device="the driver sees no GPU")
    if not with_chips:
        return Survey()
    try:
        native.load_cupti()
        return Survey(chips=sorted({_core.chip_name(device.index) for device in visible}))
    except ToolkitError as error:
        return Survey(no_counters=str(error))


@functools.cache
def _ask_helper(with_chips: bool, visible_devices: str | None) -> Survey:
    try:
        helper = subprocess.run(
            helper_command(f"{__name__}:report", "1" if with_chips else ""),
            env=helper_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_HELPER_SECONDS,
            check=True,
        )
        return Survey(**json.loads(helper.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        # Knowing nothing is no reason to give up the GPU toolkits.
        return Survey(
            no_counters=f"a helper process could not identify the GPU ({type(error).__name__}); "
            "use the GPU once before profiling"
        )


def report(with_chips: str) -> None:
    """Prints a survey as JSON. It is the entry point of the helper process."""
    from cuda.bindings import driver

    (status,) = driver.cuInit(0)
    found = (
        Survey(no_device=f"cuInit failed with {status.name}") if status else _look(bool(with_chips))
    )
    print(json.dumps(asdict(found)))
