"""Checks a profile's options, and starts the toolkit that they ask for."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kernelprof import _core, native
from kernelprof.capture.survey import survey
from kernelprof.common.errors import ToolkitError, UsageError

if TYPE_CHECKING:
    from kernelprof.metrics.planning import Request

TOOLKITS = ("cupti", "event", "host")
#: Of each kernel, when lines are asked for.
SAMPLED_LAUNCHES = 3


@dataclass(frozen=True)
class Counters:
    """Which metrics to read, for which launches of which kernels."""

    names: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    skip: int = 0
    limit: int | None = None
    #: So many launches of each of those kernels are sampled for their lines.
    sampled_launches: int = 0

    @property
    def asks_for_any(self) -> bool:
        return bool(self.names or self.sampled_launches)


def check_toolkit(name: str, counters: Counters | None = None) -> str:
    if name != "auto" and name not in TOOLKITS:
        raise UsageError(f"unknown toolkit {name!r}: choose auto, {', '.join(TOOLKITS)}")
    if counters and counters.asks_for_any and name in ("event", "host"):
        what = "metrics" if counters.names else "lines"
        raise UsageError(f"{what} need the cupti toolkit; the {name} toolkit reads no counters")
    return name


def check_counters(
    request: Request | None,
    kernels: str | Iterable[str] | None,
    skip: int,
    limit: int | None,
    lines: bool = False,
) -> Counters:
    for option, value in (("metric_skip", skip), ("metric_limit", 0 if limit is None else limit)):
        if not isinstance(value, int) or not 0 <= value < 2**63:
            raise UsageError(f"{option} must be a whole number of launches, not {value!r}")
    globs = (
        tuple(kernels)
        if isinstance(kernels, Iterable) and not isinstance(kernels, str)
        else (kernels,)
    )
    if kernels is None:
        globs = ()
    elif not globs or not all(isinstance(glob, str) for glob in globs):
        raise UsageError(f"metric_kernels must be a glob or a list of globs, not {kernels!r}")
    names: tuple[str, ...] = ()
    if request is not None:  # only then are the catalogue and the rules worth importing
        from kernelprof.metrics.planning import split_request

        names = tuple(split_request(request))
    return Counters(names, tuple(map(str, globs)), skip, limit, SAMPLED_LAUNCHES if lines else 0)


def _refuse_beside_torch_profiler() -> None:
    """Newer torch.profilers do not subscribe, so CUPTI would let us take their records."""
    if getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
        raise ToolkitError("torch.profiler is recording, and CUPTI serves one tool at a time")


def start_toolkit(profiler: _core.KernelProfiler, wanted: str, with_chips: bool = False) -> None:
    """Start the toolkit named, or under "auto" the best that works, saying why in the warnings."""
    passed_over: dict[str, list[str]] = {}
    for name in TOOLKITS if wanted == "auto" else (wanted,):
        try:
            if name != "host" and (reason := survey(with_chips and name == "cupti").no_device):
                raise ToolkitError(f"no usable GPU ({reason})")
            if name == "cupti":
                _refuse_beside_torch_profiler()
                native.load_cupti()
                if with_chips:
                    _core.load_counter_libraries()
            profiler.set_profiler_toolkit(name)
            break
        except ToolkitError as error:
            if wanted != "auto":
                raise ToolkitError(f"the {name} toolkit cannot start: {error}") from None
            passed_over.setdefault(str(error), []).append(name)
    for reason, names in passed_over.items():
        profiler.warn(
            "fallback", f"Using the {name} toolkit instead of {' or '.join(names)}: {reason}."
        )
