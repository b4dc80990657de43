"""What differs between two versions of a kernel, likeliest cause first."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from kernelprof.analysis.analysis import Analysis
from kernelprof.benchmarking.subjects import Subject, kernels_of, pair
from kernelprof.common import columns
from kernelprof.common.units import duration, number, size
from kernelprof.hardware import launch_metrics
from kernelprof.model.finding import Finding
from kernelprof.model.recording import Recording
from kernelprof.rules import engine
from kernelprof.rules.advice import Advice
from kernelprof.rules.registry import wanted_metrics

_MOST_COUNTERS = 3
#: A counter is named if it moved by this share of the larger value, or of 100%.
_NOTABLE = 0.1
#: Counters that only restate the time or the launch.
_RESTATING = ("launch__", "device__", "gpu__time", "derived__")
_RESTATING_PARTS = (
    "cycles_elapsed",
    "cycles_active.avg",
    "cycles_active.sum",
    "cycles_active.m",
    "per_second",
    "maximum_warps",
)
_SHAPE = ("registers_per_thread", "shared_bytes", "active_blocks_per_sm", "device")

Findings = dict[tuple[str, str], Finding]


class Side:
    """One of the two profiles, with its kernels or its benchmarks."""

    def __init__(self, analysis: Analysis, subjects: Sequence[Subject]) -> None:
        self.analysis, self.subjects, self.recording = analysis, subjects, analysis.facts

    @cached_property
    def advice(self) -> Advice:
        return engine.advise(self.analysis, timeline=False)

    @cached_property
    def _commonest_shapes(self) -> dict[Subject, list[int]]:
        rows = np.concatenate([subject.rows for subject in self.subjects])
        table = self.analysis.scans.launches_at(rows, ["grid", "block", *_SHAPE])
        found, first = {}, 0
        for subject in self.subjects:
            own, first = table.slice(first, len(subject.rows)), first + len(subject.rows)
            extents = [columns.read_shapes(own[name]) for name in ("grid", "block")]
            launches = np.column_stack(
                [*extents, *(columns.read_integers(own[it]) for it in _SHAPE)]
            )
            shapes, counts = np.unique(launches, axis=0, return_counts=True)
            found[subject] = shapes[counts.argmax()].tolist()
        return found

    def findings(self, subject: Subject) -> Findings:
        own = (f for f in self.advice[::-1] if f.kernel == subject.shown and f.launch is not None)
        return {(finding.rule, finding.title): finding for finding in own}

    def counters(self, subject: Subject) -> dict[str, float]:
        return self.analysis.kernels.statistics[subject.shown].metrics

    def of_benchmark(self, benchmark: Subject) -> "Side":
        """Makes a side that has the launches and copies of that benchmark alone."""
        tables = {name: self.analysis.table(name) for name in ("launches", "copies")}
        own = {
            name: it.filter(columns.is_in(it["region"], [benchmark.name]))
            for name, it in tables.items()
        }
        analysis = Analysis.of(Recording("cupti", devices=self.recording.devices, **own))
        return Side(analysis, kernels_of(analysis))

    def bytes_copied(self) -> int:
        return sum(copy.bytes or 0 for copy in self.analysis.copies.values())

    def launch(self, subject: Subject) -> dict[str, str]:
        """Describes the commonest launch in words, leaving out what was not recorded."""
        values = self._commonest_shapes[subject]
        grid, block = tuple(values[:3]), tuple(values[3:6])
        registers, shared, active, index = (None if value < 0 else value for value in values[6:])
        device = self.recording.device(index)
        derived = launch_metrics.launch_values(device, grid, block, registers, shared, active)
        percent = derived.get(launch_metrics.THEORETICAL_PERCENT)
        described = {
            "registers": None if registers is None else str(registers),
            "shared memory": None if shared is None else size(shared),
            "block": _extent(block),
            "grid": _extent(grid),
            "occupancy": None if percent is None else f"{percent:.3g}%",
        }
        return {what: text for what, text in described.items() if text}


def _extent(sizes: tuple[int, ...]) -> str | None:
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes = sizes[:-1]
    return "x".join(map(str, sizes)) if math.prod(sizes) else None


def causes(before: Side, old: Subject, after: Side, new: Subject) -> Iterator[str]:
    if old.timer == "host" or new.timer == "host":
        return
    if old.samples and new.samples:
        yield from _of_benchmarks(before, old, after, new)
        return
    if old.launches != new.launches and not (
        before.recording.benchmarks or after.recording.benchmarks
    ):
        yield f"launches {old.launches:,} → {new.launches:,}"
    counters = before.counters(old), after.counters(new)
    launch = list(_of_launches(before.launch(old), after.launch(new)))
    if all(counters):  # else a finding may be absent only for want of them
        findings = before.findings(old), after.findings(new)
        if counters[0].keys() != counters[1].keys():
            _keep_comparable(findings, before.advice, after.advice)
        yield from _of_findings(*findings)
    yield from launch
    if launch and not any(counters):
        yield from _of_findings(before.findings(old), after.findings(new))
    yield from _of_counters(counters[0], counters[1], before.recording)


def _keep_comparable(findings: tuple[Findings, Findings], before: Advice, after: Advice) -> None:
    """With other counters a rule sees other things, and weighs the same ones differently."""
    lacks = [{(s.rule, *s.missing) for s in side.skipped} for side in (before, after)]
    unequal = {rule for rule, *_ in lacks[0] ^ lacks[1]}
    shared = findings[0].keys() & findings[1].keys()
    for side in findings:
        for key in [key for key in side if key[0] in unequal or key in shared]:
            del side[key]


def _of_launches(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    changed = {
        what: f"{what} {old[what]} → {new[what]}"
        for what in old
        if new.get(what, old[what]) != old[what]
    }
    grid, effect = changed.pop("grid", None), changed.pop("occupancy", None)
    if changed and effect:
        yield f"{' and '.join(changed.values())}, so {effect}"
    else:
        yield from filter(None, (*changed.values(), effect))
    yield from filter(None, [grid])


def _of_findings(old: Findings, new: Findings) -> Iterator[str]:
    changes = [
        (finding, verb)
        for own, other, verb in ((old, new, "went away"), (new, old, "appeared"))
        for key, finding in own.items()
        if not finding.minor and (key not in other or other[key].minor)
    ]
    for finding, verb in sorted(changes, key=lambda c: -(c[0].expected_gain_percent or 0)):
        gain = finding.expected_gain_percent
        worth = f", worth about {gain:.0f}% of the time" if gain else ""
        yield f"{finding.title.lower()} {verb} ({finding.rule}{worth})"


def _of_counters(
    old: dict[str, float], new: dict[str, float], recording: Recording
) -> Iterator[str]:
    shared = [
        name
        for name in old.keys() & new.keys()
        if not name.startswith(_RESTATING)
        and not any(part in name and "pct" not in name for part in _RESTATING_PARTS)
    ]
    # A full report has a thousand, most of them one fact many times over.
    telling = {n for d in recording.devices for n in wanted_metrics(d.compute_capability)}
    if len(shared) > 50:
        shared = [name for name in shared if name in telling]

    def moved(name: str) -> float:
        larger = max(abs(old[name]), abs(new[name]))
        # The floors keep a count that was next to nothing from leading the list.
        floor = 100 if "pct" in name else 1000 if name.endswith(".sum") else 5
        both_there = 1 if min(old[name], new[name]) or "pct" in name else 0.5
        return both_there * abs(new[name] - old[name]) / max(larger, floor)

    for name in sorted(shared, key=lambda name: (-moved(name), name))[:_MOST_COUNTERS]:
        if moved(name) >= _NOTABLE:
            yield f"{name} {number(old[name])} → {number(new[name])}"


def _of_benchmarks(before: Side, old: Subject, after: Side, new: Subject) -> Iterator[str]:
    assert old.samples and new.samples
    if old.timer == new.timer == "cupti":
        before, after = before.of_benchmark(old), after.of_benchmark(new)
        olds, news = list(before.subjects), list(after.subjects)
        pairs = pair(olds, news, {})
        for first, second in pairs:
            name = f"{second.shown}: " if len(olds) + len(news) > 2 else ""
            counts = first.launches / len(old.times_ns), second.launches / len(new.times_ns)
            times = first.statistics.median_ns or 0, second.statistics.median_ns or 0
            if name and not math.isclose(*times, rel_tol=0.03):
                yield f"{name}{duration(times[0])} → {duration(times[1])}"
            if not math.isclose(*counts, rel_tol=0.03):
                yield f"{name}launches a call {counts[0]:.3g} → {counts[1]:.3g}"
            yield from (
                name + cause for cause in _of_launches(before.launch(first), after.launch(second))
            )
        paired = {subject for both in pairs for subject in both}
        yield from (f"{s.shown} is no longer launched" for s in olds if s not in paired)
        yield from (f"{s.shown} is new" for s in news if s not in paired)
        copied = before.bytes_copied() / len(old.times_ns), after.bytes_copied() / len(new.times_ns)
        if not math.isclose(*copied, rel_tol=0.03):
            yield f"copied or set in a call: {size(copied[0])} → {size(copied[1])}"
    clocks = old.samples.clock_mhz, new.samples.clock_mhz
    if clocks[0] and clocks[1] and not math.isclose(clocks[0], clocks[1], rel_tol=0.02):
        yield f"clock {clocks[0]} → {clocks[1]} MHz"
