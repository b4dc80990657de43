"""How far to trust a profile, as a few labelled facts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.tracks import Window
from kernelprof.common.units import counted
from kernelprof.model.notice import messages
from kernelprof.model.recording import Recording
from kernelprof.report.html.benchmark_view import BenchmarkView
from kernelprof.report.terminal.origin import SOURCES, device_names


class Fact(NamedTuple):
    label: str
    text: str
    doubtful: bool = False


def _replay(analysis: Analysis) -> Fact:
    recording = analysis.facts
    launches, replayed = analysis.scans.rows("launches"), analysis.kernels.replayed
    if not replayed:
        return Fact("Replay", "None.")
    if recording.toolkit == "ncu":
        how = "By default it also locks the clocks and flushes the caches"
        return Fact("Replay", f"Each launch ran alone. {how}, so a real run's times differ.", True)
    which = f"{replayed:,} of {counted(launches, 'launch', 'launches')}"
    return Fact("Replay", f"{which}, for counters, with warm caches.", True)


def _throttling(recording: Recording, clocks_hz: Sequence[float]) -> Fact:
    if seen := messages(recording.notices, "throttled"):
        return Fact("Throttling", " ".join(seen), True)
    clocks = [s.clock_mhz for s in recording.benchmarks if s.clock_mhz]
    if clocks and not messages(recording.notices, "not_watched"):
        return Fact("Throttling", f"None seen; the clock was at {clocks[0]:,} MHz.")
    if clocks_hz:
        low, high = (f"{extreme(clocks_hz) / 1e9:.2f}" for extreme in (min, max))
        span = low if low == high else f"{low} to {high}"
        return Fact("Throttling", f"Not watched. Counters put the clock at {span} GHz.")
    return Fact(
        "Throttling", "Not watched." if recording.benchmarks else "Only kp.bench watches for it."
    )


def facts(
    analysis: Analysis,
    clocks_hz: Sequence[float],
    benchmarks: Sequence[BenchmarkView],
    windows: Sequence[Window],
) -> Iterator[Fact]:
    """`clocks_hz` are those of launches with counters."""
    recording = analysis.facts
    on_gpu = recording.toolkit != "host"
    processors = dict.fromkeys(samples.processor for samples in recording.benchmarks)
    names = device_names(analysis.used_devices) or list(processors)
    yield Fact("Device", " ".join(names) or ("Not recorded." if on_gpu else "The CPU."))
    yield Fact("Toolkit", SOURCES[recording.toolkit], recording.toolkit == "event")
    if not recording.complete:
        yield Fact("Complete", "No: the program failed, or its records were cut off.", True)
    for it in benchmarks:
        if drift := it.figures.large_drift:
            yield Fact("Drift", f"{it.samples.name}: {drift}" if benchmarks[1:] else drift, True)
    if count := len({window.number for window in windows}):
        yield Fact("Windows", f"{count:,}. The pauses between them count for nothing here.")
    if dropped := recording.dropped_records:
        yield Fact("Dropped", f"{counted(dropped, 'record', 'records')}; totals are too low.", True)
    else:
        # Other tools' files do not count what they lost.
        ours = recording.toolkit in ("cupti", "event", "host")
        yield Fact("Dropped", "No records." if ours else "The file gives no count.")
    if on_gpu:
        yield _replay(analysis)
        yield _throttling(recording, clocks_hz)
