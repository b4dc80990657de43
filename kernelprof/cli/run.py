"""`kernelprof run`."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from typing import TYPE_CHECKING, TextIO

from kernelprof.capture.script import Script
from kernelprof.cli.output import declare_format, declare_repeatable, declare_rules
from kernelprof.model.errors import UsageError

if TYPE_CHECKING:
    from kernelprof.capture.background import BackgroundRecorder


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] script.py [arguments]"
    parser.add_argument("program", nargs=REMAINDER, metavar="script.py", help="and its arguments")
    parser.add_argument("--toolkit", default="auto", help="auto, cupti, event or host")
    declare_repeatable(parser, "--metrics", "A,B", "presets or metric names, such as auto")
    declare_repeatable(parser, "--metric-kernels", "GLOB", "the kernels that get counters")
    parser.add_argument(
        "--metric-skip",
        type=int,
        default=0,
        metavar="N",
        help="launches of each kernel to pass over",
    )
    parser.add_argument(
        "--metric-limit", default="5", metavar="N|all", help="launches of each kernel to replay"
    )
    declare_rules(parser)
    declare_format(parser)


def execute(options: Namespace) -> Script:
    """Profile a Python script, then print the summary and the advice."""
    from kernelprof.capture.background import BackgroundRecorder
    from kernelprof.capture.options import check_counters, check_toolkit
    from kernelprof.rules import load

    words = options.program[options.program[:1] == ["--"] :]
    if not words:
        raise UsageError("give the script to run, as in `kernelprof run script.py`")
    if options.metric_limit != "all" and not options.metric_limit.isdecimal():
        raise UsageError(
            f"--metric-limit is a number of launches, or all, not {options.metric_limit!r}"
        )
    limit = None if options.metric_limit == "all" else int(options.metric_limit)
    for path in options.rules:
        load(path)
    counters = check_counters(
        options.metrics or None, options.metric_kernels or None, options.metric_skip, limit
    )
    program = Script(words[0], words[1:])
    recorder = BackgroundRecorder(check_toolkit(options.toolkit, counters), counters)
    # These run in reverse order, after the script's threads and its own exit handlers.
    atexit.register(program.restore_exit_status)
    atexit.register(_finish, recorder, options.format, os.getpid(), list(sys.path), sys.stdout)
    return program


def _finish(
    recorder: BackgroundRecorder, output_format: str, pid: int, path: list[str], out: TextIO
) -> None:
    if os.getpid() != pid:
        return
    sys.path[:] = path  # so that no file beside the script is taken for a module that we import
    recorder.stop()
    if out.closed:
        out = sys.stderr
    # A reader that has gone away must not change the script's exit status.
    with (
        contextlib.suppress(OSError),
        open(out.fileno(), "w", encoding=out.encoding, closefd=False) as file,
    ):
        out.flush()
        _report(recorder, output_format, file)


def _report(recorder: BackgroundRecorder, output_format: str, file: TextIO) -> None:
    from kernelprof.model.statistics import Overview
    from kernelprof.report.advice import print_advice
    from kernelprof.report.summary import print_summary, summary_document
    from kernelprof.report.terminal import console_for
    from kernelprof.rules.engine import advise

    overview = Overview(recorder.recording())
    advice = advise(overview.recording)
    if output_format == "json":
        # One line, the last, as the script's own output comes before it.
        print("\n" + json.dumps(summary_document(overview) | advice.to_dict()), file=file)
        return
    console = console_for(file)
    with console.capture() as report:  # Rich would answer a broken pipe by exiting
        console.print()
        print_summary(console, overview)
        print_advice(console, advice, overview.recording)
    file.write(report.get())
