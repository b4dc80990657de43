"""What `tune` answers."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import numpy as np

from kernelprof.benchmarking.grid import data_frame, with_figures
from kernelprof.formats.kprof.writer import save
from kernelprof.model.recording import Recording
from kernelprof.model.tuning import Candidate, Standing
from kernelprof.report.reportable import Reportable
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.tuning import print_tuning

if TYPE_CHECKING:
    from kernelprof.report.html.page import Budget, Page


class Rejection(NamedTuple):
    params: dict[str, Any]
    reason: str


class Tuning(Reportable):
    """The outcome of a search. `candidates` has them all, best first. It prints as a table."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.candidates = recording, list(recording.tuning)

    def _of(self, standing: Standing) -> list[Candidate]:
        return [it for it in self.candidates if it.standing == standing]

    @property
    def best(self) -> dict[str, Any] | None:
        """The parameters that won; None if no candidate could be timed."""
        return next((dict(it.params) for it in self._of("best")), None)

    @property
    def ties(self) -> list[dict[str, Any]]:
        """The other parameters that could not be told from the best."""
        return [dict(it.params) for it in self._of("tie")]

    @property
    def rejected(self) -> list[Rejection]:
        return [Rejection(dict(it.params), str(it.reason)) for it in self._of("rejected")]

    @property
    def warnings(self) -> list[str]:
        return list(self.recording.warnings)

    def to_dicts(self) -> list[dict[str, Any]]:
        """The parameters and the figures of each candidate, as `Sweep.to_dicts` gives them."""
        rows = []
        for candidate in self.candidates:
            figures = dict(vars(candidate))
            figures["ci_low_ns"], figures["ci_high_ns"] = figures.pop("ci_ns") or (None, None)
            figures["ratio_low"], figures["ratio_high"] = figures.pop("ratio_ci") or (None, None)
            rows.append(with_figures(figures.pop("params"), figures))
        return rows

    def to_pandas(self) -> Any:
        return data_frame(self.to_dicts())

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Stores it with the winner's benchmark. `load(path).tuning` gives it back."""
        stored = tuple(
            replace(it, params={str(name): _plain(value) for name, value in it.params.items()})
            for it in self.candidates
        )
        save(replace(self.recording, tuning=stored), Path(path), overwrite)

    def summary(self, file: TextIO | None = None) -> None:
        """Print it, to standard output unless `file` is given."""
        print_tuning(console_for(file), self.recording)

    def _page(self, budget: "Budget") -> "Page":
        from kernelprof.report.html.result_pages import tuning_page

        return tuning_page(self.recording, budget)

    def __repr__(self) -> str:
        self.summary(text := io.StringIO())
        return text.getvalue().rstrip()


def _plain(value: Any) -> Any:
    """Keeps what JSON can hold, and the text of anything else."""
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    is_plain = type(value) in (str, int, bool, type(None))
    return value if is_plain or (type(value) is float and np.isfinite(value)) else str(value)
