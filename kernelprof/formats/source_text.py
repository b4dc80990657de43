"""Source files' text, from a profile or from a folder that the user names."""

import json
import os
import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath

from kernelprof.common.errors import UsageError
from kernelprof.common.input_limits import MOST_ITEM_BYTES
from kernelprof.formats.source import reading


def decoded(source: bytes) -> str:
    return source.decode(json.detect_encoding(source), "replace")


def lines_of(text: str) -> list[str]:
    """Splits it as compilers count lines, which a form feed does not end."""
    return re.split(r"\r\n|\r|\n", text)


def read_source(path: Path) -> str | None:
    """Returns None for anything but a plain file of a sane size."""
    with reading(path):
        is_source = path.is_file() and path.stat().st_size <= MOST_ITEM_BYTES
        return decoded(path.read_bytes()) if is_source else None


class SourceFolder:
    """Only files that lie in it are opened, whatever path a profile names."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UsageError(f"the source folder {folder} is no folder")
        self._folder = folder.resolve()

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for folder, _, names in os.walk(self._folder):
            for name in names:
                found[name].append(Path(folder, name))
        return found

    def candidates(self, file: str) -> list[Path]:
        """Lists its files whose paths end most like that one."""
        named = PureWindowsPath(file)
        likeness = {
            path: sum(takewhile(bool, map(eq, reversed(path.parts), reversed(named.parts))))
            for path in self._by_name.get(named.name, ())
            if Path(os.path.realpath(path)).is_relative_to(self._folder)
        }
        return sorted(path for path, parts in likeness.items() if parts == max(likeness.values()))
