"""Collectives that run while no other kernel does.

At stake is that exposed time, summed over the ranks. If the ranks spend more of it waiting for the
last to arrive than transferring, the fix is to even them out.
"""

import functools
from collections import Counter
from collections.abc import Iterator

from kernelprof.common.units import duration
from kernelprof.model.finding import COLLECTIVES, Finding
from kernelprof.rules.callers import Callers, whereabouts
from kernelprof.rules.callers.by_name import has_fault
from kernelprof.rules.launch.library_call import OVERLAP_COMMUNICATION
from kernelprof.rules.registry import rule
from kernelprof.rules.timeline import at
from kernelprof.rules.timeline.straggling_rank import BALANCE


@rule(name="ExposedCommunication", scope="callers", order=5)
def check(callers: Callers) -> Iterator[Finding]:
    rows = callers.communication
    total, exposed, waiting, transfer = (
        sum(getattr(row, name) or 0 for row in rows)
        for name in ("total_ns", "exposed_ns", "waiting_ns", "transfer_ns")
    )
    if not callers.is_notable(exposed):
        return
    ranks = f" on {len(rows):,} ranks together" * (len(rows) > 1)
    times = callers.times(functools.partial(has_fault, "Collective"))
    site, where = whereabouts(times)
    said = [f"Collectives take {duration(total)}{ranks}.", where]
    said.append(f"For {duration(exposed)}, no other kernel hides them.")
    late: Counter[str | None] = Counter()
    for row in rows:
        late[row.late_rank] += row.waiting_ns or 0
    if waiting:
        said.append(
            f"Of those that several ranks recorded, {duration(transfer)} is transfer, and "
            f"{duration(waiting)} is waiting, mostly for {late.most_common(1)[0][0]}."
        )
    found = Finding(
        title="Exposed Communication",
        message=" ".join(filter(None, said)),
        fix=BALANCE if 2 * waiting > total else OVERLAP_COMMUNICATION,
        saving_ns=exposed,
        claims=(COLLECTIVES, *callers.claims(times)),
    )
    yield at(site, found)
