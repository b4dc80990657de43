"""A rank that the others wait for.

Its kernels take at least 10% longer than the median rank's, collectives aside. Or else, where every
rank runs the same number of collectives, it arrives last, and so spends the least time in them: the
others' must be half as long again. Or, with no collectives, its work is spread over 25% more time.
At stake is its distance from the median of the others.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.common.units import duration
from kernelprof.model.finding import COLLECTIVES, Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import Job, with_time_at_stake

SLOWER, WAITS_LONGER, LASTS_LONGER = 1.1, 1.5, 1.25

BALANCE = Fix(
    "even out the ranks",
    "Give every rank the same amount of work, as by grouping inputs of like length. If the same "
    "GPU is always last, check its clocks, its temperature and its host's data loading.",
)


@rule(name="StragglingRank", scope="job", order=10, needs="ranks")
def check(job: Job) -> Iterator[Finding]:
    ranks = list(job.ranks)
    totals = [
        [(it.computing_ns, it.collectives_ns, it.collectives, it.span_ns) for it in windows]
        for windows in job.ranks.values()
    ]
    # Each rank is judged by the mean of its windows.
    computing, waiting, collectives, spans = np.array([np.mean(it, axis=0) for it in totals]).T
    kernels = "With collectives left out, the kernels" if collectives.any() else "The kernels"
    signs = [(computing, computing.argmax(), SLOWER, kernels + " of {} take {}")]
    if collectives.min() == collectives.max() > 0:
        wording = "The others wait for {}: it spends {} in collectives"
        signs.append((waiting, waiting.argmin(), WAITS_LONGER, wording))
    elif not collectives.any():
        signs.append((spans, spans.argmax(), LASTS_LONGER, "The work of {} is spread over {}"))
    for times, odd, factor, wording in signs:
        own, usual = times[odd], np.median(np.delete(times, odd))
        if max(own, usual) >= factor * min(own, usual) and abs(own - usual) >= 0.05 * spans.max():
            text = wording.format(ranks[odd], duration(own))
            text += f", against {duration(usual)} for the median of the others."
            if times is computing and collectives.any():
                both = computing + waiting
                text += f" With them, it is {duration(both[odd])} against "
                text += f"{duration(np.median(np.delete(both, odd)))}."
            if any(len(windows) > 1 for windows in totals):
                text += " Those are means over each rank's windows and GPUs."
            found = Finding(
                title="Straggling Rank",
                message=text,
                fix=BALANCE,
                saving_ns=abs(own - usual),
                claims=(COLLECTIVES,) if collectives.any() else (),
            )
            yield with_time_at_stake(found, int(spans.max()))
            return
