"""Locks that end with their process. Where a file system has none, nobody is kept out."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

try:
    import fcntl
except ImportError:  # Windows, where profiles are read and saved but never recorded
    fcntl = None  # type: ignore[assignment]


def _lock(descriptor: int, how: str, wait: bool = False) -> bool:
    """Applies the `flock` operation named `how`. Returns False only if another holds the lock."""
    try:
        if fcntl:
            fcntl.flock(descriptor, getattr(fcntl, how) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        pass
    return True


@contextlib.contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Waits for the others who create or replace a profile in this folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(PermissionError):  # Windows opens no folder
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            _lock(descriptor, "LOCK_EX", wait=True)
            stack.callback(_lock, descriptor, "LOCK_UN")  # a forked child would keep it
        yield


def is_held(path: Path) -> bool:
    if not path.is_file():
        return False
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return not _lock(file.fileno(), "LOCK_SH")
    return False


class Held:
    """A file that is locked from construction until `release`, which removes it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        opened = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        # A program that lacks a standard stream would otherwise print into it.
        self._descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, 3)
        os.close(opened)
        self._opened = os.fstat(self._descriptor)
        _lock(self._descriptor, "LOCK_EX", wait=True)

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        with contextlib.suppress(OSError):
            # The program may have closed it, and opened a file of its own under that number.
            if os.path.samestat(self._opened, os.fstat(self._descriptor)):
                os.close(self._descriptor)
