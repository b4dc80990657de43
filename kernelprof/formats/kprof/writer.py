"""Writes the tables of a `.kprof`."""

import contextlib
import json
import os
import shutil
import socket
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kernelprof.common import columns
from kernelprof.common.errors import FormatError, UsageError
from kernelprof.formats.kprof import layout, locks
from kernelprof.formats.kprof.files import files_of
from kernelprof.formats.kprof.process import ProcessFacts
from kernelprof.formats.kprof.reader import by_process, open_spools
from kernelprof.formats.parts import Place, join_counters, merge_facts, split_by_place
from kernelprof.formats.spool.reader import pieces, place_of
from kernelprof.formats.writing import explaining, real_path, replacing, write_json
from kernelprof.model.counters import COUNTERS
from kernelprof.model.recording import SCHEMAS, Recording

_ASCENDING = ("start_ns", "correlation", "graph_node", "launch")
_ROWS_PER_GROUP = 1 << 20


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    steps = dict.fromkeys(set(_ASCENDING) & set(schema.names), "DELTA_BINARY_PACKED")
    repeating = [
        f"{field.name}.list.element" if field.type == columns.SHAPE else field.name
        for field in schema
        if field.name not in steps
    ]
    return pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=repeating, column_encoding=steps
    )


def write_process(folder: Path, name: str, place: Place, parts: Iterable[Recording]) -> Recording:
    """Writes one process and returns its facts. Readers ignore it until those are written, last."""
    facts, sizes = [], []
    with contextlib.ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}

        def writer(table: str) -> pq.ParquetWriter:
            if table not in writers:
                (folder / table).mkdir(exist_ok=True)
                draft = stack.enter_context(replacing(folder / table / f"{name}.parquet"))
                writers[table] = stack.enter_context(_writer(draft, SCHEMAS.get(table, COUNTERS)))
            return writers[table]

        for table in layout.BASIC_TABLES:
            writer(table)
        for part in parts:
            for table in SCHEMAS:
                if len(rows := part.table(table)):
                    writer(table).write_table(rows, _ROWS_PER_GROUP)
            facts.append(part.facts())
            sizes.append(len(part.launches))
        counters = join_counters([part.counters for part in facts], sizes)
        writer("counters").write_table(counters.to_table())
    merged = merge_facts(facts)
    stated = ProcessFacts.of(replace(merged, counters=counters), place, tuple(writers))
    document = msgspec.to_builtins(stated) | {"warnings": merged.warnings}
    write_json(folder / layout.PROCESSES / f"{name}.json", document)
    return merged


def _is_alive(place: Place) -> bool:
    try:
        state = Path(f"/proc/{place.pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return False
    return state != "Z"


def finish(spools: Iterable[Path], closed: bool = False) -> Iterator[Recording]:
    """Turns one run's spools into tables, a process at a time, and yields the facts of each.

    Unless they are known to be `closed`, those of a process that may still be writing are left.
    """
    for process, paths in by_process(spools).items():
        run = paths[0].parent
        with open_spools(paths) as opened:
            place = place_of(opened)
            if place.host in (socket.gethostname(), None):
                ended = not _is_alive(place)
            else:
                ended = all(spool.whole for spool in opened)
            if not (closed or ended):
                continue
            folder = run.parents[1]
            yield write_process(folder, f"{run.name}.{process}", place, pieces(opened))
        for path in paths:
            path.unlink()


def finish_closed(*paths: str) -> None:
    """Packs spools that have been closed. It is the entry point of the helper process."""
    os.nice(10)
    list(finish(map(Path, paths), closed=True))


def save(recording: Recording, path: Path, overwrite: bool) -> None:
    """Writes the recording as a folder, or as one file if the name ends in .zip."""
    with explaining(path):
        layout.check_target(path, overwrite)
        is_zip, target = path.suffix == ".zip", real_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".tmp", ".", target.parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            _write_all(recording, draft)
            with locks.alone_in(target.parent):
                layout.check_target(path, overwrite)  # a run may have begun there meanwhile
                if is_zip:
                    _zipped(draft, target).replace(target)
                elif target.exists():
                    _move_into(draft, target)
                else:
                    draft.rename(target)


def _move_into(draft: Path, folder: Path) -> None:
    """The folder itself stays, as the user may keep files in it. A process's facts come last."""
    layout.remove_runs(folder)
    files = [file.relative_to(draft) for file in draft.rglob("*") if file.is_file()]
    for file in sorted(
        files, key=lambda file: (file.parts[0] == layout.PROCESSES, len(file.parts))
    ):
        (folder / file).parent.mkdir(exist_ok=True)
        shutil.move(draft / file, folder / file)


def _write_all(recording: Recording, folder: Path) -> None:
    processes = split_by_place(recording) or {Place(): recording}
    for index, (place, part) in enumerate(processes.items()):
        if index:  # what is said of the whole is said once
            part = replace(part, notices=(), dropped_records=0, benchmarks=(), tuning=())
            part = replace(part, sources={}, languages={}, compiled={}, cpu=None)
        write_process(folder, f"{layout.MAIN_RUN}.{index:05}", place, [part])
    layout.write_manifest(
        folder,
        toolkit=recording.toolkit,
        devices=[device.name for device in recording.devices],
        hosts=sorted({place.host for place in processes if place.host}),
    )


def _zipped(folder: Path, replaced: Path) -> Path:
    archive = folder.with_suffix(".zip")
    with zipfile.ZipFile(archive, "w") as target:  # uncompressed, as Parquet is read by seeking
        for file in sorted(folder.rglob("*")):
            target.write(file, file.relative_to(folder))
        if replaced.exists():
            _keep_users_files(replaced, target)
    return archive


def _keep_users_files(path: Path, target: zipfile.ZipFile) -> None:
    with contextlib.ExitStack() as stack:
        try:
            root = stack.enter_context(files_of(path)).root
            is_profile = json.loads((root / layout.MANIFEST).read_bytes())["format"] == "kernelprof"
        except (FormatError, ValueError, LookupError, TypeError):
            is_profile = False
        if not is_profile or not isinstance(root, zipfile.Path):
            raise UsageError(f"{path} is not a zipped profile, and is left alone")
        for member in root.root.infolist():
            name = member.filename.removeprefix(root.at)
            if not (member.is_dir() or layout.is_ours(name)):
                with root.root.open(member) as old, target.open(name, "w", force_zip64=True) as new:
                    shutil.copyfileobj(old, new)
