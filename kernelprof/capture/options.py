"""Checks a profile's options, and starts the toolkit and counters that they ask for."""

from collections.abc import Iterable
from dataclasses import dataclass

from kernelprof import _core, metrics, native
from kernelprof.capture.survey import survey
from kernelprof.metrics.adaptive import follow_ups
from kernelprof.metrics.planning import Request, split_request, unknown_to_chip
from kernelprof.model.errors import ToolkitError, UsageError

TOOLKITS = ("cupti", "event", "host")


@dataclass(frozen=True)
class Counters:
    """Which metrics to read, for which launches of which kernels."""

    names: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    skip: int = 0
    limit: int | None = None


def check_toolkit(name: str, counters: Counters | None = None) -> str:
    if name != "auto" and name not in TOOLKITS:
        raise UsageError(f"unknown toolkit {name!r}: choose auto, {', '.join(TOOLKITS)}")
    if counters and counters.names and name in ("event", "host"):
        raise UsageError(f"metrics need the cupti toolkit; the {name} toolkit reads no counters")
    return name


def check_counters(
    request: Request | None, kernels: str | Iterable[str] | None, skip: int, limit: int | None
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
    names = () if request is None else tuple(split_request(request))
    return Counters(names, tuple(map(str, globs)), skip, limit)


def start_toolkit(profiler: _core.KernelProfiler, wanted: str, with_chips: bool = False) -> None:
    """Start the toolkit named, or under "auto" the best that works, saying why in the warnings."""
    passed_over: dict[str, list[str]] = {}
    for name in TOOLKITS if wanted == "auto" else (wanted,):
        try:
            if name != "host" and (reason := survey(with_chips and name == "cupti").no_device):
                raise ToolkitError(f"no usable GPU ({reason})")
            if name == "cupti":
                native.load_cupti()
            profiler.set_profiler_toolkit(name)
            break
        except ToolkitError as error:
            if wanted != "auto":
                raise ToolkitError(f"the {name} toolkit cannot start: {error}") from None
            passed_over.setdefault(str(error), []).append(name)
    for reason, names in passed_over.items():
        profiler.warn(f"Using the {name} toolkit instead of {' or '.join(names)}: {reason}.")


def start_counters(profiler: _core.KernelProfiler, counters: Counters) -> bool:
    """Whether they will be read. A wrong name raises even where they will not."""
    options = _core.CounterOptions()
    options.kernels, options.skip, options.limit = (
        list(counters.kernels),
        counters.skip,
        counters.limit,
    )
    if not counters.names:
        return profiler.reinit_with_metrics(options)
    obstacle: str | None = f"only the cupti toolkit reads them, not {profiler.toolkit_name()}"
    if profiler.toolkit_name() == "cupti":
        found = survey(with_chips=True)
        obstacle = found.no_counters
        if unknown := [chip for chip in found.chips if chip not in metrics.chips()]:
            obstacle = f"this CUPTI does not know the chip {unknown[0]}; install a newer one"
    if obstacle:
        _check_on_any_chip(counters.names)
        profiler.warn(f"Counters are unavailable, though timing still works: {obstacle}.")
        return False
    options.metrics = {
        chip: list(metrics.plan(counters.names, chip).metrics) for chip in found.chips
    }
    if {"auto", "advice"} & set(counters.names):
        for chip in found.chips:
            for problem in unknown_to_chip(chip):
                profiler.warn(problem)
    if "auto" in counters.names:
        options.follow_ups = {
            chip: follow_ups(chip, first) for chip, first in options.metrics.items()
        }
    return profiler.reinit_with_metrics(options)


def _check_on_any_chip(names: tuple[str, ...]) -> None:
    try:
        chips = metrics.chips()
    except ToolkitError:
        return  # no catalogue to check against
    for name in names:
        if name in metrics.PRESETS or any(metrics.catalog(c).can_collect(name) for c in chips):
            continue
        metrics.plan([name], "GH100")  # raises, with near matches
