"""The names of functions that a process compiled for itself."""

import contextlib
import io
import os
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from elftools.common.exceptions import ELFError

from kernelprof.capture.cpu.elf import Symbols

#: The address, size and name of a function.
Function = tuple[int, int, str]

# LLVM, and so Numba, lists the objects that it has loaded for debuggers (GDB's JIT interface).
_LIST = "__jit_debug_descriptor"
_LIST_HEAD, _LIST_ENTRY = struct.Struct("=16xQ"), struct.Struct("=Q8xQQ")
_LLVM = re.compile(r"^(\w+)-\w+ \S+ 0+ \S+ \d+ +(/.*/libllvm[^/\n]*)$", re.M | re.I)
_MOST_OBJECT_BYTES = 64 << 20

_PERF_MAP_LINE = re.compile(r"^(?:0x)?([0-9a-f]{1,16}) (?:0x)?([0-9a-f]{1,16}) (.+)$", re.M | re.I)
_UNREADABLE = (OSError, ELFError, struct.error, ValueError, LookupError, OverflowError)


class JitFunctions:
    """The generated functions of any number of processes, remembered after a process ends."""

    def __init__(self) -> None:
        self._list_in: dict[str, int | None] = {}
        self._objects: dict[int, list[Function]] = {}
        self._known: dict[int, dict[Function, None]] = {}

    def finder(self, pid: int) -> Callable[[int], str | None]:
        """Names the newest function at an address, as of now."""
        found: list[Function] = []
        for source in (self._in_perf_map, self._of_llvm):
            with contextlib.suppress(*_UNREADABLE):  # the process goes on, and may end
                found.extend(source(pid))
        known = self._known.setdefault(pid, {})
        known.update(dict.fromkeys(found))
        starts, sizes = (np.array([f[column] for f in known], np.uint64) for column in (0, 1))
        names = [name for _, _, name in known]

        def name_at(address: int) -> str | None:
            holding = np.flatnonzero(np.uint64(address) - starts < sizes)  # below a start it wraps
            return names[holding[-1]] if holding.size else None

        return name_at

    def _in_perf_map(self, pid: int) -> Iterator[Function]:
        """Reads the perf map that oneDNN, Node.js, the JVM and Python write on request."""
        if (path := Path(f"/tmp/perf-{pid}.map")).is_file():
            for start, size, name in _PERF_MAP_LINE.findall(path.read_text(errors="replace")):
                yield int(start, 16), int(size, 16), name

    def _of_llvm(self, pid: int) -> Iterator[Function]:
        for start, path in _LLVM.findall(os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())):
            if path not in self._list_in:
                with open(f"/proc/{pid}/root{path}", "rb") as file:
                    self._list_in[path] = Symbols(file).distance_to(_LIST)
            if (distance := self._list_in[path]) is not None:
                for image in reversed(list(_listed_objects(pid, int(start, 16) + distance))):
                    if (key := hash(image)) not in self._objects:
                        self._objects[key] = list(Symbols(io.BytesIO(image)).functions())
                    yield from self._objects[key]


def _listed_objects(pid: int, address: int) -> Iterator[bytes]:
    """Lists the objects that a JIT has registered with debuggers, newest first."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        (entry,) = _LIST_HEAD.unpack(os.pread(memory.fileno(), _LIST_HEAD.size, address))
        seen = {0}
        while entry not in seen:
            seen.add(entry)
            entry, start, size = _LIST_ENTRY.unpack(
                os.pread(memory.fileno(), _LIST_ENTRY.size, entry)
            )
            if size <= _MOST_OBJECT_BYTES:
                yield os.pread(memory.fileno(), size, start)
