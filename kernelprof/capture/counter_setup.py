"""Turns a request for counters into the native core's options, for each chip present."""

from kernelprof import _core, metrics
from kernelprof.capture.options import Counters
from kernelprof.capture.survey import survey
from kernelprof.common.errors import ToolkitError
from kernelprof.rules.planning import follow_ups, unknown_to_chip


def start_counters(profiler: _core.KernelProfiler, counters: Counters) -> bool:
    """Asks `profiler` for the counters, and returns whether they will be read."""
    options = counter_options(profiler, counters)
    return options is not None and profiler.reinit_with_metrics(options)


def counter_options(
    profiler: _core.KernelProfiler, counters: Counters
) -> _core.CounterOptions | None:
    """Returns None, with a notice, if `profiler` cannot read counters. A wrong name raises."""
    options = _core.CounterOptions()
    options.kernels, options.skip, options.limit = (
        list(counters.kernels),
        counters.skip,
        counters.limit,
    )
    options.sampled_launches = counters.sampled_launches
    if not counters.asks_for_any:
        return options
    obstacle: str | None = f"only the cupti toolkit reads them, not {profiler.toolkit_name()}"
    if profiler.toolkit_name() == "cupti":
        found = survey(with_chips=True)
        obstacle = found.no_counters
        if unknown := [chip for chip in found.chips if chip not in metrics.chips()]:
            obstacle = f"this CUPTI does not know the chip {unknown[0]}; install a newer one"
    if obstacle:
        why = f"are unavailable, though timing still works: {obstacle}."
        if counters.names:
            _check_on_any_chip(counters.names)
            profiler.warn("no_counters", f"Counters {why}")
        if counters.sampled_launches:
            profiler.warn("no_lines", f"Lines {why}")
        return None
    if not counters.names:
        return options
    options.metrics = {
        chip: list(metrics.plan(counters.names, chip).metrics) for chip in found.chips
    }
    if {"auto", "advice"} & set(counters.names):
        for chip in found.chips:
            for problem in unknown_to_chip(chip):
                profiler.warn("missing_counters", problem)
    if "auto" in counters.names:
        options.follow_ups = {
            chip: follow_ups(chip, first) for chip, first in options.metrics.items()
        }
    return options


def _check_on_any_chip(names: tuple[str, ...]) -> None:
    try:
        chips = metrics.chips()
    except ToolkitError:
        return  # no catalogue to check against
    for name in names:
        if name in metrics.PRESETS or any(metrics.catalog(c).can_collect(name) for c in chips):
            continue
        metrics.plan([name], "GH100")  # raises, with near matches
