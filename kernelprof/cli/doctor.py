"""`kernelprof doctor`."""

from dataclasses import asdict

import typer

from kernelprof.cli.output import TableFormat, TableFormatOption, print_csv, print_json


def doctor(output_format: TableFormatOption = TableFormat.TABLE) -> None:
    """Check what GPU profiling needs, and say how to fix what is missing."""
    from kernelprof.capture.health import Check, run_checks
    from kernelprof.report.terminal import console_for, print_prose

    checks = run_checks()
    if output_format == TableFormat.JSON:
        print_json({"checks": [asdict(check) for check in checks]})
    elif output_format == TableFormat.CSV:
        print_csv(Check, checks)
    else:
        console = console_for()
        for check in checks:
            verdict, style = ("ok  ", "green") if check.ok else ("FAIL", "red")
            print_prose(console, f"{verdict} {check.name}", style)
            print_prose(console, check.detail, indent=5)
            if check.fix:
                print_prose(console, f"Fix: {check.fix}", "bold", indent=5)
    if not all(check.ok for check in checks):
        raise typer.Exit(1)
