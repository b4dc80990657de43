"""Turns a sampler's counts of addresses into counts of what the code there does."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection

from kernelprof import _core
from kernelprof._core import ScopeKind
from kernelprof.capture.cpu.blame import blame
from kernelprof.capture.cpu.naming import Names
from kernelprof.model.cpu import JIT, NUMBA, Site, Unit

#: So many doubtful instructions in one function are no accident of its layout.
_ENOUGH_SUSPECTS = 3


class Sites:
    def __init__(self, sampler: _core.CpuSampler, available: Collection[Unit]) -> None:
        self._sampler, self._available = sampler, available
        self._names = Names()
        self._excerpts: list[_core.CodeExcerpt] = []
        #: For each excerpt that has been decoded.
        self._sites: list[Site] = []
        #: By library, function and unit: where the doubtful instructions are.
        self._suspects: dict[tuple[object, ...], set[int]] = defaultdict(set)
        #: The same keys, once the function is known to run on the unit.
        self._proven: set[tuple[object, ...]] = set()

    def catch_up(self) -> None:
        """Does what cannot wait until the processes have ended."""
        new = self._sampler.excerpts(len(self._excerpts))
        self._names.learn_generated(new, len(self._excerpts))
        self._excerpts += new

    def count(self, own_threads: Collection[int] = ()) -> Counter[Site]:
        """All samples so far. `own_threads` never work for another thread's scopes."""
        samples = self._sampler.counts()
        self.catch_up()
        for index in range(len(self._sites), len(self._excerpts)):
            self._sites.append(self._decode(index))
        # A pool's threads also spin between jobs, so they count only in code that the scope's own
        # thread ran too. Generated code always counts: Numba's caller may do nothing but wait.
        libraries: dict[int, set[str | None]] = defaultdict(lambda: {JIT, NUMBA})
        for index, path, helper in samples:
            if not helper:
                libraries[path].add(self._sites[index].library)
        scopes = functools.cache(self._scopes)
        counts: Counter[Site] = Counter()
        for (index, path, helper), count in samples.items():
            site = self._trusted(index)
            if not helper or (helper not in own_threads and site.library in libraries[path]):
                names, kernels = scopes(path)
                site = site._replace(path=names, kernels=kernels)
            counts[site] += count
        return counts

    def _decode(self, index: int) -> Site:
        excerpt = self._excerpts[index]
        library, function = self._names.place(index, excerpt)
        found = blame(excerpt.code, excerpt.before, 32 if excerpt.is_32_bit else 64)
        if found is None:
            return Site(None, library=library, function=function)
        if found.kind.unit not in self._available:  # it was jumped over
            return Site("scalar", library=library, function=function)
        claim = library, function, found.kind.unit
        if not found.sure:
            self._suspects[claim].add(excerpt.position + found.distance)
        if found.sure or len(self._suspects[claim]) >= _ENOUGH_SUSPECTS:
            self._proven.add(claim)
        return Site(*found.kind, found.memory, library, function)

    def _trusted(self, index: int) -> Site:
        site = self._sites[index]
        if site.unit and (site.library, site.function, site.unit) not in self._proven:
            return Site("scalar", library=site.library, function=site.function)
        return site

    def _scopes(self, path: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """As the times of a profile do, regions include compiling and kernels do not."""
        steps = self._sampler.steps(path)
        names = tuple(name for name, _ in steps if name)
        if len(names) < len(steps):
            return names, ()
        return names, tuple(name for name, kind in steps if kind == ScopeKind.FUNCTION)
