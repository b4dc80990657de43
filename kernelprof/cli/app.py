"""The `kernelprof` command. Errors become exit statuses here, and nowhere else."""

import sys
from typing import Annotated

import typer

from kernelprof import __version__
from kernelprof.capture.script import Script
from kernelprof.cli import analyze, doctor, metrics, run
from kernelprof.model.errors import KernelprofError
from kernelprof.model.text import printable

BAD_USAGE = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(analyze.analyze)
app.command()(metrics.metrics)
app.command()(doctor.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kernelprof {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """How long a GPU kernel took, why, and what to change."""


def main() -> None:
    # A script runs after Typer has finished, which would otherwise handle its exceptions.
    scripts: list[Script] = []
    hook = sys.excepthook
    try:
        app(prog_name="kernelprof", obj=scripts)
    except KernelprofError as error:
        print(f"kernelprof: {printable(str(error))}", file=sys.stderr)
        sys.exit(BAD_USAGE)
    except SystemExit:
        if not scripts:
            raise
    sys.excepthook = hook
    scripts[0].execute()
