"""`kernelprof run`."""

from __future__ import annotations

import atexit
import concurrent.futures.thread  # noqa: F401  pandas needs it, and it cannot be imported at exit
import contextlib
import json
import os
import sys
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from kernelprof.capture.script import Script
from kernelprof.cli.output import Format, FormatOption, RulesOption

if TYPE_CHECKING:
    from kernelprof.capture.background import BackgroundRecorder


def run(
    context: typer.Context,
    script: Annotated[str, typer.Argument(help="The Python file to run.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Passed to the script.")] = None,
    toolkit: Annotated[str, typer.Option(help="auto, cupti, event or host.")] = "auto",
    metrics: Annotated[
        list[str] | None, typer.Option(help="Presets or metric names, separated by commas.")
    ] = None,
    metric_kernels: Annotated[
        list[str] | None, typer.Option(help="A glob for the kernels that get counters; repeatable.")
    ] = None,
    metric_skip: Annotated[int, typer.Option(help="Launches of each kernel to pass over.")] = 0,
    metric_limit: Annotated[
        str, typer.Option(metavar="N|all", help="Launches of each kernel to replay.")
    ] = "5",
    rule_files: RulesOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Profile a Python script, then print the summary and the advice."""
    from kernelprof.capture import options
    from kernelprof.capture.background import BackgroundRecorder
    from kernelprof.rules import load

    for path in rule_files or ():
        load(path)
    if metric_limit != "all" and not metric_limit.isdecimal():
        raise typer.BadParameter("give a number of launches, or all", param_hint="--metric-limit")
    limit = None if metric_limit == "all" else int(metric_limit)
    counters = options.check_counters(metrics, metric_kernels or None, metric_skip, limit)
    program = Script(script, arguments or [])
    recorder = BackgroundRecorder(options.check_toolkit(toolkit, counters), counters)
    # These run in reverse order, after the script's threads and its own exit handlers.
    atexit.register(program.restore_exit_status)
    atexit.register(_finish, recorder, output_format, os.getpid(), list(sys.path), sys.stdout)
    context.obj.append(program)


def _finish(
    recorder: BackgroundRecorder, output_format: Format, pid: int, path: list[str], out: TextIO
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


def _report(recorder: BackgroundRecorder, output_format: Format, file: TextIO) -> None:
    from kernelprof.model.statistics import Overview
    from kernelprof.report.advice import print_advice
    from kernelprof.report.summary import print_summary, summary_document
    from kernelprof.report.terminal import console_for
    from kernelprof.rules.engine import advise

    overview = Overview(recorder.recording())
    advice = advise(overview.recording)
    if output_format == Format.JSON:
        # One line, the last, as the script's own output comes before it.
        print("\n" + json.dumps(summary_document(overview) | advice.to_dict()), file=file)
        return
    console = console_for(file)
    with console.capture() as report:  # Rich would answer a broken pipe by exiting
        console.print()
        print_summary(console, overview)
        print_advice(console, advice, overview.recording)
    file.write(report.get())
