"""Processes and their threads, as /proc has them. Any of them may end at any moment."""

import contextlib
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Status(NamedTuple):
    name: str
    parent: int
    #: With the pid, it tells a process from a later one.
    started: int
    has_ended: bool
    #: Whether it, or a child that it waited for, has run a virtual machine's code.
    ran_guest: bool


def parse_status(line: str) -> Status:
    """Parses /proc/PID/stat, whose fields proc(5) numbers from 1."""
    name, _, rest = line.partition("(")[2].rpartition(")")
    field = dict(enumerate(rest.split(), 3))
    # A process whose first thread has ended is listed as a zombie while the others go on.
    has_ended = field[3] in "ZX" and int(field[20]) <= 1
    return Status(
        name, int(field[4]), int(field[22]), has_ended, int(field[43]) + int(field[44]) > 0
    )


def status(pid: int) -> Status | None:
    try:
        return parse_status(Path(f"/proc/{pid}/stat").read_text(errors="backslashreplace"))
    except OSError:
        return None


def process_of(thread: int) -> int | None:
    with contextlib.suppress(OSError):
        if found := re.search(
            rb"^Tgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_bytes(), re.M
        ):
            return int(found[1])
    return None


def threads(pid: int) -> list[int]:
    try:
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def family(pid: int) -> list[int]:
    """Lists a process and its descendants, parents first, leaving out this one from another's."""
    children = defaultdict(list)
    for other in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if other not in (pid, os.getpid()) and (found := status(other)):
            children[found.parent].append(other)
    members = [pid]
    for member in members:
        members += children.pop(member, ())
    return members
