"""Opens files with the readers that their content calls for."""

import contextlib
import functools
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from kernelprof.common.errors import FormatError, UsageError
from kernelprof.formats import streams
from kernelprof.formats.kineto import reader as kineto
from kernelprof.formats.kprof import reader as kprof
from kernelprof.formats.kprof.layout import read_manifest
from kernelprof.formats.ncu import csv_export as ncu_csv
from kernelprof.formats.ncu import report as ncu_report
from kernelprof.formats.nsys import reader as nsys
from kernelprof.formats.parts import Part
from kernelprof.formats.source import ForeignFileError, Source, reading, source_of
from kernelprof.formats.validity import checking
from kernelprof.model.notice import Notice
from kernelprof.model.recording import Recording

_ZIP, _NCU, _SQLITE = b"PK\3\4", b"NVR\0", b"SQLite format 3\0"
_NSYS_REPORT = b"NVIDIA Tegra Profiler Report"
_JSON = re.compile(r'\s*(\{\s*"|\[\s*\{)')
_IN_A_FOLDER = re.compile(r"[^.].*\.((json|sqlite)(\.gz)?|kprof(\.zip)?|ncu-rep|nsys-rep)")


def sources(path: Path, rank: int | None = None, window: int | None = None) -> list[Source]:
    """The parts of a file, a profile or a folder of them.

    Only a `.kprof` tells its ranks unopened, so the sources of other files may be of any rank.
    """
    return [
        source._replace(name=str(origin), open=functools.partial(checking, origin, source.open))
        for origin, source in _sources(path, rank, window)
    ]


def _sources(
    path: Path, rank: int | None = None, window: int | None = None
) -> list[tuple[Path, Source]]:
    """Returns each source with the file or profile that it is from."""
    with reading(path):
        if not path.exists() and (named := Path(f"{path}.kprof")).exists():
            path = named
        if _is_profile(path):
            return [(path, source) for source in kprof.sources(path, rank, window)]
        if window is not None and path.exists():
            raise UsageError(f"windows are chosen in a .kprof, which {path} is not")
        if not path.is_dir():
            return [(path, Source(str(path), functools.partial(_open_file, path)))]
        return [source for file in _files_in(path) for source in _of_member(file)]


def all_sources(
    paths: Iterable[Path], rank: int | None = None, window: int | None = None
) -> list[Source]:
    """A file that is named twice counts once."""
    distinct = {os.path.realpath(path): path for path in paths}.values()
    rank = None if len(distinct) > 1 else rank  # one of them may lack it
    return [source for path in distinct for source in sources(path, rank, window)]


def _is_profile(path: Path) -> bool:
    if path.is_dir():
        return path.suffix == ".kprof" or read_manifest(path) is not None
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(len(_ZIP)) == _ZIP


def _files_in(folder: Path) -> Iterable[Path]:
    """Lists each trace once, though it may be there both packed and not, or beside its export."""
    traces: dict[str, Path] = {}
    for file in sorted(folder.iterdir(), key=lambda file: (file.suffix == ".nsys-rep", file.name)):
        if _IN_A_FOLDER.fullmatch(file.name):
            plain = re.sub(r"\.(gz|zip)$", "", file.name).replace(".nsys-rep", ".sqlite")
            traces.setdefault(plain, file)
    if not traces:
        raise FormatError(f"{folder} is no profile, and holds no .json, .sqlite or .kprof traces")
    return traces.values()


def _of_member(path: Path) -> list[tuple[Path, Source]]:
    if not Path(os.path.realpath(path)).is_relative_to(path.parent.resolve()):
        part = _passed_over(path, "links to outside its folder")
    elif _is_profile(path):
        return _sources(path)
    elif path.is_file():
        return [(path, Source(str(path), functools.partial(_open_member, path)))]
    else:
        part = _passed_over(path, "is not a plain file")
    return [(path, source_of(part, str(path)))]


def _passed_over(path: Path, reason: str) -> Recording:
    return Recording(
        "host", notices=(Notice("missing_part", f"{path} {reason}, and was passed over."),)
    )


@contextlib.contextmanager
def _open_member(path: Path) -> Iterator[Part]:
    with contextlib.ExitStack() as stack:
        try:
            part = stack.enter_context(_open_file(path))
        except ForeignFileError:
            part = _passed_over(path, "is not a trace")
        yield part


@contextlib.contextmanager
def _open_file(path: Path) -> Iterator[Part]:
    with reading(path), streams.opened(path) as stream:
        start = streams.peek(stream)
        if start.startswith(_SQLITE):
            with streams.on_disk(path, stream) as file, nsys.open_export(file, path) as export:
                yield export
        elif start.startswith(_NSYS_REPORT) or path.suffix in (".nsys-rep", ".qdrep"):
            raise FormatError(
                f"{path} is in Nsight Systems' closed format. Convert it with: "
                f"nsys export --type sqlite {shlex.quote(str(path))}"
            )
        else:
            yield _read_stream(path, stream, start)


def _read_stream(path: Path, stream: BinaryIO, start: bytes) -> Recording:
    if start.startswith(_NCU):
        with streams.on_disk(path, stream) as file, file.open("rb") as report:
            report.read(len(_NCU))
            return ncu_report.read(path, report)
    encoding = json.detect_encoding(start)
    if _JSON.match(start.decode(encoding, "replace")):
        try:
            return kineto.read(path, stream, encoding)
        except ForeignFileError:
            if ".json" in path.suffixes or not path.is_file():
                raise
        with streams.opened(path) as again:  # a program's own JSON may stand above a CSV export
            return ncu_csv.read(path, again)

    return ncu_csv.read(path, stream)
