"""Runs the command in a child of a process that has imported its dependencies already.

They take most of a second to import, and the tests run hundreds of commands. The child imports
kernelprof itself.
"""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["duckdb", "pandas", "pyarrow.dataset", "pyarrow.parquet", "pytest", "scipy.special"]
)


def _child(arguments, cwd, environment, out, err):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate((out, err), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv[1:] = arguments
    try:
        runpy.run_module("kernelprof", run_name="__main__")
    finally:
        atexit._run_exitfuncs()


def run(arguments, timeout, cwd=None):
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        given = arguments, cwd or Path.cwd(), dict(os.environ), out, err
        (child := _CONTEXT.Process(target=_child, args=given)).start()
        child.join(timeout)
        if child.exitcode is None:
            child.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        return subprocess.CompletedProcess(
            arguments, child.exitcode, out.read_text(), err.read_text()
        )
