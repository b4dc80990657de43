"""The content of processes/PART.json: all that is known of a process apart from its tables."""

from dataclasses import replace
from typing import Self

import msgspec

from kernelprof.formats.kprof.layout import BASIC_TABLES
from kernelprof.formats.parts import Place
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.cpu import CpuProfile
from kernelprof.model.device import Device
from kernelprof.model.language import LANGUAGES
from kernelprof.model.notice import Notice
from kernelprof.model.recording import Recording
from kernelprof.model.samples import Samples
from kernelprof.model.tuning import Candidate
from kernelprof.model.vocabulary import Timer


class ProcessFacts(msgspec.Struct, frozen=True, kw_only=True):
    """A field that has the name of one of `Recording`'s is stored from it and restored to it."""

    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    window: int | None = None
    #: The tables that it has a file for. Any other is empty, but a missing file is damage.
    tables: tuple[str, ...] = BASIC_TABLES
    #: The names of its counters, and the items of `CounterTable.follow_ups`.
    metrics: tuple[str, ...] = ()
    follow_ups: tuple[tuple[int, int | None], ...] = ()

    toolkit: Timer
    complete: bool
    devices: tuple[Device, ...] = ()
    notices: tuple[Notice, ...] = ()
    dropped_records: int = 0
    origin_ns: int | None = None
    benchmarks: tuple[Samples, ...] = ()
    tuning: tuple[Candidate, ...] = ()
    unobtainable_metrics: tuple[str, ...] = ()
    sources: dict[str, tuple[str, int]] = {}
    #: A later release may know more languages than this one.
    languages: dict[str, str] = {}
    compiled: dict[str, CompiledKernel] = {}
    cpu: CpuProfile | None = None

    @classmethod
    def of(cls, facts: Recording, place: Place, tables: tuple[str, ...]) -> Self:
        return cls(
            **place._asdict(),
            tables=tables,
            metrics=facts.counters.names,
            follow_ups=tuple(facts.counters.follow_ups.items()),
            **{name: getattr(facts, name) for name in _SHARED},
        )

    @property
    def place(self) -> Place:
        return Place(self.host, self.pid, self.rank, self.window)

    def recording(self) -> Recording:
        """Returns these facts as a recording that has no rows and no counters."""
        shared = {name: getattr(self, name) for name in _SHARED}
        shared["languages"] = {name: it for name, it in self.languages.items() if it in LANGUAGES}
        # msgspec leaves a field that the file lacks out of `vars`, from which JSON is printed.
        shared["devices"] = tuple(map(replace, self.devices))
        return Recording(**shared)


_SHARED = [name for name in ProcessFacts.__struct_fields__ if name in Recording.__annotations__]
