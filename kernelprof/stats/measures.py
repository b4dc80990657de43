"""What is taken from one part of a profile. Only the columns that a measure needs are read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kernelprof.analysis import own_time
from kernelprof.analysis.callers import Cause, causes, unrecorded_causes
from kernelprof.analysis.memory import DeviceMemory, peaks
from kernelprof.analysis.spans import Spans, all_regions
from kernelprof.common import columns
from kernelprof.common.columns import NULL, Array, read_integers
from kernelprof.formats.source import Source
from kernelprof.model.counters import CounterTable
from kernelprof.model.device import Device
from kernelprof.model.recording import Part, Recording, used_devices
from kernelprof.model.tally import Tally, tally_by
from kernelprof.model.vocabulary import api_name

Tallies = Iterator[tuple[str, Tally]]


@dataclass
class Measured:
    facts: Recording = field(default_factory=lambda: Recording("host"))
    tallies: dict[str, Tally] = field(default_factory=dict)
    memory: list[DeviceMemory] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    #: The name of each full name.
    names: dict[str, str] = field(default_factory=dict)
    nested: Counter[str] = field(default_factory=Counter)
    used_devices: list[Device] = field(default_factory=list)


def measure(source: Source, wanted: Sequence[str]) -> Measured:
    """`wanted` are names of `_Measurer`'s public methods."""
    with source.open() as part:
        found = Measured()
        measurer = _Measurer(part, found)
        for name in wanted:
            found.tallies |= dict(getattr(measurer, name)() or ())
        found.facts = replace(part.facts(), counters=CounterTable())
        found.used_devices = used_devices(part, found.facts.devices)
        return found


class _Measurer:
    def __init__(self, part: Part, found: Measured) -> None:
        self._part, self._found = part, found

    def _note_names(self) -> None:
        table = self._part.table("launches", ["full_name", "name"])
        self._found.names = {key[0]: key[1] for key in columns.read_keys(*table.columns)[1]}

    def _kernels_by(self, name: str) -> Tally:
        """Keyed by name, timer and whether replayed, as such times are never mixed."""
        table = self._part.table("launches", [name, "timer", "replayed", "duration_ns"])
        codes, keys = columns.read_keys(table[name], table["timer"])
        codes = 2 * codes + (read_integers(table["replayed"]) == 1)
        both = [(*key, replayed) for key in keys for replayed in (False, True)]
        return Tally.of(codes, both, read_integers(table["duration_ns"]))

    def kernels(self) -> Tallies:
        yield "kernels", (tally := self._kernels_by("full_name"))
        self._note_names()
        if any(timer == "host" for _, timer, _ in tally.keys):
            self._found.nested = own_time.nested_ns(self._part.table("launches", own_time.COLUMNS))

    def short_kernels(self) -> Tallies:
        yield "short_kernels", self._kernels_by("name")

    def mangled_kernels(self) -> Tallies:
        yield "mangled_kernels", self._kernels_by("symbol")

    def copies(self) -> Tallies:
        table = self._part.table("copies", ["kind", "duration_ns", "bytes"])
        yield "copy_times", tally_by(table, "kind", "duration_ns")
        yield "copy_sizes", tally_by(table, "kind", "bytes")

    def api(self) -> Tallies:
        table = self._part.table("api", ["name", "duration_ns"])
        yield "api", tally_by(table, "name", "duration_ns", api_name)

    def versioned_api(self) -> Tallies:
        table = self._part.table("api", ["name", "duration_ns"])
        yield "versioned_api", tally_by(table, "name", "duration_ns")

    def regions(self) -> Tallies:
        table = all_regions(self._part, ["path", "host_ns", "gpu_ns"])
        yield "region_host", tally_by(table, "path", "host_ns")
        yield "region_gpu", tally_by(table, "path", "gpu_ns")

    @cached_property
    def _spans(self) -> tuple[Spans, Array, list[tuple[str, str]]]:
        spans = Spans(self._part)
        codes, keys = columns.read_keys(spans.domain, spans.name, spans.style)
        return spans, codes, [(f"{domain}:{name}", style) for domain, name, style in keys]

    def ranges(self) -> Tallies:
        spans, codes, keys = self._spans
        yield "ranges", Tally.of(codes, keys, spans.duration_ns)

    def projections(self) -> Tallies:
        spans, codes, keys = self._spans
        codes = np.where(spans.work.projected_ns == NULL, -1, codes)
        parents, depths = spans.nesting
        for name, values in {
            "projected": spans.work.projected_ns,
            "projected_ranges": spans.duration_ns,
            "operations": spans.work.operations,
            "depths": depths,
            "children": np.bincount(parents[codes >= 0] + 1, minlength=len(spans) + 1)[1:],
        }.items():
            yield name, Tally.of(codes, keys, values)

    def memory(self) -> None:
        self._found.memory = peaks(self._part.table("allocations"))

    def callers(self) -> None:
        self._note_names()
        self._found.causes = [*causes(self._part), *unrecorded_causes(self._part)]
