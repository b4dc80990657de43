"""`kernelprof cpu`."""

import contextlib
import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any, TextIO

from kernelprof.capture.command import Relay
from kernelprof.capture.cpu.access import require_extra
from kernelprof.capture.cpu.counting import why_no_counters
from kernelprof.capture.cpu.events import GENERAL, Event, find_events, vector_events
from kernelprof.capture.cpu.processor import Processor, this_processor
from kernelprof.cli.output import (
    DONE,
    between_commas,
    count_or_all,
    declare_force,
    declare_repeatable,
    print_json,
    say,
    seconds,
)
from kernelprof.cli.run import command_of, declare_program
from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.formats.writing import check_file_target, explaining, write_json
from kernelprof.model.cpu import CpuProfile, Mix
from kernelprof.report.terminal.console import console_for, print_table
from kernelprof.report.terminal.cpu import interval_line, print_cpu
from kernelprof.report.terminal.warnings import print_warnings

_LEAST_SECONDS = 0.01


def declare(parser: ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [options] -- COMMAND [arguments]\n"
        "       %(prog)s [options] --pid N [--duration SECONDS] [--interval SECONDS]"
    )
    add = parser.add_argument
    declare_program(parser)
    add("-p", "--pid", type=int, metavar="N", help="watch this process, with its children")
    add(
        "--duration",
        type=seconds,
        metavar="SECONDS",
        help="for this long; by default, until Ctrl-C",
    )
    add("--interval", type=seconds, metavar="SECONDS", help="and print the shares this often")
    declare_repeatable(parser, "--event", "A,B", "also count these, such as EXE.AMX_BUSY", "-e")
    add("--list-events", action="store_true", help="list what -e takes on this processor")
    add("--top", type=count_or_all, default=10, metavar="N|all", help="libraries and functions")
    add("-o", "--output", type=Path, metavar="FILE", help="also write the result here, as JSON")
    declare_force(parser)
    add(
        "--format", choices=("table", "json"), help="print the result on standard output, like this"
    )
    add("-q", "--quiet", action="store_true", help="print no report")


def execute(options: Namespace) -> int:
    _check_usage(options)
    processor = this_processor()
    if options.list_events:
        _list_events(processor, options.format)
        return DONE
    events = find_events(between_commas(options.event), processor)
    require_extra()
    if options.output:
        check_file_target(options.output, options.force)
    return (_of_command if options.pid is None else _of_process)(options, processor, events)


def _check_usage(options: Namespace) -> None:
    has_command = options.program not in ([], ["--"]) or options.module is not None
    if has_command + (options.pid is not None) + options.list_events != 1:
        raise UsageError(
            "give either a command, as in `kernelprof cpu -- ./app`, or --pid N, or --list-events"
        )
    for name in ("duration", "interval"):
        if (given := getattr(options, name)) is not None:
            if options.pid is None:
                raise UsageError(f"--{name} goes with --pid; a command is watched to its end")
            if given < _LEAST_SECONDS:
                raise UsageError(f"--{name} must be at least {_LEAST_SECONDS} seconds")


def _list_events(processor: Processor, kind: str | None) -> None:
    events = (*vector_events(processor), *GENERAL)
    if kind == "json":
        print_json({"events": [event._asdict() for event in events]})
    else:
        rows = ([event.name, event.description] for event in events)
        print_table(console_for(), ("event", "counts"), rows, (0, 1))
    if reason := why_no_counters():
        say(reason)


def _of_command(options: Namespace, processor: Processor, events: list[Event]) -> int:
    command = command_of(options)[0]
    relay = Relay()  # early, so that every thread started from here on holds signals too
    from kernelprof.capture.cpu.watching import watching_commands

    with watching_commands(processor, events) as monitor:
        status = relay.run(command, {})
    relay.release()
    try:
        # A command's standard output is its own, unless a format is asked for.
        _conclude(options, monitor.result(), {}, sys.stdout if options.format else sys.stderr)
    except BrokenPipeError:
        pass
    except (KernelprofError, OSError) as error:
        say(str(error))
    return relay.pass_on(status)


def _of_process(options: Namespace, processor: Processor, events: list[Event]) -> int:
    ending = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    ending = {number for number in ending if signal.getsignal(number) != signal.SIG_IGN}
    signal.pthread_sigmask(signal.SIG_BLOCK, ending)  # before any thread starts
    from kernelprof.capture.cpu.watching import watch_process

    intervals: list[dict[str, Any]] = []

    def on_interval(part: CpuProfile) -> None:
        end_ns = part.duration_ns + (intervals[-1]["end_ns"] if intervals else 0)
        counters = [vars(counter) for counter in part.counters]
        intervals.append({"end_ns": end_ns, **Mix.to_dict(part), "counters": counters})
        if not options.quiet:
            out = sys.stderr if options.format == "json" else sys.stdout
            print(interval_line(part, end_ns), file=out, flush=True)

    result = watch_process(
        options.pid, processor, events, options.duration, options.interval, on_interval, ending
    )
    _conclude(options, result, {"intervals": intervals} if options.interval else {}, sys.stdout)
    return DONE


def _conclude(
    options: Namespace, result: CpuProfile, more: dict[str, Any], out: TextIO | None
) -> None:
    document = result.to_dict() | more
    with contextlib.ExitStack() as stack:
        # Either is done though the other fails.
        if out and (options.format or not options.quiet):
            stack.callback(_print, options, result, document, out)
        if options.output:
            with explaining(options.output):
                write_json(options.output.resolve(), document)
        if options.format == "json" or options.quiet:
            for warning in result.warnings:
                say(warning)


def _print(options: Namespace, result: CpuProfile, document: dict[str, Any], out: TextIO) -> None:
    with open(out.fileno(), "w", closefd=False) as file:
        if options.format == "json":
            # One line, the last, as a command's own output comes before it.
            file.write("\n" * (options.pid is None) + json.dumps(document) + "\n")
            return
        console = console_for(file)
        with console.capture() as text:  # Rich would answer a broken pipe by exiting
            print_cpu(console, result, options.top)
            print_warnings(console, result.warnings)
        file.write(text.get())
