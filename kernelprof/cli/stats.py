"""`kernelprof stats`."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import fields

from kernelprof.analysis import nsys_reports
from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.callers import Cause, gpu_use
from kernelprof.analysis.nsys_reports import Table
from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    between_commas,
    count_or_all,
    declare_files,
    declare_repeatable,
    declare_scheduler,
    declare_source,
    print_csv,
    print_json,
    print_rows,
    say,
)
from kernelprof.common.errors import UsageError
from kernelprof.formats.source_text import SourceFolder
from kernelprof.model.attribution import GROUPINGS, Row
from kernelprof.report.attribution import Attributed
from kernelprof.report.documents import facts_document, stats_document
from kernelprof.report.terminal import stats
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.origin import print_origin
from kernelprof.report.terminal.progress import ProgressLine
from kernelprof.report.terminal.warnings import print_warnings

_FORMATS = ("table", "json", "csv", *(f"csv:mem={unit}" for unit in ("B", "KB", "MB", "GB")))


def declare(parser: ArgumentParser) -> None:
    declare_files(parser)
    declare_repeatable(
        parser, "--report", "A,B", "reports of nsys stats, such as cuda_api_sum", "-r"
    )
    parser.add_argument(
        "--callers", action="store_true", help="say which code used the GPU, and for what"
    )
    parser.add_argument("--by", choices=GROUPINGS, help="GPU time by what asked for it")
    declare_source(parser)
    parser.add_argument(
        "--top", type=count_or_all, default=20, metavar="N|all", help="rows of each printed table"
    )
    declare_scheduler(parser)
    parser.add_argument(
        "-f",
        "--format",
        choices=_FORMATS,
        default="table",
        metavar="table|json|csv",
        help="how to print the result; csv:mem=B gives sizes in bytes",
    )


def execute(options: Namespace) -> int:
    style, _, unit = options.format.partition(":mem=")
    names = between_commas(options.report)
    if sum(map(bool, (names, options.callers, options.by))) > 1:
        raise UsageError("give either --report or --callers or --by")
    if options.source and options.by != "line":
        raise UsageError("--source is for --by line")
    if options.by:
        return _by_caller(options, style)
    if style == "csv" and not (names or options.callers):
        names = ["cuda_gpu_kern_sum"]
    names = list(dict.fromkeys(map(nsys_reports.report_name, names)))
    with ProgressLine("reading") as progress, opened(options.files, options, progress) as analysis:
        tables = {name: nsys_reports.REPORTS[name](analysis, unit or "MB") for name in names}
        # All is worked out before anything is printed, while the line of progress shows.
        document = facts_document(analysis.facts)
        if not names and (style == "json" or not options.callers):
            document = stats_document(analysis)
        if options.callers:
            document |= {
                "gpu_use": gpu_use(analysis.causes),
                "callers": list(map(vars, analysis.causes)),
            }
    if style == "json":
        print_json(
            document
            | {
                name: [dict(zip(it.header, row, strict=True)) for row in it.rows]
                for name, it in tables.items()
            }
        )
    else:
        (_print_csv if style == "csv" else _print_tables)(analysis, tables, options)
    return DONE


def _by_caller(options: Namespace, style: str) -> int:
    folder = SourceFolder(options.source) if options.source else None
    with ProgressLine("reading") as progress, opened(options.files, options, progress) as analysis:
        rows, facts = Attributed(analysis, options.by, folder), analysis.facts
    if style == "json":
        print_json(rows.to_dict() | facts_document(facts))
    elif style == "csv":
        header = [it.name for it in fields(rows[0] if rows else Row) if it.name != "variants"]
        cells = ([getattr(row, name) for name in header] for row in rows)
        print_rows(
            header,
            ([json.dumps(it) if isinstance(it, list) else it for it in row] for row in cells),
        )
        for note in (*rows.notes, *facts.warnings):
            say(note)
    else:
        console = console_for()
        print_origin(console, analysis)
        rows.print(console, options.top)
        print_warnings(console, facts.warnings)
    return DONE


def _print_tables(analysis: Analysis, tables: dict[str, Table], options: Namespace) -> None:
    console = console_for()
    if not (tables or options.callers):
        stats.print_stats(console, analysis, options.top)
        return
    print_origin(console, analysis)
    if options.callers:
        stats.print_callers(console, analysis.causes, options.top)
    for name, table in tables.items():
        stats.print_report(console, name, table, options.top)
    print_warnings(console, analysis.facts.warnings)


def _print_csv(analysis: Analysis, tables: dict[str, Table], options: Namespace) -> None:
    if options.callers:
        print_csv(Cause, analysis.causes)
    for index, table in enumerate(tables.values()):
        print(end="\n" if index else "")
        print_rows(*table)
    for warning in analysis.facts.warnings:
        say(warning)
