"""Writes a file whole or not at all, and replaces none unasked."""

import contextlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kernelprof.common.errors import UsageError

#: The names that `draft_beside` gives.
DRAFT = r"\.[0-9a-f]{32}\.tmp"


def real_path(path: Path) -> Path:
    """Follows a path's links, to what need not exist. A loop of them raises OSError."""
    with contextlib.suppress(FileNotFoundError):
        path.stat()
    return path.resolve()


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden name to write a file under; it becomes `path` only if the block ends well."""
    draft = draft_beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise UsageError(f"cannot write {path}: {reason}") from None


def write_json(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(document, indent=1))


def check_not_an_input(path: Path, inputs: Sequence[Path]) -> None:
    if path.exists() and any(file.exists() and file.samefile(path) for file in inputs):
        raise UsageError(f"{path} is the input; name another output with -o")


def check_absent(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{path} exists. To replace it, pass overwrite=True or --force")


def check_file_target(path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Raises UsageError if the file could not be written. Call it before any long work."""
    with explaining(path):
        if not (folder := real_path(path).parent).is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
        check_not_an_input(path, inputs)
        if os.path.lexists(path) and not path.is_file():
            raise UsageError(f"{path} is not a file, and will not be replaced")
        check_absent(path, overwrite)
        tempfile.TemporaryFile(dir=folder).close()
