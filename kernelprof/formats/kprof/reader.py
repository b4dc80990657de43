"""Reads a `.kprof`, zipped or not. A process that was never finished is read from its spools."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.common.errors import FormatError, UsageError
from kernelprof.formats import documents
from kernelprof.formats.kprof import layout, parquet_tables
from kernelprof.formats.kprof.files import Entry, Files, files_of
from kernelprof.formats.kprof.process import ProcessFacts
from kernelprof.formats.kprof.run import RunFacts
from kernelprof.formats.parts import Part, Place, concatenate
from kernelprof.formats.source import Source, source_of
from kernelprof.formats.spool.layout import Spool
from kernelprof.formats.spool.reader import pieces, place_of
from kernelprof.model.counters import COUNTERS, CounterTable
from kernelprof.model.notice import Notice, incomplete
from kernelprof.model.recording import (
    TIMERS,
    Recording,
    schema_of,
)

_SPOOL = r"[^.]+\.\d+\.spool"

File = TypeVar("File", bound=Entry)


def by_process(spools: Iterable[File]) -> dict[str, list[File]]:
    """Spools are called PROCESS.N.spool."""
    found: dict[str, list[File]] = {}
    for spool in sorted(spools, key=lambda spool: int(spool.name.split(".")[-2])):
        found.setdefault(spool.name.rsplit(".", 2)[0], []).append(spool)
    return found


@contextlib.contextmanager
def open_spools(entries: Sequence[Entry], files: Files | None = None) -> Iterator[list[Spool]]:
    """`files` are those of a stored profile, which may have come from anywhere."""
    with contextlib.ExitStack() as stack:
        opened = (files.open(entry) if files else entry.open("rb") for entry in entries)
        yield [Spool(stack.enter_context(file), is_own=not files) for file in opened]


def sources(
    path: Path, rank: int | None = None, window: int | None = None, run: str | None = None
) -> list[Source]:
    """Returns a source for every process, or for those of one `rank`, `window` or `run`."""
    with files_of(path) as files:
        root = files.root
        _check_version(path, files.json(root / layout.MANIFEST))
        # Spools first: one that is finished meanwhile is then found among the processes.
        places = dict(_unfinished(files))
        packed = {}
        for entry in files.inside(root / layout.PROCESSES, rf"{layout.RUN_NAME}\.[^.]+\.json"):
            name = entry.name.removesuffix(".json")
            places[name] = _read(files, entry, ProcessFacts).place
            packed[name] = files.version_of(entry)
        runs = {
            entry.name.removesuffix(".json"): _read(files, entry, RunFacts)
            for entry in files.inside(root / layout.RUNS, rf"{layout.RUN_NAME}\.json")
        }
        if not (places or runs):
            raise FormatError(f"{path} is damaged: it lists no process")
        chosen = [
            name
            for name, place in sorted(places.items(), key=lambda item: item[1].order())
            if rank in (None, place.rank)
            and window in (None, place.window)
            and run in (None, name.partition(".")[0])
        ]
        if not chosen and (rank, window) != (None, None):
            raise UsageError(_no_such(path, places.values(), rank, window))
        if rank is not None or run is not None:
            owners = {run, *(name.partition(".")[0] for name in chosen)}
            runs = {name: replace(runs[name], ranks=None) for name in runs if name in owners}
        overall = _of_runs(list(runs.values()), one_window=window is not None)
    open_process = functools.partial(_open_process, path.absolute())
    found = [
        Source(name, functools.partial(open_process, name, packed.get(name)), name in packed)
        for name in chosen
    ]
    return [source_of(overall, str(path)), *found]


def _read(files: Files, entry: Entry, kind: type[documents.Document]) -> documents.Document:
    return documents.convert(files.json(entry), kind, entry.name)


def _check_version(path: Path, manifest: dict[str, Any]) -> None:
    if manifest.get("format") != "kernelprof":
        raise FormatError(f"{path} is not a profile: its {layout.MANIFEST} is another program's")
    if (version := manifest.get("format_version")) not in range(1, layout.FORMAT_VERSION + 1):
        raise FormatError(
            f"{path} has format version {version}, and this kernelprof reads up to "
            f"{layout.FORMAT_VERSION}. Upgrade kernelprof"
        )


def _no_such(path: Path, places: Iterable[Place], rank: int | None, window: int | None) -> str:
    what = "rank" if rank is not None and all(p.rank != rank for p in places) else "window"
    known = sorted({getattr(place, what) for place in places} - {None})
    has = f"its {what}s go from {known[0]} to {known[-1]}" if known else f"it has no {what}s"
    return f"{path} has no {what} {rank if what == 'rank' else window}: {has}"


def _unfinished(files: Files) -> Iterator[tuple[str, Place]]:
    for run in files.inside(files.root / layout.SPOOLS, layout.RUN_NAME):
        for process, entries in by_process(files.inside(run, _SPOOL)).items():
            with contextlib.suppress(FileNotFoundError), open_spools(entries, files) as spools:
                yield f"{run.name}.{process}", place_of(spools)


def _of_runs(runs: list[RunFacts], one_window: bool) -> Recording:
    notices = []
    for run in [] if one_window else runs:
        who = "the program" if run.rank is None else f"rank {run.rank}"
        if failure := run.failure if run.ended else "is still running, or was killed":
            notices.append(incomplete("failed", f"{who} {failure}."))
    complete = not notices
    if len(runs) < (ranks := max((run.ranks or 0 for run in runs), default=0)):
        message = f"The profile has {len(runs):,} of the job's {ranks:,} ranks."
        notices.append(Notice("missing_part", message))
    return Recording(
        toolkit=min((run.toolkit for run in runs), key=TIMERS.index, default="host"),
        notices=(*notices, *(notice for run in runs for notice in run.notices)),
        complete=complete,
        origin_ns=min((run.started_ns for run in runs if run.started_ns is not None), default=None),
    )


@contextlib.contextmanager
def _open_process(path: Path, name: str, version: object) -> Iterator[Part]:
    with files_of(path) as files:
        facts = files.root / layout.PROCESSES / f"{name}.json"
        if version and not (facts.exists() and files.version_of(facts) == version):
            raise FormatError(f"{path} has changed since it was opened; load it again")
        part = None if facts.exists() else _from_spools(files, name)
        yield part or _Process(files, name, _read(files, facts, ProcessFacts))


def _from_spools(files: Files, name: str) -> Recording | None:
    """Reads a process from its spools. Returns None if they have just been packed."""
    run, _, process = name.partition(".")
    entries = by_process(files.inside(files.root / layout.SPOOLS / run, _SPOOL)).get(process)
    with contextlib.suppress(FileNotFoundError), open_spools(entries or [], files) as spools:
        return concatenate(list(pieces(spools))) if spools else None
    return None


class _Process:
    def __init__(self, files: Files, name: str, stated: ProcessFacts) -> None:
        self._files, self._name, self._stated = files, name, stated

    def _open(self, table: str) -> AbstractContextManager[tuple[pa.NativeFile, int]]:
        return self._files.parquet(self._files.root / table / f"{self._name}.parquet")

    def rows(self, name: str) -> int:
        if name not in self._stated.tables:
            return 0
        with self._open(name) as (file, size):
            return parquet_tables.rows(file, size)

    def pieces(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        if name not in self._stated.tables:
            return
        with self._open(name) as (file, size):
            yield from parquet_tables.pieces(file, size, schema_of(name, columns))

    def facts(self) -> Recording:
        return replace(self._stated.recording(), counters=self._counters())

    def _counters(self) -> CounterTable:
        if not (names := self._stated.metrics) or "counters" not in self._stated.tables:
            return CounterTable()
        with self._open("counters") as (file, size):
            stored = parquet_tables.pieces(file, size, COUNTERS)
            cells = pa.concat_tables([COUNTERS.empty_table(), *stored])
        codes, metrics = columns.read_texts(cells["metric"])
        launches, values = columns.read_integers(cells["launch"]), columns.read(cells["value"])
        column_of = {name: column for column, name in enumerate(names)}
        rows = self.rows("launches")
        pa.array(names, pa.string())  # raises for what JSON can spell and UTF-8 cannot
        if len(column_of) < len(names) or ((codes < 0) | (launches < 0) | (launches >= rows)).any():
            raise ValueError("a counter belongs to no launch, or to no one metric")
        table = CounterTable.from_cells(
            names, launches, np.array([column_of[m] for m in metrics], int)[codes], values
        )
        pairs = dict(self._stated.follow_ups)
        if not all(row is None or 0 <= row < rows for pair in pairs.items() for row in pair):
            raise ValueError("a follow-up belongs to no launch")
        return replace(table, follow_ups=pairs)
