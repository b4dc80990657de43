"""`kernelprof stats`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from kernelprof.cli.output import (
    DONE,
    between_commas,
    count_or_all,
    declare_files,
    declare_repeatable,
    print_json,
    print_rows,
    say,
)
from kernelprof.common.errors import UsageError
from kernelprof.report.terminal.progress import ProgressLine

if TYPE_CHECKING:
    from kernelprof.analysis.nsys_reports import Table
    from kernelprof.stats.summary import Summary

_FORMATS = ("table", "json", "csv", *(f"csv:mem={unit}" for unit in ("B", "KB", "MB", "GB")))


def declare(parser: ArgumentParser) -> None:
    declare_files(parser)
    declare_repeatable(
        parser, "--report", "A,B", "reports of nsys stats, such as cuda_api_sum", "-r"
    )
    parser.add_argument(
        "--callers", action="store_true", help="say which code used the GPU, and for what"
    )
    parser.add_argument(
        "--top", type=count_or_all, default=20, metavar="N|all", help="rows of each printed table"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="read the files on a Dask cluster")
    parser.add_argument(
        "-f",
        "--format",
        choices=_FORMATS,
        default="table",
        metavar="table|json|csv",
        help="how to print the result; csv:mem=B gives sizes in bytes",
    )


def execute(options: Namespace) -> int:
    """Summarise the kernels, copies, API calls and regions of profiles. It needs no GPU."""
    from kernelprof.analysis import nsys_reports
    from kernelprof.formats import reader
    from kernelprof.stats.summary import USUAL, summarise

    style, _, unit = options.format.partition(":mem=")
    names = between_commas(options.report)
    if names and options.callers:
        raise UsageError("give either --report or --callers")
    if style == "csv" and not (names or options.callers):
        names = ["cuda_gpu_kern_sum"]
    names = list(dict.fromkeys(map(nsys_reports.report_name, names)))
    summed = {name: nsys_reports.REPORTS[name] for name in names if name != nsys_reports.TRACE}
    wanted = [] if names or (options.callers and style != "json") else list(USUAL)
    wanted += ["callers"] * options.callers + [*{measure: 0 for measure, _ in summed.values()}]

    with ProgressLine("reading") as progress:
        files = [file.absolute() if options.scheduler else file for file in options.files]
        sources = reader.all_sources(files, options.rank, options.window)
        summary = summarise(sources, wanted, progress, options.scheduler)
        tables = {
            name: summed[name][1](summary, unit or "MB")
            if name in summed
            else nsys_reports.trace(reader.read_sources(sources, progress), unit or "MB")
            for name in names
        }
    printers = {"table": _print_tables, "json": _print_json, "csv": _print_csv}
    printers[style](summary, tables, options)
    return DONE


def _print_tables(summary: Summary, tables: dict[str, Table], options: Namespace) -> None:
    from kernelprof.report.terminal import stats
    from kernelprof.report.terminal.console import console_for
    from kernelprof.report.terminal.origin import print_source, print_warnings

    console = console_for()
    if not (tables or options.callers):
        stats.print_stats(console, summary, options.top)
        return
    print_source(console, summary.facts, summary.used_devices)
    if options.callers:
        stats.print_callers(console, summary.causes, options.top)
    for name, table in tables.items():
        stats.print_report(console, name, table, options.top)
    print_warnings(console, summary.facts.warnings)


def _print_json(summary: Summary, tables: dict[str, Table], options: Namespace) -> None:
    from kernelprof.analysis.callers import gpu_use
    from kernelprof.report.documents import facts_document, stats_document

    document = facts_document(summary.facts) if tables else stats_document(summary)
    for name, table in tables.items():
        document[name] = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    if options.callers:
        document |= {"gpu_use": gpu_use(summary.causes), "callers": list(map(vars, summary.causes))}
    print_json(document)


def _print_csv(summary: Summary, tables: dict[str, Table], options: Namespace) -> None:
    from kernelprof.analysis.callers import Cause
    from kernelprof.cli.output import print_csv

    if options.callers:
        print_csv(Cause, summary.causes)
    for index, table in enumerate(tables.values()):
        print(end="\n" if index else "")
        print_rows(*table)
    for warning in summary.facts.warnings:
        say(warning)
