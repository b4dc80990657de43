"""`kernelprof diff`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from pathlib import Path

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.comparison import Change, Comparison, check_allowances, percentage
from kernelprof.benchmarking.comparing import compare_analyses
from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    declare_format,
    declare_repeatable,
    declare_scheduler,
    print_json,
    print_rows,
    say,
)
from kernelprof.common.errors import UsageError
from kernelprof.common.progress import Progress
from kernelprof.report.terminal.comparison import print_comparison
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.progress import ProgressLine


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "before",
        type=Path,
        metavar="A",
        help="a profile, a saved benchmark, or another tool's file",
    )
    add("after", type=Path, metavar="B", help="likewise; ratios are B over A")
    declare_match(parser)
    add(
        "--fail-above",
        metavar="PERCENT",
        help="exit with 1 if slower, and by more than, say, 5%%",
    )
    add("--strict", action="store_true", help="also exit with 1 if a verdict is unsure")
    declare_repeatable(
        parser,
        "--allow",
        "A,B",
        "judge despite no-match, no-interval, different-devices, different-timers or all",
    )
    declare_scheduler(parser)
    declare_format(parser, one_table=True)


def declare_match(parser: ArgumentParser) -> None:
    declare_repeatable(parser, "--match", "OLD=NEW", "pair a kernel of A with one of B")


def compare(files: Sequence[Path], options: Namespace, progress: Progress) -> Comparison:
    """Compares two files under the options --match, --scheduler, --rank and --window."""
    with (
        opened(files[:1], options, progress) as before,
        opened(files[1:], options, progress) as after,
    ):
        return compare_analyses(before, after, _match(before, options.match))


def _match(before: Analysis, pairs: Collection[str]) -> dict[str, str]:
    known = {n for k in before.kernels.identities for n in (k.shown, k.name, k.full_name)}
    known |= {benchmark.name for benchmark in before.facts.benchmarks}
    match = dict(_split(text, known) for text in pairs)
    if len(match) < len(set(pairs)):
        raise UsageError("--match pairs one kernel of A with several of B")
    return match


def execute(options: Namespace) -> int:
    allowed = check_allowances(options.allow)
    if options.fail_above is None and (options.strict or allowed):
        raise UsageError("--strict and --allow are for a gate: give --fail-above too")
    threshold = None if options.fail_above is None else percentage(options.fail_above)
    with ProgressLine("comparing") as progress:
        comparison = compare([options.before, options.after], options, progress)

    if options.format == "json":
        print_json(comparison.to_dict())
    elif options.format == "csv":
        rows = [*comparison, *filter(None, [comparison.total])]
        cells = (vars(row) | {"causes": "; ".join(row.causes)} for row in rows)
        print_rows(list(Change.__annotations__), (list(row.values()) for row in cells))
    else:
        print_comparison(console_for(), comparison)
    status, reasons = (
        (DONE, []) if threshold is None else comparison.gate(threshold, options.strict, allowed)
    )
    for reason in [*(comparison.warnings if options.format == "csv" else ()), *reasons]:
        say(reason)
    return status


def _split(text: str, known: Collection[str]) -> tuple[str, str]:
    """Splits OLD=NEW where OLD is a known name, as names may hold an equals sign too."""
    cuts = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    if not cuts:
        raise UsageError(f"--match takes OLD=NEW, not {text!r}")
    return next((cut for cut in cuts if cut[0] in known), cuts[0])
