"""The files of a `.kprof`, zipped or not. None is read that lies outside it."""

import contextlib
import io
import os
import re
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from kernelprof.common import input_limits
from kernelprof.common.errors import FormatError
from kernelprof.common.input_limits import MOST_FOLDER_DEPTH, MOST_ITEM_BYTES, LimitError
from kernelprof.formats import documents
from kernelprof.formats.kprof import layout
from kernelprof.formats.source import DAMAGE, reading

Entry = Path | zipfile.Path

# zipfile raises the last for a password, and for features that it lacks.
_DAMAGE = (*DAMAGE, zipfile.BadZipFile, RuntimeError)


class Files:
    def __init__(self, root: Entry) -> None:
        self.root = root

    def inside(self, folder: Entry, pattern: str) -> list[Entry]:
        """The entries whose names match: the user may keep others there."""
        try:
            entries: list[Entry] = list(folder.iterdir()) if folder.is_dir() else []
        except FileNotFoundError:  # its writer has just tidied it away
            return []
        ours = (entry for entry in entries if re.fullmatch(pattern, entry.name))
        return sorted(ours, key=lambda entry: entry.name)

    def open(self, entry: Entry) -> IO[bytes]:
        """Opens an entry as a file that is quick to seek in."""
        if isinstance(entry, zipfile.Path):
            return _open_member(entry)
        is_file = stat.S_ISREG(entry.stat().st_mode)
        if not entry.resolve().is_relative_to(Path(str(self.root)).resolve()):
            raise FormatError(f"{entry} links to outside its profile, and is not read")
        if not is_file:
            raise FormatError(f"{entry} is not a plain file, and is not read")
        return entry.open("rb")

    @contextlib.contextmanager
    def parquet(self, entry: Entry) -> Iterator[tuple[pa.NativeFile, int]]:
        """A table's file, and the room that it takes."""
        # Arrow's threads are never given a Python file: they may outlive an error.
        with self.open(entry) as file:
            if isinstance(entry, Path):
                data, size = pa.OSFile(bytes(entry)), entry.stat().st_size
            else:  # its packed size, or a zip's limit would multiply with Parquet's
                data, size = (
                    pa.BufferReader(file.read()),
                    entry.root.getinfo(entry.at).compress_size,
                )
        with data:
            yield data, size

    def version_of(self, entry: Entry) -> object:
        """Returns a value that differs once the file has been written anew."""
        if isinstance(entry, zipfile.Path):
            return entry.root.getinfo(entry.at).CRC, os.stat(str(entry.root.filename)).st_size
        status = entry.stat()
        return status.st_mtime_ns, status.st_size

    def json(self, entry: Entry) -> Any:
        """Parses an entry. An empty one, which a run has only just created, reads as `{}`."""
        with self.open(entry) as file:
            if (size := file.seek(0, io.SEEK_END)) > MOST_ITEM_BYTES:
                raise LimitError(f"{entry.name} is over {MOST_ITEM_BYTES >> 20} MB long")
            file.seek(0)
            return documents.parse(file.read(size) or b"{}")


@contextlib.contextmanager
def files_of(path: Path) -> Iterator[Files]:
    with reading(path, *_DAMAGE):
        if path.is_dir():
            yield Files(path)
            return
        with zipfile.ZipFile(path) as archive:
            _check_archive(archive, path.stat().st_size)
            names = [name for name in archive.namelist() if name.split("/")[-1] == layout.MANIFEST]
            # One inside another's folder is a file of the user's.
            roots = sorted((name.removesuffix(layout.MANIFEST) for name in names), key=len)
            if not roots or not all(root.startswith(roots[0]) for root in roots):
                raise FormatError(f"{path} is a zip file, but not of one profile")
            yield Files(zipfile.Path(archive, roots[0]))


def _check_archive(archive: zipfile.ZipFile, size: int) -> None:
    members = archive.infolist()
    if sum(member.compress_size for member in members) > size:
        raise ValueError("its files overlap, or are longer than it is")
    input_limits.check_expansion(sum(member.file_size for member in members), size)
    for member in members:
        steps = member.filename.removesuffix("/").split("/")
        if len(steps) > MOST_FOLDER_DEPTH:
            raise LimitError(f"its folders nest over {MOST_FOLDER_DEPTH} deep")
        if "" in steps or ".." in steps:
            raise ValueError(f"the name {member.filename!r} leads out of the profile")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise ValueError(f"{member.filename} is a link")


def _open_member(entry: zipfile.Path) -> IO[bytes]:
    if not entry.exists():
        raise ValueError(f"it has no {entry.at}")
    member = entry.root.getinfo(entry.at)
    if member.compress_type == zipfile.ZIP_STORED:
        return entry.root.open(member)
    # The other methods unpack all that they are given, whatever size the zip states.
    if member.compress_type != zipfile.ZIP_DEFLATED:
        raise ValueError(f"{entry.at} is packed with another method than deflate")
    with entry.root.open(member) as file:  # every seek back would unpack it anew
        return io.BytesIO(file.read(member.file_size))
