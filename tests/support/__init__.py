"""Helpers for the tests."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from support import forked

# numba-cuda 0.30 still calls it, and NumPy 2.5 has dropped it.
if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack

US, MS = 1_000, 1_000_000
_TIMEOUT_SECONDS = 200
_READERS = ("analyze", "diff", "export", "query", "report", "stats")


def write_script(path, source):
    path.write_text(textwrap.dedent(source))
    return path


def python(*arguments, env=None, **options):
    """Runs Python in a new process that can import these helpers."""
    path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path)} | (env or {}),
        capture_output=True,
        text=True,
        timeout=_TIMEOUT_SECONDS,
        **options,
    )


def command(*arguments, **options):
    """Without the lines of progress, which a busy machine may cause anywhere."""
    if arguments and arguments[0] in _READERS and options.keys() <= {"cwd"}:
        result = forked.run(arguments, _TIMEOUT_SECONDS, **options)
    else:
        result = python("-m", "kernelprof", *arguments, **options)
    result.stderr = re.sub(r"(?m)^kernelprof: [\w ]+:.* \d+ s\n", "", result.stderr)
    return result


def warned(profile, words):
    return any(words in warning for warning in profile.warnings)


def stats(*arguments, **options):
    """The JSON of `kernelprof stats`, with its lists keyed by name."""
    result = command("stats", *arguments, "--format", "json", **options)
    assert result.returncode == 0, result.stderr
    document = json.loads(result.stdout)
    for table, key in (
        ("kernels", "name"),
        ("api", "name"),
        ("regions", "name"),
        ("copies", "kind"),
    ):
        document[table] = {row[key]: row for row in document.get(table, ())}
    return document
