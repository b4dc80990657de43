"""Runs a function on each part of a profile: in this process, or on a Dask cluster."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from kernelprof.analysis.database import Database, scratch_folder
from kernelprof.common.errors import UsageError
from kernelprof.common.progress import Progress
from kernelprof.formats.kprof import layout
from kernelprof.formats.kprof import reader as kprof
from kernelprof.formats.kprof.writer import write_process
from kernelprof.formats.parts import Part, Place, whole
from kernelprof.formats.source import Source, reading, source_of
from kernelprof.model.recording import PIECE_ROWS, SCHEMAS, Recording

Item = TypeVar("Item")
#: It may be sent to another process, and so may what it yields.
Task = Callable[[Part, Database], Iterable[Item]]

#: So many rows take some 300 MB in memory.
MOST_ROWS_HELD = 3_000_000
_MOST_FILES_OPEN = 32
_ADDRESS = re.compile(r"((tcp|tls|ucx|wss?)://)?[^/]+:\d+/?")
_CONNECT_SECONDS = 10


class Executor(Protocol):
    #: For each part, the rows of each table.
    rows: list[dict[str, int]]
    database: Database

    def run(self, tasks: Sequence[tuple[int, Task[Item]]]) -> Iterator[Iterable[Item]]:
        """Runs each task on the part of that number, and gives the results in the same order."""


def _rows(part: Part) -> dict[str, int]:
    return {name: part.rows(name) for name in SCHEMAS}


def database_for(rows: Iterable[dict[str, int]]) -> Database:
    return Database(is_large=sum(sum(tables.values()) for tables in rows) > PIECE_ROWS)


class Local:
    """Parses each file once. What would not fit in memory is packed into a scratch folder."""

    def __init__(
        self, sources: Sequence[Source], progress: Progress, stack: contextlib.ExitStack | None
    ) -> None:
        """Keeps files open as long as the `stack`. With none, it reads a small profile whole."""
        self._sources, self.rows, self._scratch = list(sources), [], ""
        held = 0
        for index, source in enumerate(sources):
            progress(index, len(sources))
            with contextlib.ExitStack() as opened:
                self.rows.append(_rows(part := opened.enter_context(source.open())))
                if source.is_packed or source.is_held:
                    continue
                held += (rows := sum(self.rows[-1].values()))
                may_stay_open = stack is not None and index < _MOST_FILES_OPEN
                # A command's only large file is spared the packing.
                if rows and held > max(MOST_ROWS_HELD, rows * may_stay_open):
                    self._sources[index] = self._packed(part, index)
                elif stack is not None and may_stay_open:
                    stack.callback(opened.pop_all().close)  # the command's errors are not its
                    self._sources[index] = source_of(part, source.name)
                else:
                    self._sources[index] = source_of(whole(part), source.name)
        if stack is None and sum(sum(rows.values()) for rows in self.rows) <= MOST_ROWS_HELD:
            self._sources = [_in_memory(source, packed_too=True) for source in self._sources]
        self.database = database_for(self.rows)

    def _packed(self, part: Part, index: int) -> Source:
        self._scratch = self._scratch or scratch_folder(self)
        (folder := Path(self._scratch, f"{index}.kprof")).mkdir()
        layout.write_manifest(folder)
        write_process(folder, f"{layout.MAIN_RUN}.00000", Place(), _in_pieces(part))
        return kprof.sources(folder)[-1]

    def run(self, tasks: Sequence[tuple[int, Task[Item]]]) -> Iterator[Iterable[Item]]:
        return (_perform(self._sources[index], task, self.database) for index, task in tasks)


def _in_pieces(part: Part) -> Iterator[Recording]:
    yield (facts := part.facts())
    for name in SCHEMAS:
        yield from (Recording(facts.toolkit, **{name: piece}) for piece in part.pieces(name))


def _perform(source: Source, task: Task[Item], database: Database) -> Iterator[Item]:
    with reading(source.name), source.open() as part:
        yield from task(part, database)


def _in_memory(source: Source, packed_too: bool = False) -> Source:
    if source.is_packed and not packed_too:
        return source
    with source.open() as part:
        return source_of(whole(part), source.name)


def _count(source: Source) -> dict[str, int]:
    with source.open() as part:
        return _rows(part)


def _on_worker(source: Source, task: Task[Item]) -> list[Item]:
    return list(_perform(source, task, database_for([_count(source)])))


class Cluster:
    """Workers parse and keep the files, and run the tasks. Their results are merged here."""

    def __init__(
        self,
        sources: Sequence[Source],
        progress: Progress,
        stack: contextlib.ExitStack,
        address: str,
    ) -> None:
        self._client = stack.enter_context(_client(address))
        # Not pure: a file may have changed since an earlier call with its name.
        self._sources = self._client.map(_in_memory, list(sources), pure=False)
        self.rows: list[dict[str, int]] = []
        for future in self._client.map(_count, self._sources):
            progress(len(self.rows), len(sources))
            self.rows.append(future.result())
        self.database = database_for(self.rows)

    def run(self, tasks: Sequence[tuple[int, Task[Item]]]) -> Iterator[Iterable[Item]]:
        submit = self._client.submit
        futures = [
            submit(_on_worker, self._sources[index], task, pure=False) for index, task in tasks
        ]
        for future in futures:
            yield future.result()
            future.release()


@contextlib.contextmanager
def _client(address: str) -> Iterator[Any]:
    if not _ADDRESS.fullmatch(address):
        raise UsageError(f"a scheduler's address is like tcp://host:8786, not {address!r}")
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: install kernelprof's dask extra") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, _CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask cluster with workers answers at {address}: {error}") from None
    with client:
        yield client
