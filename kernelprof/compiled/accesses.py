"""Works out a compiled kernel's loads, stores and atomics for one launch, and gives them lines."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kernelprof.analysis.machine_code import Function
from kernelprof.compiled import arguments, patterns, toolchain
from kernelprof.compiled.arguments import Argument
from kernelprof.compiled.build import Build, Request
from kernelprof.compiled.describe import describe, lines_of_kernel
from kernelprof.compiled.listing import disassemble
from kernelprof.compiled.patterns import Pattern
from kernelprof.compiled.warps.decoding import decode
from kernelprof.compiled.warps.inputs import VARIABLE, Extents, Inputs, Parameter, origin_of
from kernelprof.compiled.warps.machine import Machine
from kernelprof.compiled.warps.requests import Requests, Site
from kernelprof.formats.cubin.assembly import by_offset
from kernelprof.formats.cubin.elf import Cubin
from kernelprof.hardware.occupancy import WARP
from kernelprof.model.compiled import Access, Cause, CompiledKernel
from kernelprof.model.lines import COMPILERS_ROUTINE, Place
from kernelprof.symbols import demangle

ASSUMED_GRID = (1024, 1, 1)


class Shape(NamedTuple):
    """A launch's. A block that was not given is only its number of threads."""

    block: Sequence[int] | int
    grid: Sequence[int] | None = None


def _extents(sizes: Sequence[int]) -> Extents:
    x, y, z, *_ = *map(int, sizes), 1, 1
    return x, y, z


def follow(
    function: Function,
    texts: Mapping[int, str],
    shape: tuple[Extents, Extents],
    places: Sequence[tuple[int, int]],
    given: Sequence[Argument],
) -> Requests:
    """`shape` is the block and the grid, and `places` are the parameters' offsets and sizes."""
    parameters = [
        Parameter(at, it.data and it.data[:size])
        for (at, size), it in zip(places, given, strict=False)
    ]
    return Machine(function, texts, Inputs(function, *shape, parameters)).run()


def with_accesses(
    code: CompiledKernel, build: Build, request: Request, shape: Shape
) -> CompiledKernel:
    cubin = Cubin(toolchain.linked(build.cubin))
    texts = by_offset(disassemble(cubin.data).texts[code.symbol])
    function, places = Function(None, code.symbol, cubin, None), cubin.parameters(code.symbol)
    given = _arguments(code, build, request, [size for _, size in places])
    assumptions = [*build.assumptions]
    if isinstance(threads := shape.block, int):
        is_flat = threads % WARP or not any("SR_TID.Y" in text for text in texts.values())
        block = (threads, 1, 1) if is_flat else (WARP, threads // WARP, 1)
        rows = f" by {block[1]:,}" if block[1] > 1 else ""
        assumptions.append(f"blocks are {block[0]:,}{rows} threads")
    else:
        block = _extents(threads)
    grid = _extents(shape.grid or ASSUMED_GRID)
    requests = follow(function, texts, (block, grid), places, given)
    used = (it for number, it in enumerate(given) if requests.origins & origin_of(number))
    sizes = dict.fromkeys(it.assumed for it in used if it.assumed)
    is_counted = requests.is_whole and bool(shape.grid) and not sizes
    found = tuple(_Accesses(build, function, texts, given, requests, block).all(is_counted))
    assumptions += sizes
    return replace(code, accesses=found, assumptions=tuple(assumptions) if found else ())


def _arguments(
    code: CompiledKernel, build: Build, request: Request, sizes: list[int]
) -> Sequence[Argument]:
    if build.arguments is not None:
        # Numba may pass a type of the user's in a way that shifts all the parameters after it.
        fits = code.language != "numba" or len(build.arguments) == len(sizes)
        return build.arguments if fits else ()
    source = lines_of_kernel(build, code.symbol).kernels_code
    declared = arguments.declared(code.name, demangle(code.symbol), source, len(sizes))
    is_for_another = len(describe(build)) > 1 and len(request.args) != len(sizes)
    return arguments.of_c_kernel(
        declared, sizes, () if is_for_another else request.args, request.kwargs
    )


class _Accesses:
    def __init__(
        self,
        build: Build,
        function: Function,
        texts: Mapping[int, str],
        given: Sequence[Argument],
        requests: Requests,
        block: Extents,
    ) -> None:
        self._build, self._function, self._texts = build, function, texts
        self._lines = lines_of_kernel(build, function.symbol)
        self._given, self._seen = given, requests.seen
        self._patterns = {
            site: Pattern(site, self._seen[site], counts, block)
            for site, counts in requests.totals().items()
            if counts[2] and not self._seen[site].depends_on_data
        }
        self._global = [it for site, it in self._patterns.items() if site.space == "global"]
        self._total = sum(it.counts[1] for it in self._patterns.values())
        # Unrolling can split one access into many patterns, so waste counts by the line.
        self._waste: dict[tuple[Place | None, str], float] = defaultdict(float)
        self._by_array: dict[tuple[str | None, str], list[Pattern]] = defaultdict(list)
        for site, it in self._patterns.items():
            self._waste[self._place(site), site.space] += it.counts[1] - it.counts[2]
            self._by_array[self._array(site), site.kind] += [it] * (site.space == "global")

    def _sources(self, site: Site) -> list[Argument]:
        origins = self._seen[site].origins if site in self._seen else 0
        return [it for number, it in enumerate(self._given) if origins & origin_of(number)]

    def _array(self, site: Site) -> str | None:
        names = {it.name for it in self._sources(site) if it.is_pointer}
        return names.pop() if len(names) == 1 and site.space == "global" else None

    def _sites(self) -> Iterator[Site]:
        """Those that ran, and the others but for generic ones, whose space is not known."""
        yield from self._seen
        for offset, step in zip(self._texts, map(decode, self._texts.values()), strict=True):
            can_run = not step.guard or step.guard.name
            for it in step.addresses if can_run else ():
                if (
                    it.space in ("global", "shared")
                    and (site := Site(offset, it.space, it.kind)) not in self._seen
                ):
                    yield site

    def _place(self, site: Site) -> Place | None:
        routine = self._function.routine_at(site.offset)
        return self._lines.place(routine, self._function.places(site.offset))

    def _is_the_librarys(self, site: Site) -> bool:
        """Sine and cosine look up the digits of pi."""
        tally = self._lines.tallies.by_place.get(self._place(site))
        looks_up = site not in self._seen or self._seen[site].origins & VARIABLE
        is_routine = COMPILERS_ROUTINE.search(self._function.routine_at(site.offset))
        return bool(is_routine or (tally and tally.reduces_angles and looks_up))

    def all(self, is_counted: bool) -> Iterator[Access]:
        """Merges the copies that unrolling made, and leaves out those of them that never ran."""
        groups: dict[tuple[Any, ...], list[Site]] = defaultdict(list)
        ran = set()
        for site in sorted(
            self._sites(), key=lambda it: (it not in self._patterns, it not in self._seen)
        ):
            use = self._place(site), site.space, site.kind
            pattern, seen = self._patterns.get(site), self._seen.get(site)
            is_copy = use in ran and not pattern and not (seen and seen.depends_on_data)
            if not (is_copy or self._is_the_librarys(site)):
                ran.add(use)
                groups[*use, self._array(site), pattern and pattern.stride].append(site)
        for key, sites in sorted(groups.items(), key=lambda it: (it[0][0] or ("", 0), min(it[1]))):
            yield self._access(key[0], sites, is_counted)

    def _access(self, place: Place | None, sites: list[Site], is_counted: bool) -> Access:
        first = sites[0]
        file, line = self._lines.in_users_file(place) if place else (None, None)
        text = self._lines.text(place) if place else None
        access = Access(file, line, first.space, first.kind, text=text, array=self._array(first))
        if first not in self._patterns:
            return access
        own = [self._patterns[site] for site in sites]
        _, actual, ideal = np.sum([it.counts for it in own], axis=0).tolist()
        return replace(
            access,
            excess=round(actual / ideal, 3),
            width=own[0].seen.width,
            stride=own[0].stride,
            transactions=actual if is_counted else None,
            cause=self._cause(own, actual, ideal),
            assumed=tuple(dict.fromkeys(it.assumed for it in self._sources(first) if it.assumed)),
        )

    def _cause(self, own: list[Pattern], actual: float, ideal: float) -> Cause | None:
        worst = max(own, key=lambda it: it.counts[1] - it.counts[2])
        site = worst.site
        if self._build.maps_threads and site.space == "shared":
            return None
        waste = self._waste[self._place(site), site.space]
        matters = (
            actual >= patterns.LEAST_EXCESS * ideal and waste >= patterns.LEAST_SHARE * self._total
        )
        if not (matters or site.kind == "atomic"):
            return None
        siblings = self._by_array[self._array(site), site.kind]
        nearest = sorted(siblings, key=lambda it: abs(it.site.offset - site.offset))
        cause = patterns.cause_of(worst, nearest, self._global)
        if self._build.maps_threads and cause not in (None, "one_address", "fields"):
            cause = "strided"
        return cause if matters or cause == "one_address" else None
