"""The user's handle on a recording."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

from kernelprof.common.errors import checked_path, unknown_name
from kernelprof.common.lookup import NamedList, NameMap, matches
from kernelprof.report.reportable import Reportable

# Analysis and presentation are imported on first use, which spares a program that only records.
if TYPE_CHECKING:
    from kernelprof.analysis.analysis import Analysis
    from kernelprof.analysis.memory import DeviceMemory
    from kernelprof.analysis.records import Records
    from kernelprof.benchmarking.tune_result import Tuning
    from kernelprof.model.attribution import Communication
    from kernelprof.model.cpu import CpuProfile
    from kernelprof.model.device import Device
    from kernelprof.model.language import Language
    from kernelprof.model.notice import Notice
    from kernelprof.model.statistics import (
        ApiStatistics,
        CopyStatistics,
        KernelStatistics,
        RegionStatistics,
    )
    from kernelprof.report.attribution import Attributed
    from kernelprof.report.html.page import Budget, Page
    from kernelprof.report.lines import MeasuredLines
    from kernelprof.rules.advice import Advice


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


class Profile(Reportable):
    """What `profile` measured or `load` read."""

    def __init__(self, analysis: Analysis | None = None, command: str | None = None) -> None:
        """`command` reports the file that it was read from."""
        self._finished, self._command = analysis, command

    @property
    def _analysis(self) -> Analysis:
        assert self._finished is not None
        return self._finished

    def _inspected(self) -> Analysis:
        """Adds the code of the decorated kernels, which a live profile must first compile."""
        return self._analysis

    @property
    def toolkit(self) -> str:
        """What measured it: "cupti", "event", "host", or another tool: "ncu", "nsys", "pytorch"."""
        return self._analysis.facts.toolkit

    @property
    def devices(self) -> list[Device]:
        return list(self._analysis.facts.devices)

    @property
    def warnings(self) -> list[str]:
        """What to distrust, and why a better toolkit was passed over."""
        return list(self._analysis.facts.warnings)

    @property
    def notices(self) -> list[Notice]:
        """The `warnings` for programs: each has a `code` beside its `message`."""
        return list(self._analysis.facts.notices)

    @property
    def complete(self) -> bool:
        """False if the program failed or its records were cut off; `warnings` says which."""
        return self._analysis.facts.complete

    @property
    def tuning(self) -> Tuning | None:
        """The outcome of `tune`, if that is what was saved."""
        from kernelprof.benchmarking.tune_result import Tuning

        return Tuning(self._analysis.recording()) if self._analysis.facts.tuning else None

    @property
    def dropped_records(self) -> int:
        return self._analysis.facts.dropped_records

    @property
    def records(self) -> Records:
        from kernelprof.analysis.records import Records

        return Records(self._analysis)

    @property
    def kernels(self) -> NamedList[KernelStatistics]:
        """GPU kernels, largest total first, then CPU kernels likewise; one per full name."""
        kernels = self._analysis.kernels
        return NamedList("kernel", kernels.statistics, kernels.find)

    @property
    def copies(self) -> NamedList[CopyStatistics]:
        """The statistics of each kind of copy, such as "HtoD" or "memset"."""
        return NamedList("kind of copy", self._analysis.copies)

    @property
    def api(self) -> NamedList[ApiStatistics]:
        """Host time in each function of the CUDA runtime and driver, largest total first."""
        return NamedList("API function", self._analysis.api)

    @property
    def memory(self) -> list[DeviceMemory]:
        """The peak of each process on each device, largest first; it needs `memory=True`."""
        return list(self._analysis.memory)

    @property
    def communication(self) -> list[Communication]:
        """The time in collectives of each process on each device, and how much nothing hides."""
        return list(self._analysis.communication)

    @property
    def cpu(self) -> CpuProfile | None:
        """The vector units that CPU time went to, by kernel and region; it needs `cpu=True`."""
        return self._analysis.facts.cpu

    @property
    def regions(self) -> NameMap[RegionStatistics]:
        return NameMap("region", self._analysis.regions.statistics)

    def __getitem__(self, name: str) -> KernelStatistics:
        """The statistics of exactly this kernel, specialisation or decorated function."""
        kernels = (analysis := self._analysis).kernels
        # A call hides the kernels of its own name, its parts.
        if found := kernels.calls.get(name) or kernels.find(name):
            return found
        hint = ""
        if name in analysis.regions.statistics:
            hint = f"It is a region: use regions[{name!r}]."
        elif analysis.facts.toolkit in ("event", "host"):
            hint = f"The {analysis.facts.toolkit} toolkit sees only what is decorated."
        raise unknown_name("kernel", str(name), kernels.statistics | kernels.calls, hint)

    def __contains__(self, name: object) -> bool:
        kernels = self._analysis.kernels
        return isinstance(name, str) and bool(name in kernels.calls or kernels.find(name))

    def __iter__(self) -> Iterator[str]:
        kernels = self._analysis.kernels
        return iter(dict.fromkeys([*kernels.namesakes, *kernels.calls]))

    def find(self, glob: str) -> list[KernelStatistics]:
        """The kernels and decorated functions that match by any name, or by a symbol."""
        kernels = self._analysis.kernels
        chosen = {kernel.shown for kernel in kernels.identities if kernel.matches(glob)}
        chosen |= {name for name in kernels.calls if matches(glob, [name])}
        return [k for name, k in (kernels.statistics | kernels.calls).items() if name in chosen]

    def sql(self, query: str) -> Any:
        """The result of one SELECT, in DuckDB's SQL, as a `pyarrow.Table`.

        The tables are those of `to_arrow`, and `counters`, which joins `launches` by `launch`.
        """
        from kernelprof.analysis import sql

        with sql.query(self._analysis, query) as result:
            return result.read_all()

    def advice(
        self,
        kernel: str | Iterable[str] = (),
        rule: str | Iterable[str] = (),
        language: Language | None = None,
        *,
        timeline: bool = True,
    ) -> Advice:
        """What bounds each kernel and, with `timeline`, the program, and what to change; print it.

        `kernel` (globs) and `rule` (names) narrow it. `language` is that of the fixes ("numba",
        "cupy", "triton" or "cuda"), if not each kernel's own.
        """
        from kernelprof.rules.engine import advise

        return advise(self._inspected(), _listed(kernel), _listed(rule), language, timeline)

    def lines(
        self,
        kernel: str | Iterable[str] = (),
        *,
        launch: int | None = None,
        source: str | os.PathLike[str] | None = None,
    ) -> MeasuredLines:
        """Each source line's share of the samples, and the share that it caused; print it.

        It needs `lines=True`, or a report of Nsight Compute's with source counters. `kernel`
        (globs) narrows it, and so does `launch`, an index into `records`. `source` is a folder in
        which to look for files whose text the profile lacks.
        """
        from kernelprof.formats.source_text import SourceFolder
        from kernelprof.report.lines import MeasuredLines

        folder = None if source is None else SourceFolder(checked_path(source))
        return MeasuredLines(self._analysis.lines.of_kernels(_listed(kernel), launch, folder))

    def by(self, grouping: str, *, source: str | os.PathLike[str] | None = None) -> Attributed:
        """GPU time by the "line", the "operator" or the "region" that asked for it; print it.

        A live profile needs `callers=True` for the first two. `source` is a folder in which to look
        for files whose text the profile lacks.
        """
        from kernelprof.formats.source_text import SourceFolder
        from kernelprof.report.attribution import Attributed

        folder = None if source is None else SourceFolder(checked_path(source))
        return Attributed(self._analysis, grouping, folder)

    def summary(self, file: TextIO | None = None) -> None:
        """Print where the time went, to standard output unless `file` is given."""
        from kernelprof.report.terminal.console import console_for
        from kernelprof.report.terminal.summary import print_summary

        print_summary(console_for(file), self._analysis)

    def to_arrow(self, table: str = "launches") -> Any:
        """A `pyarrow.Table` of launches, copies, regions, ranges, api or allocations."""
        analysis = self._analysis
        rows = analysis.table(table)
        if table == "launches":
            return rows.append_column("metrics", analysis.facts.counters.to_column(len(rows)))
        return rows

    def to_pandas(self, table: str = "launches") -> Any:
        """The table of `to_arrow` as a DataFrame, with a column for each metric."""
        from kernelprof.export.dataframe import to_dataframe

        analysis = self._analysis
        counters = analysis.facts.counters if table == "launches" else None
        return to_dataframe(analysis.table(table), counters)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Store it as a folder, by custom NAME.kprof, or as one file if the name ends in .zip."""
        from kernelprof.formats.kprof.writer import save

        save(self._inspected().recording(), checked_path(path), overwrite)

    def _as_text(self) -> str:
        self.summary(text := io.StringIO())
        return text.getvalue()

    def _page(self, budget: Budget) -> Page:
        from kernelprof.report.html.profile_page import profile_page

        return profile_page(self._inspected(), budget, "Profile", command=self._command)

    def __repr__(self) -> str:
        return f"<Profile of {len(self.records):,} records, by the {self.toolkit} toolkit>"
