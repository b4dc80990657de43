"""The counters that can be asked for by name. Hardware names and encodings are libpfm4's."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from kernelprof.capture.cpu.processor import Processor
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.model.cpu import Unit

# perf_event_open's types.
HARDWARE, SOFTWARE, RAW = 0, 1, 4

#: Stands for all of a processor's events on vector units.
VECTOR = "vector"


class Event(NamedTuple):
    name: str
    type: int
    config: int
    #: What it counts.
    description: str
    #: The unit that any count proves to be in use.
    unit: Unit | None = None


def _raw(name: str, event: int, mask: int, description: str, unit: Unit | None = None) -> Event:
    return Event(name, RAW, mask << 8 | event, description, unit)


# AVX-512 has 128-bit and 256-bit forms too, so those widths prove no unit.
_WIDTHS = (("SCALAR", "scalar"), *((f"{n}B_PACKED", f"{n}-bit") for n in (128, 256, 512)))
_PROVES: dict[str, Unit] = {"512-bit": "avx512"}

_FP_ARITH = tuple(
    _raw(
        f"FP_ARITH_INST_RETIRED.{width}_{precision.upper()}",
        0xC7,
        1 << (2 * place + is_single),
        f"{words} {precision}-precision instructions; an FMA counts twice",
        _PROVES.get(words),
    )
    for place, (width, words) in enumerate(_WIDTHS)
    for is_single, precision in enumerate(("double", "single"))
)
_FP16 = tuple(
    _raw(
        f"FP_ARITH_INST_RETIRED2.{width}_HALF",
        0xCF,
        mask,
        f"{words} FP16 instructions",
        None if words == "scalar" else "avx512",
    )
    for (width, words), mask in zip(_WIDTHS, (0x01, 0x04, 0x08, 0x10), strict=True)
)
_AMX_BUSY = _raw("EXE.AMX_BUSY", 0xB7, 0x02, "cycles in which the AMX unit is busy", "amx")
_BY_WIDTH = tuple(
    _raw(
        f"RETIRED_FP_OPS_BY_WIDTH.{width}_UOPS_RETIRED",
        0x08,
        0x04 << place,
        f"{words} micro-ops of the floating-point unit",
        _PROVES.get(words),
    )
    for place, (width, (_, words)) in enumerate(
        zip(("SCALAR", "PACK128", "PACK256", "PACK512"), _WIDTHS, strict=True)
    )
)


def _flops(mask: int) -> Event:
    return _raw("RETIRED_SSE_AVX_FLOPS.ANY", 0x03, mask, "floating-point operations of any width")


class Core(NamedTuple):
    name: str
    vendor: str
    family: int
    models: Iterable[int]
    events: tuple[Event, ...]


_INTEL, _AMD = "GenuineIntel", "AuthenticAMD"

#: The first that matches counts. Other cores give the same codes other meanings.
CORES = (
    Core("Broadwell", _INTEL, 6, (0x3D, 0x47, 0x4F, 0x56), _FP_ARITH[:6]),
    Core("Skylake", _INTEL, 6, (0x4E, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6), _FP_ARITH[:6]),
    Core("Skylake-SP", _INTEL, 6, (0x55,), _FP_ARITH),
    Core("Ice Lake", _INTEL, 6, (0x6A, 0x6C, 0x7D, 0x7E, 0x8C, 0x8D, 0xA7), _FP_ARITH),
    Core(
        "Alder Lake",
        _INTEL,
        6,
        (0x97, 0x9A, 0xB7, 0xBA, 0xBF, 0xAA, 0xAC, 0xB5, 0xBD, 0xC5, 0xC6),
        _FP_ARITH[:6],
    ),
    Core("Sapphire Rapids", _INTEL, 6, (0x8F, 0xCF, 0xAD, 0xAE), (*_FP_ARITH, *_FP16, _AMX_BUSY)),
    Core("Zen 2", _AMD, 0x17, range(0x30, 0x100), (_flops(0x0F),)),
    Core(
        "Zen 3", _AMD, 0x19, (*range(0x10), *range(0x20, 0x30), *range(0x40, 0x60)), (_flops(0x0F),)
    ),
    Core("Zen 4", _AMD, 0x19, range(0x100), (*_BY_WIDTH, _flops(0x1F))),
    Core(
        "Zen 5",
        _AMD,
        0x1A,
        (*range(0x30), *range(0x40, 0x50), *range(0x60, 0x80)),
        (*_BY_WIDTH, _flops(0x0F)),
    ),
)

CYCLES = Event("cycles", HARDWARE, 0, "core cycles")
GENERAL = (
    CYCLES,
    Event("instructions", HARDWARE, 1, "instructions retired"),
    Event("cpu-clock", SOFTWARE, 0, "nanoseconds on a CPU, by its timer"),
    Event("task-clock", SOFTWARE, 1, "nanoseconds on a CPU"),
    Event("page-faults", SOFTWARE, 2, "page faults"),
    Event("context-switches", SOFTWARE, 3, "context switches"),
    Event("cpu-migrations", SOFTWARE, 4, "moves to another CPU"),
    Event("minor-faults", SOFTWARE, 5, "page faults that needed no disk"),
    Event("major-faults", SOFTWARE, 6, "page faults that needed the disk"),
)


def vector_events(processor: Processor) -> tuple[Event, ...]:
    for core in CORES:
        is_of_family = (core.vendor, core.family) == (processor.vendor, processor.family)
        if is_of_family and processor.model in core.models:
            return core.events
    return ()


def find_events(names: Iterable[str], processor: Processor) -> list[Event]:
    """Looks up names in any case, the part of one before its dot, `vector`, or perf's rNNNN."""
    return list(dict.fromkeys(event for name in names for event in _find(name, processor)))


def _matching(name: str, events: Iterable[Event]) -> list[Event]:
    wanted = name.lower().replace(":", ".").replace("fp_ops_retired_by", "retired_fp_ops_by")
    wanted = wanted.replace(".pack_", ".pack")  # as perf spells AMD's
    return [e for e in events if wanted in (e.name.lower(), e.name.lower().partition(".")[0])]


def _find(name: str, processor: Processor) -> list[Event]:
    own = vector_events(processor)
    if name.lower() == VECTOR:
        if not own:
            raise UsageError(
                f"no hardware counter of vector work is known for this processor "
                f"({processor.name}). Give a raw event, as in r02b7, or sample without -e"
            )
        return list(own)
    if found := _matching(name, (*own, *GENERAL)):
        return found
    if re.fullmatch("r[0-9a-fA-F]{1,16}", name):
        return [Event(name, RAW, int(name[1:], 16), "a raw event")]
    if others := [core.name for core in CORES if _matching(name, core.events)]:
        raise UsageError(
            f"{name} is not available on this processor ({processor.name}): it is a hardware "
            f"counter of {', '.join(others)} and their like. `kernelprof cpu --list-events` lists "
            "this one's; sampling needs none"
        )
    known = [VECTOR, *(event.name for event in (*own, *GENERAL))]
    raise unknown_name("event", name, known, "`kernelprof cpu --list-events` lists them.")
