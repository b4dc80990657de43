"""What this machine offers to `kernelprof cpu`, in sentences for `doctor`."""

from kernelprof.capture.cpu.access import require_extra
from kernelprof.capture.cpu.counting import why_no_counters
from kernelprof.capture.cpu.events import vector_events
from kernelprof.capture.cpu.processor import this_processor
from kernelprof.common.errors import ToolkitError
from kernelprof.model.cpu import UNIT_NAMES, UNITS

_NOTABLE_FLAGS = (
    *("avx2", "fma", "avx_vnni", "avx512_vnni", "avx512_bf16", "avx512_fp16"),
    *("amx_int8", "amx_bf16", "amx_fp16"),
)


def vector_units() -> str:
    try:
        processor = this_processor()
    except ToolkitError as error:
        return f"None: {error}."
    has = ", ".join(UNIT_NAMES[unit] for unit in processor.units[1:])
    flags = ", ".join(flag for flag in _NOTABLE_FLAGS if flag in processor.flags)
    lacks = " or ".join(UNIT_NAMES[unit] for unit in UNITS if unit not in processor.units)
    return (
        f"{processor.name} has {has}{f' ({flags})' * bool(flags)}"
        f"{f', but no {lacks}' * bool(lacks)}."
    )


def sampling() -> str:
    try:
        processor = this_processor()
        require_extra()
        from kernelprof.capture.cpu.monitor import Monitor

        Monitor(processor).stop()
    except ToolkitError as error:
        return f"Not available: {error}."
    return "Available: `kernelprof cpu` and profile(cpu=True) work."


def counters() -> str:
    if reason := why_no_counters():
        return f"Not available: {reason}."
    try:
        known = vector_events(this_processor())
    except ToolkitError:
        known = ()
    if not known:
        return "This machine exposes hardware counters, but none of vector work is known for it."
    return "This machine exposes hardware counters: see `kernelprof cpu --list-events`."
