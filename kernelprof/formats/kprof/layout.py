"""The layout of a `.kprof`, and which files in one are ours. It loads neither NumPy nor Arrow."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelprof import __version__
from kernelprof.common.errors import UsageError
from kernelprof.formats.kprof import locks
from kernelprof.formats.writing import DRAFT, check_absent, write_json

FORMAT_VERSION = 2
MANIFEST, RUNS, PROCESSES, SPOOLS = "manifest.json", "runs", "processes", "spool"
SETTINGS = "settings"
MAIN_RUN = "main"
RUN_NAME = rf"(?:{MAIN_RUN}|rank-\d+|pid-\d+)"

#: Every process has a file for each of these, even with no rows, so that a query finds one.
BASIC_TABLES = ("launches", "copies", "regions", "ranges", "api", "allocations", "counters")
#: These have a file only where they have rows. Version 1 had none of them.
OPTIONAL_TABLES = (
    "instructions",
    "stalls",
    "modules",
    "source_files",
    "operators",
    "stacks",
    "origins",
)

_TABLES = "|".join(BASIC_TABLES + OPTIONAL_TABLES)
_PROCESS = r"\w*-\d+-[0-9a-f]+(?:-window-\d+)?"
_PART = rf"(?:{_PROCESS}|\d{{5,}})"
_OWN_FOLDERS = rf"{_TABLES}|{RUNS}|{PROCESSES}|{SPOOLS}(?:/{RUN_NAME})?"


def _own_paths(run: str) -> str:
    """A pattern for the files of the runs whose names match `run`."""
    return "|".join(
        (
            rf"{RUNS}/(?:{run}\.json|\.{run}\.lock)",
            rf"{PROCESSES}/{run}\.{_PART}\.json",
            rf"(?:{_TABLES})/{run}\.{_PART}\.parquet",
            rf"{SPOOLS}/{run}/(?:{SETTINGS}|{_PROCESS}\.\d+\.spool)",
        )
    )


def is_ours(name: str) -> bool:
    """Whether kernelprof writes a file or folder of this name, with slashes, in a profile."""
    ours = rf"{re.escape(MANIFEST)}|{_OWN_FOLDERS}|{_own_paths(RUN_NAME)}"
    return bool(re.fullmatch(rf"{ours}|(?:(?:{_OWN_FOLDERS})/)?{DRAFT}", name))


def write_manifest(folder: Path, **facts: Any) -> None:
    ours = {"format": "kernelprof", "format_version": FORMAT_VERSION, "written_by": __version__}
    write_json(folder / MANIFEST, ours | facts)


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """Reads the folder's manifest, or returns None if the folder is not a profile."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        if (folder / MANIFEST).is_file():
            manifest = json.loads((folder / MANIFEST).read_bytes())
            return dict(manifest) if manifest["format"] == "kernelprof" else None
    return None


def lock_of(folder: Path, run: str) -> Path:
    return folder / RUNS / f".{run}.lock"


def runs_in(folder: Path) -> list[str]:
    names = (file.stem for file in (folder / RUNS).glob("*.json"))
    return sorted(name for name in names if re.fullmatch(RUN_NAME, name))


def live_runs(folder: Path) -> list[str]:
    return [run for run in runs_in(folder) if locks.is_held(lock_of(folder, run))]


def in_use(folder: Path) -> UsageError:
    return UsageError(
        f"{folder} is in use by a run that has not ended. Wait for it, or name another output"
    )


def is_vacant(path: Path) -> bool:
    """Whether a new profile would take the place of nothing. It refuses a folder of the user's."""
    if not path.is_dir():
        return not os.path.lexists(path)
    # A draft is of the manifest that another member of the job is writing.
    if all(re.fullmatch(DRAFT, entry.name) for entry in path.iterdir()):
        return True
    if read_manifest(path) is None:
        raise UsageError(
            f"{path} is a folder but not a profile, and is left alone. Name a new one, such as "
            f"{path / 'profile.kprof'}"
        )
    return False


def check_target(path: Path, overwrite: bool) -> None:
    """Raises UsageError unless a new profile may take the place of whatever is at `path`."""
    is_zip = path.suffix == ".zip"
    if os.path.lexists(path) and not (path.is_file() if is_zip else path.is_dir()):
        raise UsageError(f"{path} is not a {'file' if is_zip else 'folder'}, and is left alone")
    if is_vacant(path):
        return
    if live_runs(path):
        raise in_use(path)
    check_absent(path, overwrite)


def _own_entries(folder: Path, inside: Path) -> Iterator[Path]:
    """Yields the files and folders that kernelprof wrote, each folder after its files."""
    for entry in list(inside.iterdir()):
        if is_ours(entry.relative_to(folder).as_posix()):
            if entry.is_dir() and not entry.is_symlink():
                yield from _own_entries(folder, entry)
            yield entry


def remove_runs(folder: Path, runs: list[str] | None = None) -> None:
    """Removes those runs, or all runs and drafts. The manifest and the user's files stay."""
    chosen = ".*" if runs is None else _own_paths(f"(?:{'|'.join(runs)})")
    for entry in _own_entries(folder, folder):
        name = entry.relative_to(folder).as_posix()
        if re.fullmatch(_OWN_FOLDERS, name):
            if runs is None or entry.name in runs:
                with contextlib.suppress(OSError):  # the user keeps something in it
                    entry.rmdir()
        elif name != MANIFEST and re.fullmatch(chosen, name):
            entry.unlink(missing_ok=True)
