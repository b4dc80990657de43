"""`kernelprof analyze`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, cast

import typer

from kernelprof.cli.output import Format, FormatOption, RulesOption, print_json
from kernelprof.model.errors import UsageError
from kernelprof.model.language import Language

CHECK_FAILED = 1


class Threshold(StrEnum):
    OPTIMIZATION = "optimization"
    WARNING = "warning"
    ERROR = "error"


def analyze(
    file: Annotated[
        Path, typer.Argument(help="An Nsight Compute report (.ncu-rep) or CSV export.")
    ],
    kernel: Annotated[
        list[str] | None, typer.Option(help="Only kernels that match this glob; repeatable.")
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option(help="Only this rule's findings; repeatable.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show minor findings and missing metrics in full.")
    ] = False,
    fail_on: Annotated[
        Threshold | None, typer.Option(help="Exit with 1 on a finding of this severity or worse.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(help="Of the fixes: numba, cupy, triton or cuda.")
    ] = None,
    rule_files: RulesOption = None,
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Say what bounds each kernel of a recording, and what to change. It needs no GPU."""
    from kernelprof.formats.reader import read
    from kernelprof.model.finding import SEVERITIES
    from kernelprof.rules import engine, load

    for path in rule_files or ():
        load(path)
    recording = read(file)
    rules = [name.strip() for names in rule or () for name in names.split(",")]
    advice = engine.advise(recording, kernel or (), rules, cast(Language | None, language))
    if output_format == Format.JSON:
        print_json(advice.to_dict() | {"warnings": recording.warnings})
    else:
        from kernelprof.report.advice import print_advice
        from kernelprof.report.origin import print_origin, print_warnings
        from kernelprof.report.terminal import console_for

        console = console_for()
        print_origin(console, recording)
        print_advice(console, advice, recording, everything or bool(rules))
        print_warnings(console, recording.warnings)
    if fail_on:
        failing = SEVERITIES[SEVERITIES.index(fail_on.value) :]
        if count := sum(finding.severity in failing for finding in advice):
            typer.echo(f"kernelprof: findings of severity {fail_on} or worse: {count:,}", err=True)
            raise typer.Exit(CHECK_FAILED)
        if not advice.checked:
            raise UsageError(f"--fail-on has nothing to judge: {file} lacks the rules' metrics")
