"""The `kernelprof` command. Errors become exit statuses here, and nowhere else."""

import argparse
import atexit
import gc
import importlib
import os
import signal
import sys
from typing import Any, NoReturn

from kernelprof import __version__
from kernelprof.common.errors import CompileError, KernelprofError, UsageError
from kernelprof.common.options import Once
from kernelprof.common.text import printable

BAD_USAGE = 2
_KILLED_BY_SIGPIPE = 128 + 13  # Windows has no such signal

#: Each has a module of its name, which is imported only if it is the one to run.
_COMMANDS = {
    "run": "Profile a command or a Python script, with its children, and print a summary "
    "and advice.",
    "stats": "Summarise the kernels, copies, API calls and regions of profiles. It needs no GPU.",
    "analyze": "Say what bounds each kernel and the whole program, and what to change. It needs "
    "no GPU.",
    "lines": "Show the source lines at which warps were seen, and those that made them wait. It "
    "needs no GPU.",
    "diff": "Say whether each kernel got faster or slower, and why. It needs no GPU.",
    "check": "Say whether a rewrite of a function is still right, and whether it is faster.",
    "query": "Run SQL over the tables of profiles. It needs no GPU.",
    "inspect": "Compile a kernel, and point at the lines that will make it slow. It needs no GPU.",
    "report": "Write a profile, or a comparison of two, as one HTML file that needs no network.",
    "export": "Write a profile as Nsight Systems' SQLite, for Perfetto, as CSV or as a .kprof.",
    "metrics": "List a chip's hardware metrics, or plan their collection. It needs no GPU.",
    "cpu": "Say whether a command or a process uses SSE, AVX, AVX-512 or AMX, how much, and where.",
    "doctor": "Check what GPU profiling needs, say how to fix what is missing, and describe "
    "the CPU.",
}

#: These say first that there is no native core, if there is none.
_RECORDING = ("run", "cpu", "check")
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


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
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name in sys.argv[1:2]:
            if name in _RECORDING:  # they import modules that only Linux has
                importlib.import_module("kernelprof._core")
            module = importlib.import_module(f"kernelprof.cli.{name}")
            module.declare(command)
            command.set_defaults(execute=module.execute)
    return parser


def main() -> None:
    # Nearly all that a command makes is kept to its end, so looking for garbage only costs time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        options = (parser := _parser()).parse_args()
        if "execute" not in options:
            parser.print_help(sys.stderr)
            sys.exit(BAD_USAGE)
        status = options.execute(options)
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
