"""`kernelprof metrics`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from kernelprof import metrics as known
from kernelprof import native
from kernelprof.capture.survey import survey
from kernelprof.cli.output import DONE, declare_format, declare_repeatable, print_csv, print_json
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.units import counted
from kernelprof.report.terminal.console import console_for, print_prose


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "glob", nargs="?", help="such as 'dram__*'; with a dot, it matches full names"
    )
    parser.add_argument("--chip", help="such as gh100; by default, this GPU's")
    declare_repeatable(parser, "--plan", "A,B", "count the passes of these presets or metrics")
    declare_format(parser, one_table=True)


def execute(options: Namespace) -> int:
    plan, glob = options.plan, options.glob
    if plan and glob:
        raise UsageError("give either a glob or --plan; separate the planned names with commas")
    catalog = known.catalog(options.chip or _present_chip())
    document: dict[str, Any] = {"chip": catalog.chip}
    if plan:
        planned = known.plan(plan, catalog.chip)
        listed = [catalog[name] for name in planned.metrics]
        document["passes"] = planned.passes
    elif not (listed := catalog.find(glob or "*")):
        hint = "" if "*" in glob else f"A glob such as '*{glob}*' matches part of a name."
        raise unknown_name(f"{catalog.chip} metric", glob, catalog.near(glob), hint)

    if options.format == "json":
        print_json(document | {"metrics": [asdict(metric) for metric in listed]})
    elif options.format == "csv":
        print_csv(known.Metric, listed)
    else:
        console = console_for()
        for metric in listed:
            print_prose(console, f"{metric.name} ({metric.unit or 'no unit'})", "bold")
            print_prose(console, metric.description, indent=4)
        closing = f"{counted(len(listed), 'metric', 'metrics')} of {catalog.chip}"
        if plan:
            closing += f", in {counted(planned.passes, 'pass', 'passes')}"
        print_prose(console, f"{closing}.")
    return DONE


def _present_chip() -> str:
    present = survey(with_chips=True).chips if native.has_driver() else []
    if len(present) != 1:
        found = "several kinds of GPU" if present else "no GPU to ask"
        raise UsageError(
            f"there is {found}; give --chip, one of {', '.join(present or known.chips())}"
        )
    return present[0]
