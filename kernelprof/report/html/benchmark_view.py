"""What a page shows of a benchmark. All of it follows from what is stored."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelprof.analysis.durations import spread
from kernelprof.analysis.sample_figures import SampleFigures, figures_of, sampled_until
from kernelprof.common.units import duration, span
from kernelprof.hardware.roofline import declared_point
from kernelprof.model.recording import Recording
from kernelprof.model.samples import Samples
from kernelprof.report.html.charts import Placed

_MOST_BENCHMARKS = 20


class BenchmarkView(NamedTuple):
    samples: Samples
    figures: SampleFigures
    #: Each with its label.
    texts: list[tuple[str, str]]
    spread: dict[str, Any] | None
    placed: Placed | None


def _texts(samples: Samples, figures: SampleFigures) -> Iterator[tuple[str, str]]:
    times = samples.times_ns
    yield "Samples", f"{len(times):,}"
    yield "Range", f"{duration(min(times))} to {duration(max(times))}"
    if figures.ci_ns:
        yield "99% interval", span(figures.ci_ns)
    if figures.noise is not None:
        yield "Noise", f"{figures.noise:.1%}"
    if samples.converged is not None:
        yield "Sampled until", sampled_until(samples.converged, len(times))
    if samples.timer != "host" and samples.host_ns is not None:
        yield "Host time", duration(samples.host_ns)
    yield from (("Rate", rate) for rate in figures.rates())


def benchmark_views(recording: Recording) -> list[BenchmarkView]:
    views = []
    for samples in (it for it in recording.benchmarks[:_MOST_BENCHMARKS] if it.times_ns):
        device = next((it for it in recording.devices if it.name == samples.processor), None)
        figures = figures_of(samples, device)
        point = declared_point(samples.flops, samples.bytes, figures.median_ns, device)
        chart = spread(np.array(samples.times_ns), figures.median_ns)
        placed = Placed(samples.name, None, device, point) if point else None
        views.append(BenchmarkView(samples, figures, list(_texts(samples, figures)), chart, placed))
    return views
