"""Refuses C++ names that would take for ever to demangle, which nothing can interrupt."""

import re
import subprocess
import sys
from collections.abc import Sequence

from kernelprof import symbols
from kernelprof.common.input_limits import (
    MOST_DEMANGLING_SECONDS,
    MOST_NAME_CHARACTERS,
    LimitError,
)

# A name grows by referring to its own earlier parts: at most threefold for every three references.
_REFERENCE = re.compile(r"[ST][0-9A-Z]{0,4}_|Dp")
_HARMLESS_REFERENCES = 12

_TRIAL = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_CPU, ({MOST_DEMANGLING_SECONDS},) * 2)
from kernelprof.symbols import demangle
names = sys.stdin.buffer.read().decode().split("\\0")
sys.exit(max(len(demangle(name)) for name in names) > {MOST_NAME_CHARACTERS})
"""


def is_doubtful(name: str) -> bool:
    return name.startswith("_Z") and len(_REFERENCE.findall(name)) > _HARMLESS_REFERENCES


def check_demangling(names: Sequence[str]) -> None:
    """Tries the doubtful ones in a process of their own."""
    doubtful = list(filter(is_doubtful, names))
    if not doubtful or symbols.demangle is str:
        return
    # -P, as the working directory may be the profile's.
    command = [sys.executable, "-P", "-c", _TRIAL]
    if subprocess.run(command, input="\0".join(doubtful).encode(), capture_output=True).returncode:
        raise LimitError(f"a kernel's name demangles to over {MOST_NAME_CHARACTERS:,} characters")
