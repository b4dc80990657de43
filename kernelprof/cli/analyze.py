"""`kernelprof analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from kernelprof.cli.output import Format, FormatOption, print_json


def analyze(
    file: Annotated[Path, typer.Argument(help="An Nsight Compute report (.ncu-rep).")],
    output_format: FormatOption = Format.TABLE,
) -> None:
    """Run the rules on a recording's counters. It needs no GPU."""
    from kernelprof.formats import ncu_report
    from kernelprof.model.statistics import Overview
    from kernelprof.report.advice import advice_document, print_advice
    from kernelprof.report.summary import print_origin, print_warnings
    from kernelprof.report.terminal import console_for
    from kernelprof.rules.engine import advise

    recording = ncu_report.read(file)
    advice = advise(recording)
    if output_format == Format.JSON:
        print_json(advice_document(advice) | {"warnings": recording.warnings})
        return
    console = console_for()
    print_origin(console, recording)
    print_advice(console, Overview(recording), advice)
    print_warnings(console, recording.warnings)
