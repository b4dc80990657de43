"""Compares two recordings, kernel by kernel."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from kernelprof.analysis import intervals
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.comparison import TOTAL, Change, Difference
from kernelprof.analysis.identity import shown_names
from kernelprof.analysis.intervals import Estimate
from kernelprof.analysis.sample_figures import figures_of
from kernelprof.benchmarking import differences
from kernelprof.benchmarking.causes import Side, causes
from kernelprof.benchmarking.comparison import Comparison
from kernelprof.benchmarking.differences import Total, difference
from kernelprof.benchmarking.matching import can_be_matched, matched_ratio
from kernelprof.benchmarking.subjects import Subject, benchmarks_of, kernels_of, pair
from kernelprof.benchmarking.verdicts import (
    GPU_ALLOWANCE,
    HOST_ALLOWANCE,
    INTERLEAVED_ALLOWANCE,
    MATCHED_ALLOWANCE,
    SAME,
    verdict,
)

#: The total has no interval if kernels without one take more of the time than this.
_MOST_UNSAMPLED, _UNSAMPLED_REACH = 0.05, 0.25

Pair = tuple[Subject, Subject]


def compare_analyses(first: Analysis, second: Analysis, match: Mapping[str, str]) -> Comparison:
    before, after = first.facts, second.facts
    by_call = bool(before.benchmarks and after.benchmarks)
    olds, news = (
        benchmarks_of(it.facts.benchmarks) if by_call else kernels_of(it) for it in (first, second)
    )
    pairs = pair(olds, news, match)
    paired = {subject for both in pairs for subject in both}
    instances = [Counter(subject.name for subject in side) for side in (olds, news)]
    shown = shown_names({subject.full_name: subject.name for subject in (*olds, *news)})

    def title(subject: Subject) -> str:
        is_sole = all(counts[subject.name] <= 1 for counts in instances)
        return subject.name if is_sole else shown[subject.full_name]

    sides = Side(first, olds), Side(second, news)
    timed = [(old, new) for old, new in pairs if len(old.times_ns) and len(new.times_ns)]
    timed.sort(key=lambda both: -max(_weight(subject) for subject in both))
    changes = [
        _change(
            title(new),
            title(old),
            ratio(old, new),
            old,
            new,
            list(causes(sides[0], old, sides[1], new)),
        )
        for old, new in timed
    ]
    mismatches = dict(_mismatches(first, second, timed))
    notes = [
        f"{'Both' if it in before.warnings and it in after.warnings else side}: {it}"
        for side, recording in (("Before", before), ("After", after))
        for it in recording.warnings
    ]
    are_alike = bool(before.benchmarks) == bool(after.benchmarks)
    total = _total(olds, news, timed, changes) if timed and are_alike else None
    totals = [
        _difference(*both, change, are_alike) for both, change in zip(timed, changes, strict=True)
    ]
    gone, come = ([it for it in side if it not in paired] for side in (olds, news))
    for subject in (it for it in gone if len(it.times_ns)):
        own = _total_of(title(subject), subject)
        totals.append(difference(own, None, on_host=subject.timer == "host"))
    for subject in (it for it in come if len(it.times_ns)):
        own = _total_of(title(subject), subject)
        totals.append(difference(None, own, on_host=subject.timer == "host"))
    if is_within := bool(match) and _are_the_same(olds, news):
        # Two kernels of one profile are being compared, and the rest is beside the point.
        asked = {title(old) for old, _ in pairs[: len(match)]}
        totals = [it for it in totals if it.before_name in asked and it.ratio is not None]
    are_profiles = not (before.benchmarks or after.benchmarks)
    overall = _overall(None if is_within else total, totals) if are_alike else None
    if are_profiles and not totals:
        overall = differences.of_all_regions(first, second)
    return Comparison(
        kernels=changes,
        total=total,
        overall=overall,
        differences=differences.largest_first(totals),
        copies=differences.of_copies(first, second) if are_profiles and not is_within else [],
        regions=differences.of_regions(first, second) if are_profiles and not is_within else [],
        by_call=not are_profiles,
        new=list(map(title, come)),
        vanished=list(map(title, gone)),
        skipped=[title(new) for old, new in pairs if not (len(old.times_ns) and len(new.times_ns))],
        mismatches=mismatches,
        warnings=[
            *mismatches.values(),
            *(_caveats(pairs, timed, changes) if olds or news or not overall else ()),
            *dict.fromkeys(notes),
        ],
    )


def _weight(subject: Subject) -> float:
    """Its time: that of one call for a benchmark, and the own time of all launches for a kernel."""
    if subject.samples:
        return subject.statistics.median_ns or 0.0
    return max((subject.statistics.mean_ns or 0.0) * subject.launches - subject.nested_ns, 0)


def _are_the_same(olds: list[Subject], news: list[Subject]) -> bool:
    return len(olds) == len(news) and all(
        old.full_name == new.full_name and np.array_equal(old.times_ns, new.times_ns)
        for old, new in zip(olds, news, strict=True)
    )


def _total_of(name: str, subject: Subject) -> Total:
    return Total(name, _weight(subject), subject.launches or subject.statistics.count)


def _reach(change: Change) -> float | None:
    return math.log(change.ci_high / change.ratio) if change.ci_high and change.ratio else None


def _difference(old: Subject, new: Subject, change: Change, are_alike: bool) -> Difference:
    before, after = _total_of(change.before_name, old), _total_of(change.name, new)
    estimate, causes = Estimate(change.ratio, _reach(change)), change.causes
    if not are_alike:  # a benchmark has no total, so a call is set against a launch
        before, after = before._replace(ns=change.before_ns), after._replace(ns=change.after_ns)
    elif not old.samples:
        estimate = estimate._replace(value=intervals.quotient(after.ns, before.ns))
        # Where the means moved as the medians did, the sharper interval holds for both.
        each = estimate.value * before.entries / after.entries
        if not math.isclose(each, change.ratio, rel_tol=0.01):
            estimate = estimate._replace(reach=ratio(old, new, np.mean).reach)
        if recounted := differences.recount(
            "calls" if new.timer == "host" else "launches", before, after
        ):
            causes = [*recounted, *(it for it in causes if not it.startswith("launches "))]
    return difference(before, after, estimate, causes, new.timer == "host")


def _overall(total: Change | None, totals: list[Difference]) -> Difference | None:
    """The gate's total, or with none the sum of the GPU's kernels, or else of the CPU's."""
    on_host = all(it.on_host for it in totals)
    own = [it for it in totals if it.on_host == on_host]
    before = Total(TOTAL, sum(it.before_ns for it in own), sum(it.before_count for it in own))
    after = Total(TOTAL, sum(it.after_ns for it in own), sum(it.after_count for it in own))
    if not total:
        estimate = Estimate(after.ns / before.ns, None) if before.ns and after.ns else None
        return difference(before, after, estimate, on_host=on_host) if own else None
    sides = before._replace(ns=total.before_ns), after._replace(ns=total.after_ns)
    found = difference(*sides, Estimate(total.ratio, None), on_host=on_host)
    return replace(found, ci_low=total.ci_low, ci_high=total.ci_high, verdict=total.verdict)


def _took_turns(old: Subject, new: Subject) -> bool:
    return bool(old.samples and new.samples and old.samples.run == new.samples.run)


def _are_matched(old: Subject, new: Subject) -> bool:
    return bool(old.samples and new.samples and can_be_matched(old.samples, new.samples))


def _centre(subject: Subject, centre: intervals.Centre) -> float:
    times = subject.statistics
    return (times.median_ns if centre is np.median else times.mean_ns) or 0.0


def ratio(old: Subject, new: Subject, centre: intervals.Centre = np.median) -> Estimate:
    if old.samples and new.samples and _took_turns(old, new):
        rounds = np.array(old.samples.rounds), np.array(new.samples.rounds)
        found = intervals.interleaved_ratio(old.times_ns, rounds[0], new.times_ns, rounds[1])
        allowance = INTERLEAVED_ALLOWANCE
    elif old.samples and new.samples and _are_matched(old, new):
        found, allowance = matched_ratio(old.samples, new.samples), MATCHED_ALLOWANCE
    else:
        # The interval may come from a sample of the times, but the ratio is of them all.
        found = intervals.separate_ratio(old.times_ns, new.times_ns, centre)
        found = found._replace(
            value=intervals.quotient(*(_centre(it, centre) for it in (new, old)))
        )
        allowance = HOST_ALLOWANCE if "host" in (old.timer, new.timer) else GPU_ALLOWANCE
        if old.began_ns == new.began_ns is not None and np.array_equal(old.times_ns, new.times_ns):
            allowance = 0  # one measurement, given twice
    for side in (old, new):
        found = found.widened(intervals.tick_share(side.timer, side.times_ns))
    return found.widened(allowance)


def _change(
    name: str, old_name: str, found: Estimate, old: Subject, new: Subject, why: list[str]
) -> Change:
    low, high = found.interval or (None, None)
    medians = _centre(old, np.median), _centre(new, np.median)
    counts = old.statistics.count, new.statistics.count
    judged = found.value, low, high, verdict(found.interval)
    return Change(name, old_name, *judged, why, *medians, *counts, new.full_name)


def _total(
    olds: list[Subject], news: list[Subject], timed: list[Pair], changes: list[Change]
) -> Change | None:
    """Compares the total GPU time, or else the host's. New and vanished kernels count."""
    on_host = all(subject.timer == "host" for subject in (*olds, *news))
    # A sum of benchmarks means something only if both sides have the same ones.
    if timed[0][0].samples:
        olds, news = ([both[side] for both in timed] for side in (0, 1))
    sides = [
        [s for s in side if (s.timer == "host") == on_host and len(s.times_ns)]
        for side in (olds, news)
    ]
    before, after = (sum(map(_weight, side)) for side in sides)
    if not (before and after):
        return None
    if timed[0][0].samples and len(changes) == 1:
        return replace(changes[0], name=TOTAL, before_name=TOTAL, causes=[], full_name=None)
    reaches: dict[Subject, float | None] = {}
    for old, new in timed:
        reach = ratio(old, new, np.median if old.samples else np.mean).reach
        reaches[old] = reaches[new] = None if reach is None else reach / 2
    # Added up as if every kernel erred the same way, as under a change of clock they do.
    lows, highs = zip(
        *(np.sum([_bounds(s, reaches) for s in side], 0) for side in sides), strict=True
    )
    unsampled = sum(
        _weight(s)
        for side in sides
        for s in side
        if len(s.times_ns) < 2 or reaches.get(s, 0) is None
    )
    value, interval = after / before, None
    if unsampled <= _MOST_UNSAMPLED * (before + after):
        interval = float(lows[1] / highs[0]), float(highs[1] / lows[0])
    old_count, new_count = (sum(s.statistics.count for s in side) for side in sides)
    low, high = interval or (None, None)
    judged = value, low, high, verdict(interval)
    return Change(TOTAL, TOTAL, *judged, [], before, after, old_count, new_count)


def _bounds(subject: Subject, reaches: Mapping[Subject, float | None]) -> tuple[float, float]:
    """Bounds a subject's weight. A kernel on one side only stays within its own extremes."""
    weight, times = _weight(subject), subject.times_ns
    if subject in reaches or len(times) < 2 or not weight:
        reach = reaches.get(subject)
        factor = math.exp(_UNSAMPLED_REACH if reach is None else min(reach, 100))
        return weight / factor, weight * factor
    low, high = Estimate(1, intervals.median(times).reach).interval or (1, 1)
    low, high = max(low, times.min() / times.mean()), min(high, times.max() / times.mean())
    allowance = 1 + (HOST_ALLOWANCE if subject.timer == "host" else GPU_ALLOWANCE)
    allowance += intervals.tick_share(subject.timer, times)
    return weight * low / allowance, weight * high * allowance


def _processors(analysis: Analysis, subjects: list[Subject]) -> str:
    names = {subject.samples.processor for subject in subjects if subject.samples}
    if not names and any(subject.timer != "host" for subject in subjects):
        names = {device.name for device in analysis.used_devices}
    return " and ".join(sorted(names))


def _method(subject: Subject) -> str:
    cache = subject.samples and subject.samples.cache
    replayed = " under replay" if subject.replayed and subject.timer != "ncu" else ""
    return subject.timer + replayed + (f" with a {cache} cache" if cache else "")


def _mismatches(before: Analysis, after: Analysis, timed: list[Pair]) -> Iterator[tuple[str, str]]:
    old, new = (
        _processors(r, [both[side] for both in timed]) for side, r in enumerate((before, after))
    )
    if old and new and old != new:
        yield "different-devices", f"The devices differ: {old}, then {new}."
    for old, new in dict.fromkeys((_method(a), _method(b)) for a, b in timed):
        if old != new:
            yield "different-timers", f"The timers differ: {old}, then {new}."
            return
    if bool(before.facts.benchmarks) != bool(after.facts.benchmarks):
        yield (
            "different-timers",
            "One side is a benchmark and the other a profile: their caches differ, and they have "
            "no total in common.",
        )


def _caveats(pairs: list[Pair], timed: list[Pair], changes: list[Change]) -> Iterator[str]:
    if not pairs:
        yield "No kernel is on both sides. Pair renamed ones with --match OLD=NEW."
    elif not timed:
        yield "No kernel has a time on both sides."
    if mixed := sum(
        change.verdict == "unsure" and change.ratio > 1.25 and intervals.is_mixed(new.times_ns)
        for (_, new), change in zip(timed, changes, strict=True)
    ):
        yield (
            f"{mixed:,} of the kernels look much slower, but their launches vary too much to be "
            "sure, and only a strict gate fails on that. Record the same steps on both sides."
        )
    if lacking := sum(change.ci_low is None for change in changes):
        which = (
            "There is" if lacking == len(changes) else f"For {lacking:,} of the kernels there is"
        )
        yield f"{which} no interval, as a side has only one sample."
    for old, new in timed:
        # Drift cancels between sides that took turns, and between matched rounds.
        if old.samples and new.samples and not (_took_turns(old, new) or _are_matched(old, new)):
            for side, samples in (("Before", old.samples), ("After", new.samples)):
                if drift := figures_of(samples, None).large_drift:
                    yield f"{side}, in {samples.name}: {drift}"
    apart = [
        (_are_matched(old, new), change)
        for (old, new), change in zip(timed, changes, strict=True)
        if old.timer == "host" and not _took_turns(old, new)
    ]
    if any(
        matched and not math.isclose(it.ratio * it.before_ns, it.after_ns, rel_tol=SAME)
        for matched, it in apart
    ):
        yield (
            "The machine's speed differed between the runs. The ratio is of the samples that met "
            "the same speed, and the medians are of all."
        )
    if any(change.verdict == "unsure" for _, change in apart):
        yield (
            "CPU times from separate runs show only larger changes. For small ones let the two "
            "take turns, with sweep() or compare(old_call, new_call)."
        )
