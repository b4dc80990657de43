"""The data of a profile's timeline. Times are stored as differences, which pack far better."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.askers import Asked, askers
from kernelprof.analysis.tracks import KERNEL, REGION, Lane, Tracks
from kernelprof.common.columns import NULL
from kernelprof.common.text import printable
from kernelprof.model.statistics import KernelStatistics


def _lane(lane: Lane, asked: Asked | None, origin_ns: int) -> dict[str, Any]:
    items, key = lane.items, lane.key
    data = {
        "process": printable(lane.process),
        "rank": str(key.process),
        "track": lane.track,
        "row": lane.row,
        "kind": key.kind,
        "thread": None if key.kind == KERNEL or key.queue == NULL else str(key.queue),
        "step": np.diff(items.start, prepend=origin_ns).tolist(),
        "length": (items.end - items.start).tolist(),
        "idle": (items.end - items.start - items.busy).tolist(),
        "name": items.name.tolist(),
        "bytes": items.bytes.tolist(),
        "count": items.merged.tolist(),
    }
    if asked is None:
        return data
    is_timed = (asked.call_start != NULL) & (asked.call_ns != NULL)
    return data | {
        "asker": asked.asker.tolist(),
        "lead": np.where(is_timed, items.start - asked.call_start, 0).tolist(),
        "call": np.where(is_timed, asked.call_ns, -1).tolist(),
    }


def timeline_data(
    analysis: Analysis, found: Tracks, kernels: Sequence[KernelStatistics]
) -> dict[str, Any]:
    # A CPU kernel's calls are among the regions.
    index_of = {
        (REGION if kernel.timer == "host" else KERNEL, kernel.name): index
        for index, kernel in enumerate(kernels)
    }
    distinct, asked = askers(analysis.scans, found.lanes)
    origin = found.origin_ns
    return {
        "names": [
            {
                "kind": KERNEL if (kind, text) in index_of else kind,
                "text": printable(text),
                "kernel": index_of.get((kind, text)),
            }
            for kind, text in found.names
        ],
        "lanes": [_lane(lane, asked.get(index), origin) for index, lane in enumerate(found.lanes)],
        "askers": [[None if it is None else printable(str(it)) for it in row] for row in distinct],
        "windows": [
            [printable(it.process), it.number, it.start_ns - origin, it.end_ns - origin]
            for it in found.windows
        ],
        # The command's --start counts from the recording's origin.
        "offset": origin - (analysis.facts.origin_ns or 0),
    }
