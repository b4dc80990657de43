"""Says what advice could not cover, and how to cover it."""

from collections.abc import Iterator

from kernelprof.analysis.launch_values import Gaps
from kernelprof.model.notice import messages
from kernelprof.model.recording import Recording

_MOST_NAMES = 3
_GET_COUNTERS = 'metrics="auto" (--metrics auto) reads them, on a GPU under the cupti toolkit.'
_FROM_NSIGHT = "Nsight Compute's `--set full` records them."


def _listed(names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct) if len(distinct) <= _MOST_NAMES else f"{len(distinct):,} kernels"


def notes_on(recording: Recording, gaps: Gaps, kernels: int) -> Iterator[str]:
    refusal = next(iter(messages(recording.notices, "no_counters")), None)
    if not kernels:
        yield f"Nothing was checked: no GPU kernel was recorded. {refusal or ''}".rstrip()
    yield from messages(recording.notices, "not_inspected")
    if gaps.failed:
        yield (
            f"The measurement failed in {_listed(gaps.failed)}: a launch was replayed, and all "
            "its counters are NaN."
        )
    if gaps.counters:
        remedy = _FROM_NSIGHT if recording.toolkit == "ncu" else _GET_COUNTERS
        yield (
            f"Not checked, for lack of counters, in {_listed(gaps.counters)}: what bounds the "
            f"kernel, coalescing, bank conflicts, stalls and divergence. {refusal or remedy}"
        )
    if gaps.some_counters:
        yield (
            f"Not checked in {_listed(gaps.some_counters)}: the launches that took much of the "
            "time, as those with counters were far shorter or longer. Reach them with metric_skip "
            'or metric_limit; under metrics="auto", metric_limit=None costs two replays a shape.'
        )
    if gaps.follow_up:
        yield (
            f"Not checked in {_listed(gaps.follow_up)}: what only a second set of counters shows. "
            'Launch again with the same grid and block, or use metrics="advice".'
        )
    if gaps.same_work:
        yield (
            f"Not checked in {_listed(gaps.same_work)}: what only a second set of counters shows, "
            'as the launch that read it did a different amount of work. Use metrics="advice".'
        )
