"""Opens a file or a pipe for reading, and unpacks it within the limits."""

import contextlib
import gzip
import io
import lzma
import os
import select
import shlex
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

from kernelprof.common import input_limits
from kernelprof.common.errors import FormatError

_UNPACKERS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
}
_OTHER_PACKERS = {b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bzip2"}
_BLOCK = 1 << 20


def _open(path: Path) -> BinaryIO:
    mode = path.stat().st_mode
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return path.open("rb")
    if not stat.S_ISFIFO(mode):
        raise FormatError(f"{path} is a device or a socket, not a file or a pipe")
    if os.name != "posix":
        return path.open("rb")

    # A plain open would wait for a writer for ever. One that is there may take its time.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    select.select([descriptor], [], [], input_limits.PIPE_SECONDS)
    os.set_blocking(descriptor, True)
    return open(descriptor, "rb")


class _Unpacking(io.RawIOBase):
    """Counts the packed bytes as they are read, as a pipe has no size."""

    def __init__(self, packed: BinaryIO, unpacker: Callable[[Any], io.BufferedIOBase]) -> None:
        self._packed, self._taken, self._given = packed, 0, 0
        self._unpacked = unpacker(SimpleNamespace(read=self._take))

    def _take(self, size: int) -> bytes:
        data = self._packed.read(size)
        self._taken += len(data)
        return data

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unpacked.read(min(len(buffer), _BLOCK))
        buffer[: len(data)] = data
        self._given += len(data)
        input_limits.check_expansion(self._given, self._taken)
        return len(data)


def peek(stream: BinaryIO) -> bytes:
    return cast(bytes, stream.peek(4096))  # type: ignore[attr-defined]


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Opens a file or a pipe, unpacking gzip and xz. Only a plain file's stream is seekable."""
    with _open(path) as file:
        start = peek(file)
        for magic, packer in _OTHER_PACKERS.items():
            if start.startswith(magic):
                raise FormatError(
                    f"{path} is compressed with {packer}, and only gzip and xz are read. "
                    f"Unpack it with: {packer} -dk {shlex.quote(str(path))}"
                )
        unpacker = next((it for magic, it in _UNPACKERS.items() if start.startswith(magic)), None)
        yield io.BufferedReader(_Unpacking(file, unpacker)) if unpacker else file


@contextlib.contextmanager
def on_disk(path: Path, stream: BinaryIO) -> Iterator[Path]:
    """Gives a reader that seeks the file itself, or a copy of what it unpacks to."""
    if stream.seekable():
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        with (plain := Path(scratch, "plain")).open("wb") as copy:
            shutil.copyfileobj(stream, copy, _BLOCK)
        yield plain
