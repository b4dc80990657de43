"""GPU time by line, operator or region as users get it: to print, and as plain values."""

import functools
import io
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.common.lookup import NamedList
from kernelprof.common.units import duration
from kernelprof.formats.source_text import SourceFolder, lines_of, read_source
from kernelprof.model.attribution import UNATTRIBUTED, LineRow, Row
from kernelprof.report.terminal.attribution import print_rows
from kernelprof.report.terminal.console import console_for

_RECORD_THEM = "`kernelprof run` records them, as does kp.profile(callers=True)"
_NONE = {
    "line": f"This profile has no Python stacks. {_RECORD_THEM}, or torch.profiler with "
    "with_stack=True.",
    "operator": f"This profile has no operators of PyTorch's or CuPy's. {_RECORD_THEM}.",
    "region": "No GPU work lies in a region or a range.",
}
_MOST_PRINTED = 20


class Attributed(NamedList[Row]):
    """The rows of one `grouping`, largest first; print it.

    They add up to `total_ns`, the time of all kernels, copies and memsets. By line, `functions` has
    each function's own and inclusive time. `notes` says what the profile could not tell.
    """

    def __init__(
        self, analysis: Analysis, grouping: str, folder: SourceFolder | None = None
    ) -> None:
        attribution = analysis.attribution
        rows = attribution.by(grouping)
        rows = list(_with_source(rows, folder)) if folder else rows
        super().__init__(grouping, {row.name: row for row in rows})
        self.grouping, self.total_ns = grouping, attribution.total_ns
        self.functions = list(attribution.functions) if grouping == "line" else []
        self.notes = list(self._notes(analysis))

    def _notes(self, analysis: Analysis) -> Iterator[str]:
        if not any(row.is_attributed for row in self):
            yield _NONE[self.grouping] if len(self) else "No GPU work was timed."
        elif any(row.name == UNATTRIBUTED for row in self):
            yield (
                f"{duration(self[UNATTRIBUTED].gpu_ns)} is unattributed: its API call has no "
                f"{self.grouping}, or is not in the profile."
            )
        if self.grouping != "region" and (replay_ns := sum(row.replay_ns for row in self)):
            yield (
                f"{duration(replay_ns)} ran in CUDA graphs whose capture is not in the profile, "
                "and counts for the call that replayed them."
            )
        if self.grouping == "line" and analysis.attribution.knows_only_functions:
            yield (
                "This trace has functions, not the lines in them: each row is a whole function. "
                "`kernelprof run` records the very lines."
            )

    def to_dict(self) -> dict[str, Any]:
        """The rows as plain values, for JSON."""
        functions = (
            {"functions": list(map(asdict, self.functions))} if self.grouping == "line" else {}
        )
        return {
            "by": list(map(asdict, self)),
            "total_ns": self.total_ns,
            **functions,
            "notes": self.notes,
        }

    def print(self, console: Console, top: int | None) -> None:
        print_rows(console, self.grouping, self, self.functions, self.notes, top)

    def __repr__(self) -> str:
        self.print(console_for(text := io.StringIO()), _MOST_PRINTED)
        return text.getvalue().strip("\n")


def _with_source(rows: Sequence[Row], folder: SourceFolder) -> Iterator[Row]:
    @functools.cache
    def lines(file: str) -> list[str]:
        found = folder.candidates(file)
        return lines_of(read_source(found[0]) or "") if len(found) == 1 else []

    for row in rows:
        if isinstance(row, LineRow) and row.file and row.line and not row.text:
            row = replace(
                row, text="".join(lines(row.file)[row.line - 1 : row.line]).strip() or None
            )
        yield row
