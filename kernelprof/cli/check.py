"""`kernelprof check`, which watches the child process that does the work."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from kernelprof.analysis.comparison import percentage
from kernelprof.benchmarking.calls import checked_settings
from kernelprof.benchmarking.check_result import Check, wrong
from kernelprof.benchmarking.correctness.closeness import Tolerance
from kernelprof.benchmarking.correctness.problem import Problem
from kernelprof.capture.command import tie_to_parent
from kernelprof.cli import check_child
from kernelprof.cli.check_child import ANSWER, ROLES, STAGE, Task
from kernelprof.cli.output import CHECK_FAILED, DONE, declare_format, print_json, say, seconds
from kernelprof.common.errors import UsageError
from kernelprof.formats.source import reading
from kernelprof.report.terminal.advice import print_outline
from kernelprof.report.terminal.console import console_for


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="defines candidate, reference and inputs")
    for role in ROLES:
        purpose = f"another name for the {role}, or OTHER.py:NAME"
        add(f"--{role}", default=role, metavar="NAME", help=purpose)
    add("--rtol", type=float, metavar="X", help="the share of itself that a value may be off by")
    add("--atol", type=float, metavar="X", help="the amount that a value may be off by")
    add("--cache", choices=("cold", "warm"), default="cold", help="the state of the GPU's L2")
    add("--max-seconds", type=seconds, default=1, metavar="S", help="for each side's samples")
    add("--timeout", type=seconds, default=120, metavar="S", help="for all of it; by default 120")
    add("--fail-above", metavar="PERCENT", help="exit with 1 if slower, and by more than, say, 5%%")
    add("--require-faster", action="store_true", help="exit with 1 unless it is faster")
    declare_format(parser)


def execute(options: Namespace) -> int:
    threshold = None if options.fail_above is None else percentage(options.fail_above)
    task = Task(
        {role: _place(getattr(options, role), role, options.file) for role in ROLES},
        Tolerance(options.rtol, options.atol),
        checked_settings("auto", options.cache, options.max_seconds, 0.005, None),
    )
    result = _in_child(task, options.timeout)
    if options.format == "json":
        print_json(result.to_dict())
    else:
        print_outline(console_for(), result.outline())
    if result.ratio is None:
        return CHECK_FAILED
    if options.require_faster and result.verdict != "faster":
        say(f"the verdict is {result.verdict}, where faster is required")
    elif threshold is not None and result.verdict == "slower" and result.ratio > 1 + threshold:
        say(f"the candidate is over {100 * threshold:g}% slower")
    else:
        return DONE
    return CHECK_FAILED


def _place(given: str, role: str, default: Path) -> tuple[bytes, str]:
    other, _, name = (
        f"{given}:{role}".rpartition(":") if given.endswith(".py") else given.rpartition(":")
    )
    with reading(file := Path(other) if other else default):
        file.read_bytes()
    return os.fsencode(file.absolute()), name


def _in_child(task: Task, timeout: float) -> Check:
    with tempfile.TemporaryDirectory(prefix="kernelprof-") as name:
        folder = Path(name)
        (folder / STAGE).write_text("start")
        (folder / ANSWER).touch()
        (folder / "task").write_bytes(msgspec.msgpack.encode(task))
        command = [sys.executable, "-P", "-m", check_child.__name__, name]
        # Its prints must not mix with the result, and what it starts must end with it.
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr or subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=tie_to_parent(),
        )
        try:
            status: int | None = child.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        stage, answer = (folder / STAGE).read_text().strip(), (folder / ANSWER).read_bytes()
    if not answer:
        return _ended(stage, status, timeout)
    result: Check | str = msgspec.convert(json.loads(answer), Check | str)
    if isinstance(result, str):
        raise UsageError(result)
    return result


def _ended(stage: str, status: int | None, timeout: float) -> Check:
    """Judges a child that gave no answer, by what it had last begun."""
    if status is None:
        problem = Problem("timeout", f"the check had not ended after {timeout:g} s")
    elif status < 0:
        problem = Problem("crash", f"the process died of {signal.strsignal(-status)!r}")
    else:
        problem = Problem("crash", f"the process exited with status {status}")
    if stage == "candidate":
        return wrong([Problem(problem.code, f"{problem}, in or after a call of the candidate")])
    where = f"in the {stage}" if stage in ROLES else "before any call"
    raise UsageError(f"{problem}, {where}, so there is no verdict")
