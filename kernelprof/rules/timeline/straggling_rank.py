"""A rank that the others wait for.

Its kernels take at least 10% longer than the median rank's, collectives aside. Or else, where every
rank runs the same number of collectives, it arrives last, and so spends the least time in them: the
others' must be half as long again. Or, with no collectives, its work is spread over 25% more time.
At stake is its distance from the median of the others.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kernelprof.analysis.usage import Usage
from kernelprof.common.columns import Array
from kernelprof.common.units import duration
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline.stake import Stake

NAME = "StragglingRank"
NEEDS = ()

SLOWER, WAITS_LONGER, LASTS_LONGER = 1.1, 1.5, 1.25

BALANCE = Fix(
    "even out the ranks",
    "Give every rank the same amount of work, as by grouping inputs of like length. If the same "
    "GPU is always last, check its clocks, its temperature and its host's data loading.",
)


def peers(usages: Sequence[Usage]) -> dict[str, list[Usage]]:
    """By name. Processes with no rank are peers if they ran the same kernels at the same time."""
    busy = [usage for usage in usages if usage.launches]
    found: defaultdict[str, list[Usage]] = defaultdict(list)
    if any(usage.place.rank is not None for usage in busy):
        for usage in (usage for usage in busy if usage.place.rank is not None):
            found[str(usage.place)].append(usage)
    elif len(busy) > 1:
        first = max(busy, key=lambda usage: usage.span_ns)
        for usage in busy:
            at_once = usage.first_ns < first.last_ns and first.first_ns < usage.last_ns
            if at_once and (usage.collectives or usage.names == first.names):
                file = f" of file {usage.place.window + 1}" if usage.place.window else ""
                found[f"{usage.place}{file}"].append(usage)
    return found


def _per_window(own: list[Usage]) -> Array:
    """Its time computing and in collectives, the number of those, and the traced time."""
    totals = [(it.computing_ns, it.collectives_ns, it.collectives, it.span_ns) for it in own]
    return np.asarray(np.array(totals, float).mean(axis=0))


def check(usages: Sequence[Usage]) -> tuple[Stake, int] | None:
    """Also returns the traced time of the longest rank."""
    found = peers(usages)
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
