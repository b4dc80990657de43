"""`kernelprof doctor`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from kernelprof.capture.health import CPU_FACTS, Check, run_checks
from kernelprof.cli.output import CHECK_FAILED, DONE, declare_format, print_csv, print_json
from kernelprof.report.terminal.console import console_for, print_prose


def declare(parser: ArgumentParser) -> None:
    declare_format(parser, one_table=True)


def execute(options: Namespace) -> int:
    checks = run_checks()
    if options.format == "json":
        print_json({"checks": [asdict(check) for check in checks]})
    elif options.format == "csv":
        print_csv(Check, checks)
    else:
        console = console_for()
        for check in checks:
            verdict, style = ("ok  ", "green") if check.ok else ("FAIL", "red")
            if check.name in CPU_FACTS:
                verdict, style = "info", "cyan"
            print_prose(console, f"{verdict} {check.name}", style)
            print_prose(console, check.detail, indent=5)
            if check.fix:
                print_prose(console, f"Fix: {check.fix}", "bold", indent=5)
    return DONE if all(check.ok for check in checks) else CHECK_FAILED
