"""The time that CPU kernels spend in the CPU kernels that they call."""

from collections import Counter

import numpy as np
import pyarrow as pa

from kernelprof.common import columns

COLUMNS = ("name", "timer", "region", "duration_ns")


def nested_ns(launches: pa.Table) -> Counter[str]:
    """By the caller's name. Without it, a total is the kernel's own time.

    A call is a region too, so the region of a launch names the calls around it.
    """
    on_host = columns.is_in(launches["timer"], ["host"])
    if not on_host.any():
        return Counter()
    calls = launches.select(COLUMNS).filter(columns.numbers(on_host))
    codes, keys = columns.read_keys(calls["region"], calls["name"])
    totals = np.bincount(codes, np.nan_to_num(columns.read(calls["duration_ns"])), len(keys))
    #: For each path, the innermost CPU kernel in it.
    callers: dict[str, str | None] = {"": None}
    callers |= {f"{region}/{name}" if region else name: name for region, name in keys}
    nested: Counter[str] = Counter()
    for (region, _), total in zip(keys, totals.tolist(), strict=True):
        path = region
        while path not in callers:
            path = path.rpartition("/")[0]
        if caller := callers.setdefault(region, callers[path]):
            nested[caller] += round(total)
    return nested


def own_ns(total_ns: int | None, nested: int) -> int | None:
    """Calls on other threads, which it may have waited for, can outlast it together."""
    return None if total_ns is None else max(total_ns - nested, 0)
