"""`kernelprof export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.selection import select
from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    declare_files,
    declare_force,
    declare_repeatable,
    declare_stretch,
    say,
    stem,
    unpacked,
)
from kernelprof.common.errors import UsageError
from kernelprof.common.units import size
from kernelprof.export import files as export
from kernelprof.report.attribution import Attributed
from kernelprof.report.terminal.progress import ProgressLine

_FORMATS = {
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite"),
    **dict.fromkeys((".json", ".pftrace", ".perfetto", ".perfetto-trace"), "perfetto"),
    ".csv": "csv",
    ".kprof": "kprof",
    ".speedscope": "speedscope",
    **dict.fromkeys((".folded", ".collapsed"), "folded"),
}
_SUFFIXES = {
    "sqlite": ".sqlite",
    "perfetto": ".json",
    "csv": ".csv",
    "kprof": ".kprof",
    "speedscope": ".speedscope.json",
    "folded": ".folded",
}
_MOST_BYTES_TO_VIEW = 256e6


def declare(parser: ArgumentParser) -> None:
    declare_files(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="PATH", help="a name that ends in .gz is compressed")
    add("--format", "--to", choices=_SUFFIXES, help="by default, as the output's name says")
    add("--table", help="the one that a CSV file holds, such as copies or api")
    declare_repeatable(parser, "--kernel", "GLOB", "of the kernels, only those that match")
    declare_stretch(parser)
    declare_force(parser)


def execute(options: Namespace) -> int:
    kind, output = _target(options)
    if options.table and kind != "csv":
        raise UsageError(f"--table is for CSV; the {kind} format holds all the tables")
    export.check_target(output, kind, options.files, options.force)
    if kind in export.STACK_WRITERS:
        return _export_stacks(options, kind, output)
    with ProgressLine("exporting") as progress:
        with opened(options.files, options, progress) as analysis:
            recording = select(analysis, options.kernel, options.start, options.end)
        written = export.write(recording, output, kind, options.table or "launches")
    notes = [*recording.warnings, f"wrote {output}"]
    if kind == "perfetto" and written > _MOST_BYTES_TO_VIEW:
        notes.append(
            f"at {size(written)} unpacked, a browser may not open it. Narrow it with --start, "
            "--end, --kernel or --rank."
        )
    for note in notes:
        say(note)
    return DONE


def _export_stacks(options: Namespace, kind: str, output: Path) -> int:
    with (
        ProgressLine("exporting") as progress,
        opened(options.files, options, progress) as analysis,
    ):
        if options.kernel or options.start is not None or options.end is not None:
            chosen = select(analysis, options.kernel, options.start, options.end)
            analysis = Analysis.of(chosen)
        export.write_stacks(analysis.attribution.stacks, output, kind)
        notes = [*Attributed(analysis, "line").notes, *analysis.facts.warnings]
    for note in (*notes, f"wrote {output}"):
        say(note)
    return DONE


def _target(options: Namespace) -> tuple[str, Path]:
    if options.output:
        name = options.output.name.replace(_SUFFIXES["speedscope"], ".speedscope")
        if kind := options.format or _FORMATS.get(unpacked(name).suffix):
            return kind, options.output
    elif options.format:
        return options.format, Path(stem(options.files[0]) + _SUFFIXES[options.format])
    raise UsageError(
        f"give --format, or an output whose name ends in {', '.join(_SUFFIXES.values())}"
    )
