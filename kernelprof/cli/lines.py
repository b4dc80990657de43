"""`kernelprof lines`."""

from argparse import ArgumentParser, Namespace

from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    declare_files,
    declare_format,
    declare_repeatable,
    declare_source,
    print_json,
)
from kernelprof.formats.source_text import SourceFolder
from kernelprof.report.documents import notices_document
from kernelprof.report.lines import MeasuredLines
from kernelprof.report.terminal.advice import print_outline
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.origin import print_origin
from kernelprof.report.terminal.progress import ProgressLine
from kernelprof.report.terminal.warnings import print_warnings


def declare(parser: ArgumentParser) -> None:
    declare_files(parser)
    declare_repeatable(parser, "--kernel", "GLOB", "only the kernels that match")
    parser.add_argument("--launch", type=int, metavar="N", help="only this launch, counted from 0")
    declare_source(parser)
    parser.add_argument("--all", action="store_true", help="show every kernel and every line")
    declare_format(parser)


def execute(options: Namespace) -> int:
    folder = SourceFolder(options.source) if options.source else None
    with ProgressLine("reading") as progress, opened(options.files, options, progress) as analysis:
        lines = MeasuredLines(analysis.lines.of_kernels(options.kernel, options.launch, folder))
    if options.format == "json":
        print_json(lines.to_dict() | notices_document(analysis.facts))
    else:
        console = console_for()
        print_origin(console, analysis)
        print_outline(console, lines.outline(options.all))
        print_warnings(console, analysis.facts.warnings)
    return DONE
