"""The user's handle on a recording."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from kernelprof.model.errors import UsageError, unknown_name
from kernelprof.model.lookup import NamedList, NameMap, matches

# Arrow, Rich and the native core are imported where they are needed: starting a profile needs
# neither of the first two, and reading a file must work without the last.
if TYPE_CHECKING:
    from kernelprof.capture.session import Session
    from kernelprof.model.advice import Advice
    from kernelprof.model.device import Device
    from kernelprof.model.language import Language
    from kernelprof.model.recording import Recording
    from kernelprof.model.records import Records
    from kernelprof.model.statistics import (
        CopyStatistics,
        KernelStatistics,
        Overview,
        RegionStatistics,
    )

_TABLES = ("launches", "copies", "regions")


def _table(recording: Recording, name: str) -> Any:
    if name not in _TABLES:
        raise unknown_name("table", str(name), _TABLES)
    return getattr(recording, name)


class Profile:
    """What `profile` measured or `load` read."""

    def __init__(self, recording: Recording | None = None) -> None:
        self._overview_of_end: Overview | None = None
        self._loaded = recording

    def _read(self) -> Overview:
        from kernelprof.model.statistics import Overview

        if self._overview_of_end is None:
            assert self._loaded is not None
            self._overview_of_end = Overview(self._loaded)
        return self._overview_of_end

    @property
    def toolkit(self) -> str:
        """What measured it: "cupti", "event" or "host", or "ncu" for Nsight Compute."""
        return self._read().recording.toolkit

    @property
    def devices(self) -> list[Device]:
        return list(self._read().recording.devices)

    @property
    def warnings(self) -> list[str]:
        """What to distrust, and why a better toolkit was passed over."""
        return list(self._read().recording.warnings)

    @property
    def dropped_records(self) -> int:
        return self._read().recording.dropped_records

    @property
    def records(self) -> Records:
        from kernelprof.model.records import Records

        return Records(self._read().recording)

    @property
    def kernels(self) -> NamedList[KernelStatistics]:
        """GPU kernels, largest total first, then CPU kernels likewise."""
        return NamedList("kernel", self._read().kernels)

    @property
    def copies(self) -> NamedList[CopyStatistics]:
        """By kind, such as "HtoD" or "memset"."""
        return NamedList("kind of copy", self._read().copies)

    @property
    def regions(self) -> NameMap[RegionStatistics]:
        return NameMap("region", self._read().regions)

    def __getitem__(self, name: str) -> KernelStatistics:
        """The statistics of exactly this kernel or decorated function."""
        overview = self._read()
        if name in overview.by_name:
            return overview.by_name[name]
        hint = ""
        if name in overview.regions:
            hint = f"It is a region: use regions[{name!r}]."
        elif overview.recording.toolkit in ("event", "host"):
            hint = f"The {overview.recording.toolkit} toolkit sees only what is decorated."
        raise unknown_name("kernel", str(name), overview.by_name, hint)

    def __contains__(self, name: object) -> bool:
        return name in self._read().by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._read().by_name)

    def find(self, glob: str) -> list[KernelStatistics]:
        """The kernels whose name, or one of whose symbols, matches."""
        return [
            kernel
            for kernel in self._read().by_name.values()
            if matches(glob, (kernel.name, *kernel.symbols))
        ]

    def advice(
        self,
        kernel: str | Iterable[str] = (),
        rule: str | Iterable[str] = (),
        language: Language | None = None,
    ) -> Advice:
        """What bounds each kernel, and what to change; print it.

        `kernel` (globs) and `rule` (names) narrow it. `language` is that of the fixes ("numba",
        "cupy", "triton" or "cuda"), if not each kernel's own.
        """
        from kernelprof.rules.engine import advise

        kernels, rules = (
            [given] if isinstance(given, str) else list(given or ()) for given in (kernel, rule)
        )
        return advise(self._read().recording, kernels, rules, language)

    def summary(self, file: TextIO | None = None) -> None:
        """Print where the time went, to standard output unless `file` is given."""
        from kernelprof.report.summary import print_summary
        from kernelprof.report.terminal import console_for

        print_summary(console_for(file), self._read())

    def to_arrow(self, table: str = "launches") -> Any:
        """A `pyarrow.Table` of "launches", "copies" or "regions"."""
        recording = self._read().recording
        rows = _table(recording, table)
        if table == "launches":
            return rows.append_column("metrics", recording.counters.to_column(len(rows)))
        return rows

    def to_pandas(self, table: str = "launches") -> Any:
        """The same as a DataFrame, with a column for each metric."""
        from kernelprof.formats.dataframe import to_dataframe

        recording = self._read().recording
        counters = recording.counters if table == "launches" else None
        return to_dataframe(_table(recording, table), counters)

    def __repr__(self) -> str:
        return f"<Profile of {len(self.records):,} records, by the {self.toolkit} toolkit>"


class LiveProfile(Profile):
    """A profile of this process. Reading it while it runs waits for the GPU."""

    def __init__(self, start_session: functools.partial[Session]) -> None:
        super().__init__()
        self._start_session = start_session
        self._session: Session | None = None

    def start(self) -> Self:
        if self._session and not self._session.running:
            raise UsageError("this profile has ended; make another with kernelprof.profile()")
        self._session = self._start_session()
        return self

    def stop(self) -> None:
        """Wait for the GPU and end the profile. Stopping twice is harmless."""
        self._started().stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def toolkit(self) -> str:
        return self._started().toolkit

    @property
    def reads_counters(self) -> bool:
        """Whether counters were asked for, and nothing is yet known to stand in their way."""
        return self._started().reads_counters

    def wants_another_launch(self) -> bool:
        """Under metrics="auto": whether some kernel's counters call for one more launch."""
        return None in self._read().recording.counters.follow_ups.values()

    def _started(self) -> Session:
        if self._session is None:
            raise UsageError("this profile has not started: use `with`, or call start()")
        return self._session

    def _read(self) -> Overview:
        from kernelprof.model.statistics import Overview

        session = self._started()
        if session.running:
            return Overview(session.recording())
        self._loaded = self._loaded or session.recording()
        return super()._read()

    def __repr__(self) -> str:
        if self._session is None:
            return "<Profile, not started>"
        return "<Profile, running>" if self._session.running else super().__repr__()


def profile(
    toolkit: str = "auto",
    metrics: str | Iterable[str] | None = None,
    *,
    metric_kernels: str | Iterable[str] | None = None,
    metric_skip: int = 0,
    metric_limit: int | None = 5,
) -> LiveProfile:
    """A profile of this process; use it in a `with` block, or call `start()` and `stop()`.

    `toolkit` is "cupti", "event", "host", or "auto" for the first of them that works. `metrics`
    is a preset or a list of hardware metrics. They are read for the kernels that match the globs
    `metric_kernels`: of each, `metric_skip` launches are passed over, then `metric_limit` (None
    for all) are replayed.
    """
    from kernelprof.capture import options
    from kernelprof.capture.session import Session

    counters = options.check_counters(metrics, metric_kernels, metric_skip, metric_limit)
    return LiveProfile(
        functools.partial(Session, options.check_toolkit(toolkit, counters), counters)
    )


def load(path: str | os.PathLike[str]) -> Profile:
    """Read an Nsight Compute report (`.ncu-rep`), or a CSV export of one."""
    from kernelprof.formats.reader import read

    return Profile(read(Path(path)))
