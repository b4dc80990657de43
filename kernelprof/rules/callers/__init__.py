"""Rules for a program that calls libraries. Each is given the `Callers`, and names a line of it.

Each rule is one file. Its docstring and its fix make up its section of docs/rules.md.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from kernelprof.common.units import duration
from kernelprof.model.attribution import Communication
from kernelprof.model.finding import COPIES, Finding
from kernelprof.model.site import Site
from kernelprof.rules.timeline import LEAST_SAVING_NS, at

if TYPE_CHECKING:  # it imports DuckDB, which a program that only records must be spared
    from kernelprof.analysis.uses import Amounts, Work

#: Of the GPU's time, for a finding.
LEAST_SHARE = 0.02


class Callers:
    """All the GPU's work, by the site that asked for it."""

    def __init__(
        self,
        work: Mapping[Work, Amounts],
        communication: Sequence[Communication],
        shown: Mapping[str, str],
    ) -> None:
        """`shown` has the name to show for each kernel's full name."""
        self.work, self.communication, self._shown = work, communication, shown
        self.total_ns = sum(amounts.gpu_ns for amounts in work.values())

    def times(self, test: Callable[[Work], object]) -> dict[Work, int]:
        """The GPU time of the work that passes the test."""
        return {work: amounts.gpu_ns for work, amounts in self.work.items() if test(work)}

    def is_notable(self, saving_ns: float) -> bool:
        return saving_ns >= max(LEAST_SAVING_NS, LEAST_SHARE * self.total_ns)

    def claims(self, times: Mapping[Work, int]) -> tuple[str, ...]:
        """Names the kernels, and the copies, that have a notable part of those `times`."""
        parts: Counter[str] = Counter()
        for work, time in times.items():
            parts[self._shown.get(work.name, work.name) if work.is_kernel else COPIES] += time
        least = LEAST_SHARE * parts.total()
        return tuple(name for name, time in parts.most_common() if time >= least)

    def located(self, times: Mapping[Work, int], finding: Finding) -> Iterator[Finding]:
        """Yields the finding with those `times` at stake, if they are notable and have a place."""
        if self.is_notable(saving := sum(times.values())):
            site, where = whereabouts(times)
            if where:
                message = f"{finding.message} {where}"
                claims = self.claims(times)
                yield at(site, finding.replace(message=message, saving_ns=saving, claims=claims))


def whereabouts(times: Mapping[Work, int]) -> tuple[Site, str]:
    """The site with most of the time, and a sentence on it that is empty if none has a name."""
    by_place: Counter[str | None] = Counter()
    for work, time in times.items():
        by_place[work.site.where] += time
    place = max(filter(None, by_place), key=by_place.__getitem__, default=None)
    there = {work: time for work, time in times.items() if work.site.where == place}
    by_operator: Counter[str | None] = Counter()
    for work, time in there.items():
        by_operator[work.site.called] += time
    site = max(there, key=there.__getitem__).site if there else Site()
    name = max(filter(None, by_operator), key=by_operator.__getitem__, default=None)
    time = by_place[place] if place else by_operator[name]
    if not (place or name):
        return Site(), ""
    portion = (
        "That comes" if time >= 0.99 * by_place.total() else f"Of that, {duration(time)} comes"
    )
    if place and name and by_operator[name] >= by_operator[None]:
        how = "through" if by_operator[name] >= 0.99 * time else "led by"
        return site, f"{portion} from {place}, {how} {name}."
    return site, f"{portion} from {place or name}."
