"""Merges what was measured in each part of a profile."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kernelprof.analysis import statistics
from kernelprof.analysis.callers import merge_causes
from kernelprof.analysis.identity import shown_names
from kernelprof.analysis.memory import merge_peaks
from kernelprof.analysis.own_time import own_ns
from kernelprof.analysis.statistics import ApiStatistics, CopyStatistics, RegionStatistics
from kernelprof.common.errors import UsageError
from kernelprof.formats.reader import Progress
from kernelprof.formats.source import Source
from kernelprof.model.recording import TIMERS, merge_facts
from kernelprof.model.tally import Statistics, merge
from kernelprof.stats.measures import Measured, measure

USUAL = ("kernels", "copies", "api", "regions", "memory")

_ADDRESS = re.compile(r"((tcp|tls|ucx|wss?)://)?[^/]+:\d+/?")
_CONNECT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class KernelTimes(Statistics):
    """`replayed` says that the times are of replayed launches, for want of others.

    `name` is the full one, and `shown_name` and `own_ns` are as in `KernelStatistics`.
    """

    name: str
    shown_name: str
    own_ns: int | None
    timer: str
    replayed: bool


class Summary:
    def __init__(self, parts: Sequence[Measured]) -> None:
        self._parts = parts
        self.facts = merge_facts([part.facts for part in parts])
        self.memory = merge_peaks(use for part in parts for use in part.memory)
        self._shown = shown_names(
            {full: name for part in parts for full, name in part.names.items()}
        )
        self._nested = sum((part.nested for part in parts), Counter[str]())
        self.causes = merge_causes(
            replace(cause, name=self._shown.get(cause.name, cause.name))
            for part in parts
            for cause in part.causes
        )
        self.used_devices = [device for part in parts for device in part.used_devices]

    def of(self, tally: str) -> dict[Any, Statistics]:
        return merge([part.tallies[tally] for part in self._parts])

    def kernels(self, tally: str = "kernels") -> list[KernelTimes]:
        """GPU kernels, then CPU kernels, each in nsys's order and by its best timer alone."""
        best: dict[tuple[str, bool], KernelTimes] = {}
        found = sorted(self.of(tally).items(), key=lambda i: (TIMERS.index(i[0][1]), i[0][2]))
        for (name, timer, replayed), times in found:
            kernel = KernelTimes(
                **vars(times),
                name=name,
                shown_name=self._shown.get(name, name),
                own_ns=own_ns(times.total_ns, self._nested[name] * (timer == "host")),
                timer=timer,
                replayed=replayed,
            )
            best.setdefault((name, timer == "host"), kernel)
        return sorted(
            best.values(), key=lambda k: (k.timer == "host", -(k.own_ns or 0), k.count, k.name)
        )

    @cached_property
    def copies(self) -> list[CopyStatistics]:
        return list(
            statistics.copy_statistics(self.of("copy_times"), self.of("copy_sizes")).values()
        )

    @cached_property
    def api(self) -> list[ApiStatistics]:
        return list(statistics.api_statistics(self.of("api")).values())

    @cached_property
    def regions(self) -> list[RegionStatistics]:
        """Largest host time first."""
        host = statistics.largest_first(self.of("region_host"))
        return list(statistics.region_statistics(host, self.of("region_gpu")).values())


def summarise(
    sources: Sequence[Source],
    wanted: Sequence[str] = USUAL,
    progress: Progress = lambda done, total: None,
    scheduler: str | None = None,
) -> Summary:
    """With a `scheduler`, the files are read by that Dask cluster's workers."""
    if scheduler:
        measured = _on_cluster(sources, wanted, scheduler)
    else:
        measured = ((index, measure(source, wanted)) for index, source in enumerate(sources))
    parts: dict[int, Measured] = {}
    progress(0, len(sources))
    for index, part in measured:
        parts[index] = part
        progress(len(parts), len(sources))
    return Summary([parts[index] for index in range(len(sources))])


def _on_cluster(
    sources: Sequence[Source], wanted: Sequence[str], scheduler: str
) -> Iterator[tuple[int, Measured]]:
    if not _ADDRESS.fullmatch(scheduler):
        raise UsageError(f"a scheduler's address is like tcp://host:8786, not {scheduler!r}")
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UsageError("--scheduler needs Dask: install kernelprof's dask extra") from None
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, _CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask cluster with workers answers at {scheduler}: {error}") from None
    with client:
        # Not pure: a file may have changed since an earlier call with its name.
        futures = client.map(measure, list(sources), wanted=tuple(wanted), pure=False)
        places = {future.key: index for index, future in enumerate(futures)}
        for future in as_completed(futures, loop=client.loop):
            yield places[future.key], future.result()
            future.release()
