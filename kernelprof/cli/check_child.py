"""The process in which `kernelprof check` runs the user's code. It answers through a folder."""

import contextlib
import json
import os
import runpy
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kernelprof.benchmarking.check_result import Check, wrong
from kernelprof.benchmarking.checking import examine
from kernelprof.benchmarking.correctness.closeness import Tolerance
from kernelprof.benchmarking.correctness.problem import Problem, described
from kernelprof.benchmarking.correctness.trials import Announce
from kernelprof.benchmarking.sampling import Settings
from kernelprof.common.errors import KernelprofError, UsageError, unknown_name

ROLES = ("candidate", "reference", "inputs")
#: The files that hold what is running now, and the result or else an error's text.
STAGE, ANSWER = "stage", "answer"


class Task(NamedTuple):
    #: The file and the name for each role.
    places: dict[str, tuple[bytes, str]]
    tolerance: Tolerance
    settings: Settings


def _defined_in(file: str) -> dict[str, Any]:
    sys.path.insert(0, os.path.dirname(file))
    sys.argv = [file]
    try:
        return runpy.run_path(file, run_name=Path(file).stem)
    except (Exception, SystemExit) as error:
        raise UsageError(f"importing {file} raised {described(error)}") from None


def _check(task: Task, announce: Announce) -> Check:
    defined: dict[bytes, dict[str, Any]] = {}
    functions = {}
    # A file that only the candidate comes from is the candidate's to answer for.
    for role in reversed(ROLES):
        file, name = task.places[role]
        if file not in defined:
            announce("candidate" if role == "candidate" else "start")
            try:
                defined[file] = _defined_in(os.fsdecode(file))
            except UsageError as error:
                if role == "candidate":
                    return wrong([Problem("raises", str(error))])
                raise
        if name not in defined[file]:
            known = (it for it, value in defined[file].items() if callable(value))
            raise unknown_name("function", name, known, f"--{role} names another.")
        functions[role] = defined[file][name]
    candidate, reference, inputs = (functions[role] for role in ROLES)
    return examine((candidate, reference, inputs), task.tolerance, task.settings, announce)


def main() -> None:
    folder = Path(sys.argv[1])
    task = msgspec.msgpack.decode((folder / "task").read_bytes(), type=Task)
    stage = os.open(folder / STAGE, os.O_WRONLY)

    def announce(name: str) -> None:
        os.pwrite(stage, name.ljust(16).encode(), 0)

    answer: Check | str
    try:
        answer = _check(task, announce)
    except KernelprofError as error:
        if error.__cause__:
            traceback.print_exception(error.__cause__, limit=-3)
        answer = str(error)
    (folder / ANSWER).write_text(json.dumps(answer if isinstance(answer, str) else asdict(answer)))
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(0)  # a thread that it left running would hold up a normal exit


if __name__ == "__main__":
    main()
