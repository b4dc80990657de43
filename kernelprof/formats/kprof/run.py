"""A live run's claim on a `.kprof`, which the ranks and workers of one job share."""

import contextlib
import hashlib
import json
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kernelprof.common.errors import UsageError
from kernelprof.formats.kprof import layout, locks
from kernelprof.formats.kprof.command_line import without_secrets
from kernelprof.formats.writing import draft_beside, explaining, real_path, write_json
from kernelprof.model.notice import Notice

# Each launcher's variable for the rank (as in csrc/process.cpp), for the number of ranks, and
# those that tell one of its jobs from another.
_LAUNCHERS = {
    "RANK": ("WORLD_SIZE", "TORCHELASTIC_RUN_ID", "MASTER_PORT"),
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
    "PMI_RANK": ("PMI_SIZE", "PMI_JOBID"),
    "SLURM_PROCID": ("SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID", "SLURM_STEP_ID"),
}
_IN_THE_MANIFEST = ("command", "host", "ranks", "launch", "started_ns")


@dataclass(frozen=True)
class RunFacts:
    """The content of runs/RUN.json. Every field has a default, as the file begins empty."""

    command: list[str] = field(default_factory=list)
    host: str | None = None
    rank: int | None = None
    ranks: int | None = None
    launch: str | None = None
    started_ns: int | None = None
    toolkit: str = "host"
    notices: tuple[Notice, ...] = ()
    ended: bool = False
    #: How the program ended, if not well. It completes a sentence that begins "the program".
    failure: str | None = None


class Launcher(NamedTuple):
    rank: int | None = None
    ranks: int | None = None
    #: A digest, as a profile holds no environment variable.
    launch: str | None = None

    @property
    def is_one_of_many(self) -> bool:
        return bool(self.rank or (self.ranks or 0) > 1)


def launcher() -> Launcher:
    def number(variable: str) -> int | None:
        text = os.environ.get(variable, "")
        return int(text) if text.isdecimal() and len(text) < 10 else None

    for variable, of_job in _LAUNCHERS.items():
        if (rank := number(variable)) is not None:
            digest = hashlib.sha256(ascii(list(map(os.environ.get, of_job))).encode())
            return Launcher(rank, number(of_job[0]), digest.hexdigest()[:12])
    return Launcher()


def _has_our_rank(pid: int) -> bool:
    ours = {os.fsencode(f"{name}={os.environ[name]}") for name in _LAUNCHERS if name in os.environ}
    try:
        return ours <= set(Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))
    except OSError:
        return False


class RunRecord:
    """One `kernelprof run` or `profile(output=)`. It is live from construction until `release`."""

    def __init__(self, folder: Path, command: Sequence[str], overwrite: bool) -> None:
        self.folder = folder.absolute()
        if folder.suffix == ".zip":
            raise UsageError(
                f"records stream to a folder, not to {folder}; save() can zip it after"
            )
        processes = sys.modules.get("multiprocessing")
        parent = processes.parent_process() if processes else None
        # A worker of a rank is not a rank.
        self.launcher = Launcher() if parent and _has_our_rank(parent.pid) else launcher()
        host, rank = socket.gethostname(), self.launcher.rank
        if rank is not None:
            self.name, self._job = f"rank-{rank}", "ranks"
        elif parent:
            self.name, self._job = f"pid-{os.getpid()}", f"{host}:{parent.pid}"
        else:
            self.name, self._job = layout.MAIN_RUN, f"{host}:{os.getpid()}"
        self._facts = RunFacts(without_secrets(command), host, *self.launcher, time.time_ns())
        with explaining(folder), locks.alone_in(real_path(self.folder).parent):
            if os.path.lexists(self.folder) or not self._create():
                self._claim(overwrite)
            self._lock = locks.Held(layout.lock_of(self.folder, self.name))
            self.spools.mkdir(parents=True, exist_ok=True)

    @property
    def spools(self) -> Path:
        return self.folder / layout.SPOOLS / self.name

    def _file(self, run: str) -> Path:
        return self.folder / layout.RUNS / f"{run}.json"

    def _write_manifest(self, folder: Path) -> None:
        shared = {name: getattr(self._facts, name) for name in _IN_THE_MANIFEST}
        layout.write_manifest(folder, job=self._job, **shared)

    def _create(self) -> bool:
        """Creates the folder atomically. Returns False if another process created it first."""
        draft = draft_beside(self.folder)
        try:
            self._write_manifest(draft)
            write_json(draft / layout.RUNS / f"{self.name}.json", asdict(self._facts))
            with contextlib.suppress(OSError):
                draft.rename(self.folder)
            return not draft.exists()
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _claim(self, overwrite: bool) -> None:
        joins = (layout.read_manifest(self.folder) or {}).get("job") == self._job
        if joins:
            self._make_room(overwrite)
        else:
            layout.check_target(self.folder, overwrite)
            if not layout.is_vacant(self.folder):
                layout.remove_runs(self.folder)
        self._write_manifest(self.folder)
        self._file(self.name).parent.mkdir(exist_ok=True)
        try:
            with self._file(self.name).open("x") as file:
                json.dump(asdict(self._facts), file)
        except FileExistsError:
            raise UsageError(
                f"{self.folder} has the records of {self.name.replace('-', ' ')} already. To "
                "replace them, pass overwrite=True or --force"
            ) from None

    def _make_room(self, overwrite: bool) -> None:
        """Refuses a folder that another job is using, and removes the runs that this replaces."""
        live = layout.live_runs(self.folder)
        for run in live:
            theirs = json.loads(self._file(run).read_bytes())
            if run == self.name or theirs.get("launch") != self.launcher.launch:
                raise layout.in_use(self.folder)
        if overwrite:
            runs = (run for run in layout.runs_in(self.folder) if run not in live)
            if outdated := list(filter(self._replaces, runs)):
                layout.remove_runs(self.folder, outdated)

    def _replaces(self, run: str) -> bool:
        """Whether that run is outdated: this one, a worker of it, or a rank that the job lost."""
        rank, ranks = run.removeprefix("rank-"), self.launcher.ranks
        surplus = ranks is not None and rank.isdecimal() and int(rank) >= ranks
        return self.name in (run, layout.MAIN_RUN) or surplus

    def describe(
        self,
        toolkit: str,
        notices: Iterable[Notice],
        ended: bool = False,
        failure: str | None = None,
    ) -> None:
        facts = replace(
            self._facts, toolkit=toolkit, notices=tuple(notices), ended=ended, failure=failure
        )
        write_json(self._file(self.name), asdict(facts))

    def release(self) -> None:
        for folder in (self.spools, self.spools.parent):
            with contextlib.suppress(OSError):  # it is not empty
                folder.rmdir()
        self._lock.release()
