"""The `kernelprof` command. Errors become exit statuses here, and nowhere else.

It uses argparse, as importing Typer would take a third of the time of a short analysis.
"""

import argparse
import os
import signal
import sys
from typing import Any, NoReturn

from kernelprof import __version__
from kernelprof.cli import analyze, cpu, diff, doctor, export, inspect, metrics, report, run, stats
from kernelprof.common.errors import CompileError, KernelprofError, UsageError
from kernelprof.common.options import Once
from kernelprof.common.text import printable

BAD_USAGE = 2
_KILLED_BY_SIGPIPE = 128 + 13  # Windows has no such signal

_COMMANDS = {
    "run": run,
    "stats": stats,
    "analyze": analyze,
    "diff": diff,
    "inspect": inspect,
    "report": report,
    "export": export,
    "metrics": metrics,
    "cpu": cpu,
    "doctor": doctor,
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.register("action", None, Once)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "kernelprof", description="How long a GPU kernel took, why, and what to change."
    )
    parser.add_argument("--version", action="version", version=f"kernelprof {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        purpose = module.execute.__doc__
        module.declare(
            commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        )
    return parser


def main() -> None:
    parser = _parser()
    try:
        options = parser.parse_args()
        if options.command is None:
            parser.print_help(sys.stderr)
            sys.exit(BAD_USAGE)
        status = _COMMANDS[options.command].execute(options)
        if sys.stdout:
            sys.stdout.flush()
    except KernelprofError as error:
        lines = str(error).splitlines() if isinstance(error, CompileError) else [str(error)]
        print("kernelprof:", "\n".join(map(printable, lines)), file=sys.stderr)
        sys.exit(BAD_USAGE)
    except MemoryError:
        print("kernelprof: there is not enough memory for this input", file=sys.stderr)
        sys.exit(BAD_USAGE)
    except BrokenPipeError:
        os._exit(_KILLED_BY_SIGPIPE)  # a normal exit would try to flush again
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        print("kernelprof:", printable(cause), file=sys.stderr)
        sys.exit(BAD_USAGE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.exit(status)
