"""The user's handle on a recording."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TextIO

from kernelprof.common.errors import UsageError, checked_path, unknown_name
from kernelprof.common.lookup import NamedList, NameMap, matches
from kernelprof.report.reportable import Reportable

# Arrow, Rich and the native core are imported where they are needed: starting a profile needs
# neither of the first two, and reading a file must work without the last.
if TYPE_CHECKING:
    from kernelprof.analysis.analysis import Analysis
    from kernelprof.analysis.memory import DeviceMemory
    from kernelprof.analysis.records import Records
    from kernelprof.capture.registry import SeenKernels
    from kernelprof.capture.schedule import Schedule
    from kernelprof.capture.windows import Plan, Windows
    from kernelprof.model.cpu import CpuProfile
    from kernelprof.model.device import Device
    from kernelprof.model.language import Language
    from kernelprof.model.statistics import (
        ApiStatistics,
        CopyStatistics,
        KernelStatistics,
        RegionStatistics,
    )
    from kernelprof.report.html.page import Budget, Page
    from kernelprof.rules.advice import Advice


class Profile(Reportable):
    """What `profile` measured or `load` read."""

    def __init__(self, analysis: Analysis | None = None) -> None:
        self._finished = analysis

    @property
    def _analysis(self) -> Analysis:
        assert self._finished is not None
        return self._finished

    def _inspected(self) -> Analysis:
        """With the code of the decorated kernels, which a live profile must first compile."""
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
    def complete(self) -> bool:
        """False if the program failed or its records were cut off; `warnings` says which."""
        return self._analysis.facts.complete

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
        """By kind, such as "HtoD" or "memset"."""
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
    def cpu(self) -> CpuProfile | None:
        """The vector units that CPU time went to, by kernel and region; it needs `cpu=True`."""
        return self._analysis.facts.cpu

    @property
    def regions(self) -> NameMap[RegionStatistics]:
        return NameMap("region", self._analysis.regions)

    def __getitem__(self, name: str) -> KernelStatistics:
        """The statistics of exactly this kernel, specialisation or decorated function."""
        kernels = (analysis := self._analysis).kernels
        # A call hides the kernels of its own name, its parts.
        if found := kernels.calls.get(name) or kernels.find(name):
            return found
        hint = ""
        if name in analysis.regions:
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

        kernels, rules = (
            [given] if isinstance(given, str) else list(given or ()) for given in (kernel, rule)
        )
        return advise(self._inspected(), kernels, rules, language, timeline)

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
        """The same as a DataFrame, with a column for each metric."""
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

        return profile_page(self._inspected(), budget, "Profile")

    def __repr__(self) -> str:
        return f"<Profile of {len(self.records):,} records, by the {self.toolkit} toolkit>"


class LiveProfile(Profile):
    """A profile of this process. Reading it while it runs waits for the GPU."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan
        self._windows: Windows | None = None
        self._seen: SeenKernels | None = None

    def start(self) -> Self:
        from kernelprof.capture.registry import SeenKernels
        from kernelprof.capture.windows import Windows

        if self._windows and not self._windows.running:
            raise UsageError("this profile has ended; make another with kernelprof.profile()")
        self._windows = Windows(self._plan)
        self._seen = SeenKernels()
        return self

    def step(self) -> None:
        """End a step of the `schedule`. One that ends a window waits for the GPU."""
        self._started().step()

    def stop(self) -> None:
        """Wait for the GPU and end the profile. Stopping twice is harmless."""
        self._stop(None)

    def _stop(self, error: BaseException | None) -> None:
        self._started().stop(error)
        if self._seen:
            self._seen.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stop(error)

    @property
    def toolkit(self) -> str:
        return self._started().toolkit

    @property
    def reads_counters(self) -> bool:
        """Whether counters were asked for, and nothing is yet known to stand in their way."""
        return self._started().reads_counters

    def wants_another_launch(self) -> bool:
        """Under metrics="auto": whether some kernel's counters call for one more launch."""
        return None in self._analysis.facts.counters.follow_ups.values()

    def _is_finished(self) -> bool:
        return self._windows is not None and not self._windows.running

    def _started(self) -> Windows:
        if self._windows is None:
            raise UsageError("this profile has not started: use `with`, or call start()")
        return self._windows

    @property
    def _analysis(self) -> Analysis:
        from kernelprof.analysis.analysis import Analysis

        windows = self._started()
        if windows.running:
            return Analysis.load(windows.sources(), is_running=True)
        self._finished = self._finished or Analysis.load(windows.sources())
        return self._finished

    def _inspected(self) -> Analysis:
        from kernelprof.compiled.launched import with_compiled

        if not self._seen or not self._seen.kernels:
            return self._analysis
        return with_compiled(self._analysis, self._seen.kernels)

    def __repr__(self) -> str:
        if self._windows is None:
            return "<Profile, not started>"
        return "<Profile, running>" if self._windows.running else super().__repr__()


def profile(
    toolkit: str = "auto",
    metrics: str | Iterable[str] | None = None,
    *,
    metric_kernels: str | Iterable[str] | None = None,
    metric_skip: int = 0,
    metric_limit: int | None = 5,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    schedule: Schedule | None = None,
    memory: bool = False,
    callers: bool = False,
    cpu: bool = False,
) -> LiveProfile:
    """A profile of this process; use it in a `with` block, or call `start()` and `stop()`.

    `toolkit` is "cupti", "event", "host", or "auto" for the first of them that works. `metrics`
    is a preset or a list of hardware metrics. They are read for the kernels that match the globs
    `metric_kernels`: of each, `metric_skip` launches are passed over, then `metric_limit` (None
    for all) are replayed.

    Records stream to the folder `output`, if given, where they outlive a crash. With a `schedule`
    only its windows are recorded. `memory` adds device allocations, and `callers` the line that
    made each launch, copy and allocation. `cpu` samples which vector units the CPU uses.
    """
    from kernelprof.capture import options
    from kernelprof.capture.schedule import Schedule
    from kernelprof.capture.session import Tracing
    from kernelprof.capture.windows import Plan

    counters = options.check_counters(metrics, metric_kernels, metric_skip, metric_limit)
    if not isinstance(schedule, Schedule | None):
        raise UsageError(f"schedule must come from kernelprof.schedule(), not be {schedule!r}")
    if cpu:
        from kernelprof.capture.cpu.access import require_extra

        require_extra()
    return LiveProfile(
        Plan(
            options.check_toolkit(toolkit, counters),
            counters,
            Tracing(bool(memory), bool(callers), cpu=bool(cpu)),
            schedule,
            None if output is None else checked_path(output),
            overwrite,
        )
    )


def load(
    path: str | os.PathLike[str], *, rank: int | None = None, window: int | None = None
) -> Profile:
    """Open a profile, with no GPU. Of a large one, no more is read than each query needs.

    It is a `.kprof`, of which one `rank` or `window` may be chosen; an Nsight Systems SQLite
    export; a PyTorch trace; an Nsight Compute report or CSV export; or a folder of such files.
    """
    from kernelprof.analysis.analysis import Analysis
    from kernelprof.formats.reader import sources

    return Profile(Analysis.load(sources(checked_path(path), rank, window)))
