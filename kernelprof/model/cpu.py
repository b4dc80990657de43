"""Which vector units a program's CPU time went to. Plain data, read with no decoder."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from kernelprof.common.lookup import NameMap
from kernelprof.model.notice import Notice

Unit = Literal["scalar", "sse", "avx", "avx512", "amx"]
#: Narrowest first.
UNITS: tuple[Unit, ...] = get_args(Unit)
UNIT_NAMES: dict[Unit, str] = {
    "scalar": "scalar",
    "sse": "SSE",
    "avx": "AVX/AVX2",
    "avx512": "AVX-512",
    "amx": "AMX",
}

#: "not measured" is for when no sample could be read, and for a guest's units with no counter.
Verdict = Literal["used", "not seen", "not available", "not measured"]

#: The family of scalar floating point.
SCALAR_FLOAT = "floating point"
#: The libraries of code that is in no file.
NUMBA, JIT = "[Numba]", "[JIT]"

CONFIDENCE = 0.95

_WAITING = re.compile(r"lib[gi]?omp|libtbb|\[vdso\]")
_WAITING_IN_BLAS = ("blas_thread_server", "inner_thread", "exec_blas_async_wait")

Key = TypeVar("Key", bound=Hashable)


class Site(NamedTuple):
    """What samples have in common when they are counted together."""

    #: None if the code could not be read.
    unit: Unit | None
    #: The vectors' width; None for scalars, masks and tiles.
    bits: int | None = None
    #: Such as "AVX2", "FMA", "AVX512_VNNI" or "AMX_BF16".
    family: str | None = None
    #: Whether the instruction loads or stores.
    memory: bool = False
    library: str | None = None
    function: str | None = None
    #: The names of the regions and decorated calls that were open, outermost first.
    path: tuple[str, ...] = ()
    #: The decorated calls among them, unless they were being compiled.
    kernels: tuple[str, ...] = ()

    @property
    def is_waiting(self) -> bool:
        """Threads spin in their pool's own code."""
        return bool(_WAITING.match(self.library or "")) or self.function in _WAITING_IN_BLAS


@dataclass(frozen=True, repr=False)
class Mix:
    """Samples of user CPU time. Shares are fractions of them all, and splits go largest first."""

    counts: tuple[tuple[Site, int], ...] = ()

    @cached_property
    def samples(self) -> int:
        return sum(count for _, count in self.counts)

    @property
    def shares(self) -> dict[Unit, float | None]:
        """None with no sample. They add up to 1, less the share of `unread`."""
        found = self._shares(lambda site: site.unit)
        return {unit: found.get(unit, 0.0) if found else None for unit in UNITS}

    @property
    def unread(self) -> int:
        """The samples whose code could not be read or decoded."""
        return self.where(lambda site: site.unit is None).samples

    @property
    def widths(self) -> dict[int, float]:
        return self._shares(lambda site: site.bits)

    @property
    def families(self) -> dict[str, float]:
        return self._shares(lambda site: site.family)

    @property
    def libraries(self) -> dict[str | None, "Mix"]:
        return self.split(lambda site: [site.library])

    @property
    def functions(self) -> dict[tuple[str | None, str | None], "Mix"]:
        """The samples by library and function. Code with no symbol has None for its function."""
        return self.split(lambda site: [(site.library, site.function)])

    @property
    def unseen_bound(self) -> float | None:
        """The most, at 95% confidence, that a unit with no sample can have had of the time."""
        if not (read := self.samples - self.unread):
            return None
        return float(self.unread + read * (1 - (1 - CONFIDENCE) ** (1 / read))) / self.samples

    def where(self, test: Callable[[Site], object]) -> "Mix":
        return Mix(tuple(pair for pair in self.counts if test(pair[0])))

    def share(self, test: Callable[[Site], object]) -> float:
        """There must be samples."""
        return self.where(test).samples / self.samples

    def split(self, keys: Callable[[Site], Iterable[Key]]) -> dict[Key, "Mix"]:
        """A site counts once under each of its `keys`."""
        groups = defaultdict(list)
        for pair in self.counts:
            for key in dict.fromkeys(keys(pair[0])):
                groups[key].append(pair)
        mixes = ((key, Mix(tuple(pairs))) for key, pairs in groups.items())
        return dict(sorted(mixes, key=lambda item: -item[1].samples))

    def _shares(self, key: Callable[[Site], Key | None]) -> dict[Key, float]:
        parts = self.split(lambda site: [key(site)])
        return {k: part.samples / self.samples for k, part in parts.items() if k is not None}

    def to_dict(self) -> dict[str, Any]:
        """Returns the figures that JSON output shows."""
        return {
            "samples": self.samples,
            "unread": self.unread,
            "shares": self.shares,
            "widths": {str(bits): share for bits, share in self.widths.items()},
            "families": self.families,
        }

    def __repr__(self) -> str:
        shares = (f", {share:.1%} {UNIT_NAMES[u]}" for u, share in self.shares.items() if share)
        return f"<{self.samples:,} CPU samples{''.join(shares)}>"


@dataclass(frozen=True)
class EventCount:
    """One counter, over all threads. `value` is scaled up from the time that it was counting."""

    name: str
    #: None if it never got a turn on the hardware.
    value: int | None
    raw: int
    #: The share of the time in which it was counting.
    running: float | None
    #: The unit that any count proves to be in use.
    unit: Unit | None = None


@dataclass(frozen=True, repr=False)
class CpuProfile(Mix):
    """The mix of a whole program, with its threads and children."""

    processor: str = ""
    #: The units that the processor has.
    available: tuple[Unit, ...] = ()
    #: Of wall-clock time.
    duration_ns: int = 0
    #: The user CPU time that one sample stands for.
    period_ns: int = 0
    counters: tuple[EventCount, ...] = ()
    notices: tuple[Notice, ...] = ()
    #: It ran a virtual machine, whose code only the counters see.
    runs_guest: bool = False

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(notice.message for notice in self.notices)

    @property
    def method(self) -> str:
        return "sampling+counters" if self.counters else "sampling"

    @property
    def verdicts(self) -> dict[Unit, Verdict]:
        counted = {counter.unit for counter in self.counters if counter.raw}
        watched = {counter.unit for counter in self.counters if counter.value is not None}

        def verdict(unit: Unit, share: float | None) -> Verdict:
            if share or unit in counted:
                return "used"
            if self.available and unit not in self.available:
                return "not available"
            is_sampled = share is not None and not self.runs_guest
            return "not seen" if is_sampled or unit in watched else "not measured"

        return {unit: verdict(unit, share) for unit, share in self.shares.items()}

    @cached_property
    def kernels(self) -> NameMap[Mix]:
        """The samples of each decorated function, including what it calls."""
        return NameMap("sampled kernel", self.split(lambda site: site.kernels))

    @cached_property
    def own(self) -> NameMap[Mix]:
        """Those of each one's own code, without the kernels it calls and the threads that wait.

        The tables and the advice go by these.
        """
        working = self.where(lambda site: site.unit and not site.is_waiting)
        found = working.split(lambda site: site.kernels[-1:])
        return NameMap(
            "sampled kernel", found | {it: Mix() for it in self.kernels if it not in found}
        )

    @cached_property
    def regions(self) -> NameMap[Mix]:
        """The samples of each region by its path, including the regions inside it."""

        def paths(site: Site) -> Iterable[str]:
            return ("/".join(site.path[: depth + 1]) for depth in range(len(site.path)))

        return NameMap("sampled region", self.split(paths))

    def to_dict(self) -> dict[str, Any]:
        def listed(parts: Iterable[tuple[str | None, Mix]]) -> list[dict[str, Any]]:
            return [{"name": name, **mix.to_dict()} for name, mix in parts]

        return {
            "method": self.method,
            **super().to_dict(),
            "verdicts": self.verdicts,
            "unseen_bound": None if self.runs_guest else self.unseen_bound,
            "processor": self.processor,
            "duration_ns": self.duration_ns,
            "period_ns": self.period_ns,
            "libraries": listed(self.libraries.items()),
            "functions": [
                {"name": function, "library": library, **mix.to_dict()}
                for (library, function), mix in self.functions.items()
            ],
            "kernels": listed(self.kernels.items()),
            "own": listed(self.own.items()),
            "regions": listed(self.regions.items()),
            "counters": list(map(asdict, self.counters)),
            "warnings": list(self.warnings),
        }
