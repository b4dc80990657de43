"""The folder that a live profile streams to."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from kernelprof import _core
from kernelprof.capture.helper import helper_command, helper_environment
from kernelprof.formats.kprof.run import RunRecord
from kernelprof.formats.writing import explaining
from kernelprof.model.notice import Notice

# The profiled program loads NumPy and Arrow only once it reads its profile.
if TYPE_CHECKING:
    from kernelprof.formats.source import Source


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _in_worker(action: Callable[[], object]) -> None:
    if sys.modules["multiprocessing.process"].parent_process():
        action()


def _has_ended(stream: IO[bytes]) -> bool:
    watcher = select.poll()
    watcher.register(stream)
    return bool(watcher.poll(0))


class Output:
    """A helper process turns spools into tables, so that the program's memory stays small.

    If that fails the spools stay, and read as the tables would.
    """

    def __init__(self, folder: Path | None, overwrite: bool) -> None:
        """With no `folder`, spools stay as they are in a temporary one."""
        self._packs = folder is not None
        if folder is None:
            folder = Path(tempfile.mkdtemp(".kprof"))
            removal = weakref.finalize(self, _remove, folder, os.getpid())
            if workers := sys.modules.get("multiprocessing.util"):
                # A forked worker skips the exit handlers, which would otherwise see to it.
                workers.Finalize(self, _in_worker, (removal,), exitpriority=-99)
        self._run = RunRecord(folder, sys.orig_argv, overwrite)
        self._closed: list[str] = []
        #: The helper's output, which ends when it does.
        self._helper: IO[bytes] | None = None

    def spool(self, window: int | None) -> Path:
        suffix = "" if window is None else f"-window-{window}"
        return self._run.spools / f"{_core.process_name()}{suffix}.0.spool"

    def began(self, toolkit: str, notices: list[Notice]) -> None:
        with explaining(self._run.folder):
            self._run.describe(toolkit, notices)

    def closed(self, spool: Path) -> None:
        self._closed += [str(spool)] * self._packs
        if self._helper is None or _has_ended(self._helper):
            self._start_helper()

    def ended(self, toolkit: str, notices: list[Notice], failure: str | None) -> None:
        with contextlib.suppress(OSError):  # on a full disk, the profile stays marked incomplete
            self._run.describe(toolkit, notices, ended=True, failure=failure)
        try:
            while self._helper:
                self._start_helper()
        finally:
            self._run.release()

    def _start_helper(self) -> None:
        """Waits for the last helper, then starts one for the spools that have closed since."""
        if self._helper:
            with self._helper:
                self._helper.read()
        spools, self._closed, self._helper = self._closed, [], None
        if not spools:
            return
        command = helper_command("kernelprof.formats.kprof.writer:finish_closed", *spools)
        with contextlib.suppress(OSError):
            # Through a shell that leaves at once, so that the program's os.wait() never meets it.
            shell = subprocess.Popen(
                ["/bin/sh", "-c", '"$@" &', "sh", *command],
                env=helper_environment(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            shell.wait()
            self._helper = shell.stdout

    def sources(self) -> list[Source]:
        from kernelprof.formats.kprof.reader import sources

        return sources(self._run.folder, run=self._run.name)
