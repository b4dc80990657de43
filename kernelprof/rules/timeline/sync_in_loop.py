"""Ten or more waits for the GPU, by synchronising or by a blocking copy, that leave it idle after.

At stake is the idle time until the next kernel, but no more than the wait: that is the head start
which the host would have had without it. The finding is at the line that waits longest.
"""

from collections.abc import Iterator

import numpy as np

from kernelprof.analysis.timeline import Timeline
from kernelprof.model.finding import Finding
from kernelprof.rules.registry import rule
from kernelprof.rules.rule import Fix
from kernelprof.rules.timeline import at, gaps_claimed, is_notable

LEAST_WAITS = 10

WAIT_ONCE = Fix(
    "synchronise once, after the loop",
    "Work on one stream runs in order without any wait. Keep results on the GPU, and test for "
    "convergence only every so many steps.",
    numba="drop cuda.synchronize() and copy_to_host() from the loop.",
    cupy="float(x), x.item(), x.get() and `if x > 0` each wait; keep x an array.",
    pytorch="tensor.item(), .cpu() and print(tensor) each wait.",
)


@rule(name="SyncInLoop", scope="timeline", order=30, needs="api_calls")
def check(timeline: Timeline) -> Iterator[Finding]:
    calls, wait = timeline.waits
    items = np.flatnonzero(wait >= 0)
    items = items[np.unique(wait[items], return_index=True)[1]]
    # Waits with no kernel between them are one: copies in a row are the other rules' business.
    pause = np.append(0, timeline.is_kernel.cumsum()[:-1])
    waited = np.bincount(pause[items], (calls.end - calls.start)[wait[items]], pause[-1] + 1)
    if (count := np.count_nonzero(waited)) < LEAST_WAITS:
        return
    idle = np.bincount(pause, timeline.gap)
    saving = (lost := np.minimum(idle, waited)).sum()
    if is_notable(saving, timeline, least_share=0.02):
        rows, waits = calls.rows[wait[items]], (calls.end - calls.start)[wait[items]]
        site = timeline.site_of(rows, waits)
        typical = f"A typical wait follows {timeline.describe(items[len(items) // 2] - 1)}."
        found = Finding(
            title="Synchronising in a Loop",
            message=f"The host waits for the GPU {count:,} times, mostly in "
            f"{timeline.commonest(rows)}, and each time the GPU runs dry. "
            + (f"The longest waits come from {site}." if str(site) else typical),
            fix=WAIT_ONCE,
            saving_ns=saving,
            claims=gaps_claimed(idle, lost),
        )
        yield at(site, found)
