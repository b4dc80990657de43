"""Writes a recording for other programs. A file appears whole or not at all."""

import contextlib
import functools
import gzip
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from kernelprof.common.errors import UsageError
from kernelprof.export import csv_table, flame, nsys_writer, perfetto
from kernelprof.formats.kprof import layout as kprof_folder
from kernelprof.formats.kprof import writer as kprof_writer
from kernelprof.formats.writing import (
    check_file_target,
    check_not_an_input,
    explaining,
    real_path,
    replacing,
)
from kernelprof.model.recording import Recording

STACK_WRITERS = {"speedscope": flame.write_speedscope, "folded": flame.write_folded}
_compress = functools.partial(gzip.open, mode="wb", compresslevel=3)


def check_target(path: Path, kind: str, inputs: Sequence[Path], overwrite: bool) -> None:
    if any(file.is_dir() and file.resolve() == real_path(path).parent for file in inputs):
        raise UsageError(f"{path} would be counted with the folder it came from; put it elsewhere")
    if kind == "kprof":
        check_not_an_input(path, inputs)
        with explaining(path):
            kprof_folder.check_target(path, overwrite)
    else:
        check_file_target(path, overwrite, inputs)


def write(recording: Recording, path: Path, kind: str, table: str) -> int:
    """Returns the size before compression, where that is known."""
    if kind == "kprof":
        kprof_writer.save(recording, path, overwrite=True)
        return 0
    if kind == "sqlite":
        with explaining(path), replacing(path) as draft:
            _write_sqlite(recording, draft, path)
        return 0
    with _opened(path) as file:
        if kind == "csv":
            csv_table.write(recording, table, file)
        else:
            perfetto.write(recording, file)
        return file.tell()


def write_stacks(stacks: flame.Stacks, path: Path, kind: str) -> None:
    with _opened(path) as file:
        STACK_WRITERS[kind](stacks, file)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with explaining(path), replacing(path) as draft:
        is_packed = path.suffix == ".gz"
        with cast(IO[bytes], _compress(draft) if is_packed else draft.open("wb")) as file:
            yield file


def _write_sqlite(recording: Recording, draft: Path, path: Path) -> None:
    try:
        nsys_writer.write(recording, draft)
    except sqlite3.Error as error:
        raise UsageError(f"cannot write {path}: {error}") from None
    if path.suffix == ".gz":
        with replacing(draft) as packed, draft.open("rb") as plain, _compress(packed) as target:
            shutil.copyfileobj(plain, target)
