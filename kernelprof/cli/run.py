"""`kernelprof run`."""

import itertools
import os
import shutil
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from kernelprof.capture.command import Relay
from kernelprof.capture.options import check_counters, check_toolkit
from kernelprof.capture.whole_program import Request, WholeProgram
from kernelprof.cli.output import (
    CHECK_FAILED,
    count_or_all,
    declare_force,
    declare_repeatable,
    declare_rules,
    load_rules,
    say,
    seconds,
)
from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.formats.kprof.run import RunRecord, launcher
from kernelprof.report.terminal.progress import ProgressLine


def declare(parser: ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [options] -- COMMAND [arguments]\n"
        "       %(prog)s [options] script.py [arguments]\n"
        "       %(prog)s [options] -m package.module [arguments]"
    )
    add = parser.add_argument
    declare_program(parser)
    add("-o", "--output", metavar="NAME", help="call the profile NAME.kprof, not profileN.kprof")
    declare_force(parser)
    add("--toolkit", default="auto", help="auto, cupti, event or host")
    declare_repeatable(parser, "--metrics", "A,B", "presets or metric names, such as auto")
    declare_repeatable(parser, "--metric-kernels", "GLOB", "the kernels that get counters")
    add(
        "--metric-skip",
        type=int,
        default=0,
        metavar="N",
        help="launches of each kernel to pass over",
    )
    add("--metric-limit", type=count_or_all, default=5, metavar="N|all", help="and then to replay")
    add("--lines", action="store_true", help="sample a few launches of each kernel for its lines")
    add("--delay", type=seconds, default=0, metavar="SECONDS", help="begin recording this late")
    add("--duration", type=seconds, metavar="SECONDS", help="record this long; the program goes on")
    add("--no-callers", action="store_true", help="do not record who made each launch and copy")
    add("--expect-no-gpu", action="store_true", help="exit with 1 if the program uses a GPU")
    declare_rules(parser)
    add(
        "--format", choices=("table", "json"), help="print the report on standard output, like this"
    )
    add("-q", "--quiet", action="store_true", help="print no report")


def declare_program(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("program", nargs=REMAINDER, metavar="COMMAND", help="or a Python script; and its arguments")
    add("-m", dest="module", nargs=REMAINDER, help="a Python module to run, and its arguments")


def execute(options: Namespace) -> int:
    relay = Relay()  # first, so that every thread started from here on holds signals too
    command, is_script = command_of(options)
    program = _prepare(options)
    folder, record = _claim(options, command)
    try:
        status = program.run(relay, command, record)
        try:
            with ProgressLine("writing the profile") as progress:
                program.finish(record, progress)
        except (KernelprofError, OSError) as error:
            say(f"the records stay as they were written, and still open: {error}")
        try:
            # Its imports start threads, which must not be there before the relay.
            from kernelprof.cli.run_report import conclude

            failed = conclude(options, record, is_script)
        except (KernelprofError, OSError) as error:
            if options.expect_no_gpu:
                raise
            say(f"there is no report: {error}")
            failed = False
        finally:
            if not (options.quiet and options.output):
                say(f"the profile is {folder}")
    finally:
        record.release()
    return CHECK_FAILED if failed else relay.pass_on(status)


def command_of(options: Namespace) -> tuple[list[str], bool]:
    """What to run, and whether it is a Python script or module that was given without `--`."""
    words = options.program
    if options.module is not None:
        if not options.module:
            raise UsageError("-m needs a module, as in `-m package.module`")
        # argparse ends an option's arguments at a `--`, which is the module's own.
        return [sys.executable, "-m", *options.module, *words], True
    is_command = words[:1] == ["--"]
    if not (words := words[is_command:]):
        raise UsageError(
            "give what to run, as in `kernelprof run -- ./app` or `kernelprof run script.py`"
        )
    is_executable = shutil.which(words[0]) is not None
    if words[0].endswith(".py") and not (is_command and is_executable):
        if not os.path.isfile(words[0]):
            raise UsageError(f"cannot run {words[0]}: No such file")
        return [sys.executable, *words], not is_command
    if not is_executable:
        reason = "No such file or command"
        if os.path.exists(words[0]):
            reason = "it is not executable" if os.sep in words[0] else f"write ./{words[0]}"
        raise UsageError(f"cannot run {words[0]}: {reason}")
    return words, False


def _prepare(options: Namespace) -> WholeProgram:
    load_rules(options.rules)
    counters = check_counters(
        options.metrics or None,
        options.metric_kernels or None,
        options.metric_skip,
        options.metric_limit,
        options.lines,
    )
    toolkit = check_toolkit(options.toolkit, counters)
    partial = options.delay or options.duration is not None or toolkit in ("event", "host")
    if options.expect_no_gpu and partial:
        raise UsageError(
            "--expect-no-gpu must see everything: drop --delay, --duration and --toolkit"
        )
    request = Request(toolkit, counters, not options.no_callers, options.delay, options.duration)
    program = WholeProgram(request)
    if options.expect_no_gpu and program.toolkit == "event":
        raise UsageError(f"--expect-no-gpu cannot tell without CUPTI. {program.notices[0].message}")
    return program


def _claim(options: Namespace, command: list[str]) -> tuple[Path, RunRecord]:
    if options.output:
        path = Path(options.output)
        path = path if path.suffix in (".kprof", ".zip") else Path(f"{path}.kprof")
        return path, RunRecord(path, command, options.force)
    suffix = f"-rank{job.rank}" if (job := launcher()).is_one_of_many else ""
    numbered = (Path(f"profile{number}{suffix}.kprof") for number in itertools.count(1))
    while True:
        path = next(path for path in numbered if not os.path.lexists(path))
        try:
            return path, RunRecord(path, command, overwrite=False)
        except UsageError as error:
            if not os.path.lexists(path):  # or else another run has just taken that number
                raise UsageError(f"{error}. Name another place with -o") from None
