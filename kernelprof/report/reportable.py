"""Gives a result its HTML file and its display in a notebook. Nothing heavy loads until then."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from kernelprof.common.errors import checked_path

if TYPE_CHECKING:
    from kernelprof.report.html.page import Budget, Page


def reopening(path: Path, rank: int | None, window: int | None) -> str:
    """The command that reports that part of a file, from the current folder."""
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    words = ["kernelprof", "report", f"./{path}" if str(path).startswith("-") else str(path)]
    for flag, number in (("--rank", rank), ("--window", window)):
        words += [flag, str(number)] * (number is not None)
    return shlex.join(words)


class Reportable:
    def _page(self, budget: Budget) -> Page:
        raise NotImplementedError

    def _is_finished(self) -> bool:
        return True

    def _as_text(self) -> str:
        return repr(self)

    def report(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write it as one HTML file, which needs no network."""
        from kernelprof.formats.writing import check_file_target
        from kernelprof.report.html import page

        check_file_target(target := checked_path(path), overwrite)
        page.write(self._page(page.FILE), target)

    def _repr_html_(self) -> str | None:
        if not self._is_finished():
            return None
        from kernelprof.report.html import page

        return page.framed(self._page(page.NOTEBOOK), self._as_text())
