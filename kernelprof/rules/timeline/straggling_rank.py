"""A rank that the others wait for.

Its kernels take at least 10% longer than the median rank's, collectives aside. Or else, where every
rank runs the same number of collectives, it arrives last, and so spends the least time in them: the
others' must be half as long again. Or, with no collectives, its work is spread over 25% more time.
At stake is its distance from the median of the others.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kernelprof.analysis.timeline import Stake, Timeline
from kernelprof.common.columns import Array
from kernelprof.common.units import duration
from kernelprof.rules.rule import Fix

NAME = "StragglingRank"
NEEDS = ()

SLOWER, WAITS_LONGER, LASTS_LONGER = 1.1, 1.5, 1.25

BALANCE = Fix(
    "even out the ranks",
    "Give every rank the same amount of work, as by grouping inputs of like length. If the same "
    "GPU is always last, check its clocks, its temperature and its host's data loading.",
)


def peers(timelines: Sequence[Timeline]) -> dict[str, list[Timeline]]:
    """By name. Processes with no rank are peers if they ran the same kernels at the same time."""
    busy = [t for t in timelines if t.is_kernel.any()]
    found: defaultdict[str, list[Timeline]] = defaultdict(list)
    if any(t.place.rank is not None for t in busy):
        for t in busy:
            found[str(t.place)] += [t] * (t.place.rank is not None)
        return {name: own for name, own in found.items() if own}
    first = max(busy, key=lambda t: t.span_ns, default=None)
    kernels = set(first.texts("name")) if first and len(busy) > 1 else None
    for t in busy:
        at_once = first and t.start[0] < first.end.max() and first.start[0] < t.end.max()
        if kernels and at_once and (t.is_collective.any() or set(t.texts("name")) == kernels):
            found[
                str(t.place) + (f" of file {t.place.window + 1}" if t.place.window else "")
            ].append(t)
    return found


def _per_window(own: list[Timeline]) -> Array:
    """Its time computing and in collectives, the number of those, and the traced time."""
    totals = np.zeros(4)
    for t in own:
        waiting = t.duration[t.is_collective]
        totals += (
            t.duration[t.is_kernel].sum() - waiting.sum(),
            waiting.sum(),
            len(waiting),
            t.span_ns,
        )
    return totals / len(own)


def check(timelines: Sequence[Timeline]) -> tuple[Stake, int] | None:
    """Also returns the traced time of the longest rank."""
    found = peers(timelines)
    ranks = list(found)
    computing, waiting, collectives, spans = np.array(list(map(_per_window, found.values()))).T
    signs = [(computing, computing.argmax(), SLOWER, "The kernels of {} take {}")]
    if collectives.min() == collectives.max() > 0:
        signs.append(
            (
                waiting,
                waiting.argmin(),
                WAITS_LONGER,
                "The others wait for {}: it spends {} in collectives",
            )
        )
    elif not collectives.any():
        signs.append((spans, spans.argmax(), LASTS_LONGER, "The work of {} is spread over {}"))
    for times, odd, factor, wording in signs:
        own, usual = times[odd], np.median(np.delete(times, odd))
        if max(own, usual) >= factor * min(own, usual) and abs(own - usual) >= 0.05 * spans.max():
            text = wording.format(ranks[odd], duration(own))
            text += f", against {duration(usual)} for the median of the others."
            return Stake("Straggling Rank", abs(own - usual), text, BALANCE), int(spans.max())
    return None
