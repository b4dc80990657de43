"""Gives each chosen launch every metric that can be known of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.company import Company
from kernelprof.analysis.framework import caller_of, framework
from kernelprof.analysis.identity import matching
from kernelprof.analysis.instruction_sums import shape_of
from kernelprof.analysis.sampled import Choice
from kernelprof.hardware import derived, launch_metrics
from kernelprof.hardware.metric_names import DURATION
from kernelprof.model.compiled import CompiledKernel
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.library import LibraryKernel, library_kernel
from kernelprof.model.lines import KernelLines
from kernelprof.model.setting import UNKNOWN, Setting

#: Two launches whose times differ by more than this did different work.
SAME_WORK_RATIO = 1.5

_RESOURCES = ("registers_per_thread", "shared_bytes", "active_blocks_per_sm")
_UNKNOWN_SHAPE = (0, 0, 0)
# Older versions of Nsight Compute give Ada's tensor pipe the name that it has on other chips.
_ADA_TENSOR = "sm__pipe_tensor_cycles_active_v2"


class Sample(NamedTuple):
    """One launch, with every metric that is known of it."""

    metrics: dict[str, float]
    capability: tuple[int, int] | None
    row: int | None = None
    #: Its declared bytes over its time, in percent of the DRAM's peak.
    declared_load: float | None = None
    #: It was replayed for counters, and none has a value.
    failed: bool = False
    setting: Setting = UNKNOWN
    #: The kernel's measured lines, and whether they are of launches of this grid and block.
    lines: KernelLines | None = None
    has_own_lines: bool = False


class Kernel(NamedTuple):
    name: str | None
    language: Language
    launches: int
    total_ns: float | None
    samples: list[Sample]
    #: The share of the kernel's time that each sample stands for.
    weights: list[float]
    #: Indexes the sample that the diagnosis describes.
    typical: int
    code: CompiledKernel | None = None
    full_name: str | None = None
    library: LibraryKernel | None = None
    #: The framework that calls it, if it is a library's.
    caller: Language | None = None

    @property
    def wording(self) -> Language:
        """The language of the code in which a fix is made."""
        return self.caller or self.language


@dataclass
class Gaps:
    """The names of the kernels that lack something, by what they lack."""

    counters: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    some_counters: list[str] = field(default_factory=list)
    follow_up: list[str] = field(default_factory=list)
    same_work: list[str] = field(default_factory=list)


class LaunchValues:
    def __init__(self, analysis: Analysis, wanted: Sequence[str]) -> None:
        """Looks up only the counters that are `wanted`."""
        self.gaps = Gaps()
        self._analysis, self._facts = analysis, analysis.facts
        self._lines: dict[str, dict[Any, KernelLines]] = {}
        counters = self._facts.counters
        self._devices = {device.index: device for device in self._facts.devices}
        column_of = {name: column for column, name in enumerate(counters.names)}
        spelt = derived.find(wanted, column_of)
        for name in wanted:
            older = name.replace("_v2", "")
            if name.startswith(_ADA_TENSOR) and older in column_of:
                spelt.setdefault(name, older)
        self._names = list(spelt)
        self._values = counters.values.take([column_of[name] for name in spelt.values()], axis=1)
        self._is_measured = derived.is_measured(self._values)
        self._value_row = {row: own for own, row in enumerate(counters.launches.tolist())}

    def kernels(self, globs: Sequence[str], language: Language | None) -> Iterator[Kernel]:
        """The GPU kernels that match any of `globs`, if there are any."""
        choices = {choice.kernel: choice for choice in self._analysis.chosen_launches}
        chosen = matching(list(choices), globs)
        self._lines = self._analysis.lines.by_shape(chosen)
        for kernel in chosen:
            known = self._facts.languages.get(kernel.name)
            known = known or language_of_symbol((*kernel.symbols, kernel.name)[0])
            is_own = kernel.name in self._facts.sources or known == "numba"
            caller = self._analysis.chosen_records[choices[kernel].rows[0]]["caller"]
            library = None if is_own else library_kernel(kernel.full_name, caller)
            found = self._kernel(choices[kernel], language or known or "cuda", library)
            if library:
                found = found._replace(
                    caller=language or caller_of(library.library, self._framework)
                )
            yield found

    @cached_property
    def _framework(self) -> Language:
        return framework(self._analysis)

    def _kernel(self, choice: Choice, language: Language, library: LibraryKernel | None) -> Kernel:
        name, full_name = choice.kernel.shown, choice.kernel.full_name
        setting = Setting(code=self._facts.compiled.get(full_name), library=library)
        if choice.failed:
            self.gaps.failed.append(name)
        elif choice.lacks_counters:
            (self.gaps.some_counters if choice.rows[1:] else self.gaps.counters).append(name)
        samples = [self._sample(name, row, row in choice.failed, setting) for row in choice.rows]
        if lines := self._lines.get(full_name):
            samples = [self._with_lines(sample, lines) for sample in samples]
        return Kernel(
            name,
            language,
            choice.launches,
            choice.total_ns,
            samples,
            choice.weights,
            choice.typical,
            setting.code,
            full_name,
            library,
        )

    def _with_lines(self, sample: Sample, by_shape: dict[Any, KernelLines]) -> Sample:
        record = self._analysis.chosen_records[sample.row or 0]
        own = by_shape.get(shape_of(record["grid"], record["block"]))
        return sample._replace(lines=own or next(iter(by_shape.values())), has_own_lines=bool(own))

    def _measured(self, row: int) -> dict[str, float]:
        if (own := self._value_row.get(row)) is None:
            return {}
        cells = zip(self._names, self._values[own].tolist(), strict=True)
        return dict(compress(cells, self._is_measured[own].tobytes()))

    def _sample(self, name: str, row: int, has_failed: bool, setting: Setting) -> Sample:
        records, follow_ups = self._analysis.chosen_records, self._facts.counters.follow_ups
        record, metrics = records[row], self._measured(row)
        duration = record["duration_ns"]
        if row in follow_ups:
            if (later := follow_ups[row]) is None:
                self.gaps.follow_up.append(name)
            elif _is_same_work(duration, records[later]["duration_ns"]):
                metrics = self._measured(later) | metrics
            else:
                self.gaps.same_work.append(name)
        if duration:
            metrics.setdefault(DURATION, float(duration))
        device = self._devices.get(record["device"])
        grid, block = (tuple(record[shape] or _UNKNOWN_SHAPE) for shape in ("grid", "block"))
        resources = (None if (record[it] or 0) < 0 else record[it] for it in _RESOURCES)
        launch_metrics.add_launch_values(metrics, device, grid, block, *resources)
        derived.complete(metrics, device.memory_bandwidth if device else None)
        declared = None
        if device and device.memory_bandwidth and duration and record["bytes"]:
            declared = 100 * (record["bytes"] / duration * 1e9) / device.memory_bandwidth
        capability = device.compute_capability if device else None
        has_company, in_graph = self._analysis.chosen_company.get(row, Company())
        setting = setting._replace(device=device, has_company=has_company, in_graph=in_graph)
        return Sample(metrics, capability, row, declared, has_failed, setting)


def _is_same_work(first_ns: int | None, later_ns: int | None) -> bool:
    if first_ns is None or later_ns is None:
        return False
    return first_ns / SAME_WORK_RATIO <= later_ns <= first_ns * SAME_WORK_RATIO
