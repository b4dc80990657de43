"""`kernelprof report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.selection import select
from kernelprof.cli.diff import compare, declare_match
from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    FILE_HELP,
    declare_force,
    declare_part,
    declare_rules,
    declare_scheduler,
    declare_source,
    declare_stretch,
    load_rules,
    say,
    stem,
)
from kernelprof.common.errors import UsageError
from kernelprof.formats.source_text import SourceFolder
from kernelprof.formats.writing import check_file_target
from kernelprof.model.recording import TIMELINE_TABLES
from kernelprof.report.html import page
from kernelprof.report.html.profile_page import profile_page
from kernelprof.report.html.result_pages import comparison_page
from kernelprof.report.reportable import reopening
from kernelprof.report.terminal.progress import ProgressLine


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help=FILE_HELP)
    add("after", type=Path, nargs="?", metavar="B", help="compare FILE, as before, with this")
    add("-o", "--output", type=Path, metavar="PATH", help="by default FILE's name, with .html")
    declare_part(parser)
    declare_stretch(parser)
    declare_match(parser)
    declare_source(parser)
    declare_rules(parser)
    declare_scheduler(parser)
    declare_force(parser)


def execute(options: Namespace) -> int:
    if options.match and not options.after:
        raise UsageError("--match is for a comparison: give two files")
    if options.after and (options.start, options.end) != (None, None):
        raise UsageError("--start and --end are for one profile, not for a comparison")
    files = [options.file, *filter(None, [options.after])]
    output = options.output or Path("-vs-".join(map(stem, files)) + ".html")
    check_file_target(output, options.force, files)
    load_rules(options.rules)
    source = SourceFolder(options.source) if options.source else None
    with ProgressLine("reporting") as progress:
        if options.after:
            comparison = compare(files, options, progress)
            page.write(comparison_page(comparison, page.FILE, _titles(*files)), output)
        else:
            with opened(files, options, progress) as analysis:
                page.write(_page(analysis, options, source), output)
    say(f"wrote {output}")
    return DONE


def _page(analysis: Analysis, options: Namespace, source: SourceFolder | None) -> page.Page:
    title, start, end = options.file.resolve().name, options.start, options.end
    title += f", rank {options.rank}" * (options.rank is not None)
    title += f", window {options.window}" * (options.window is not None)
    if (start, end) != (None, None):
        if analysis.facts.benchmarks or analysis.facts.tuning:
            raise UsageError(f"--start and --end are for a timeline, and {title} is a benchmark")
        stretch = select(analysis, (), start, end, to_show=True)
        if not any(map(stretch.rows, TIMELINE_TABLES)):
            raise UsageError(f"no record of {title} has a start time in that stretch")
        analysis = Analysis.of(stretch)
        title += f", from {start or 0:.9g} s" + ("" if end is None else f" to {end:.9g} s")
    command = reopening(options.file, options.rank, options.window)
    return profile_page(analysis, page.FILE, title, source, command)


def _titles(before: Path, after: Path) -> tuple[str, str]:
    """Names the two sides, with their folders only if nothing else tells them apart."""
    old, new = before.resolve(), after.resolve()
    if old.name != new.name:
        return old.name, new.name
    return f"{old.parent.name}/{old.name}", f"{new.parent.name}/{new.name}"
