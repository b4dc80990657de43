"""`kernelprof diff`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from kernelprof.cli.output import (
    DONE,
    declare_format,
    declare_repeatable,
    print_json,
    print_rows,
    say,
)
from kernelprof.common.errors import UsageError
from kernelprof.report.terminal.progress import ProgressLine

if TYPE_CHECKING:
    from kernelprof.analysis.comparison import Comparison
    from kernelprof.model.recording import Recording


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
    declare_format(parser, one_table=True)


def declare_match(parser: ArgumentParser) -> None:
    declare_repeatable(parser, "--match", "OLD=NEW", "pair a kernel of A with one of B")


def compare(before: "Recording", after: "Recording", pairs: Collection[str]) -> "Comparison":
    """`pairs` are the values of --match."""
    from kernelprof.analysis.identity import identities
    from kernelprof.benchmarking.comparing import compare_recordings

    known = {n for k in identities(before.launches) for n in (k.shown, k.name, k.full_name)}
    known |= {benchmark.name for benchmark in before.benchmarks}
    match = dict(_split(text, known) for text in pairs)
    if len(match) < len(set(pairs)):
        raise UsageError("--match pairs one kernel of A with several of B")
    return compare_recordings(before, after, match)


def execute(options: Namespace) -> int:
    """Say whether each kernel got faster or slower, and why. It needs no GPU."""
    from kernelprof.analysis.comparison import Change, check_allowances, percentage
    from kernelprof.formats.reader import read

    allowed = check_allowances(options.allow)
    if options.fail_above is None and (options.strict or allowed):
        raise UsageError("--strict and --allow are for a gate: give --fail-above too")
    threshold = None if options.fail_above is None else percentage(options.fail_above)
    with ProgressLine("comparing"):
        comparison = compare(read(options.before), read(options.after), options.match)

    if options.format == "json":
        print_json(comparison.to_dict())
    elif options.format == "csv":
        rows = [*comparison, *filter(None, [comparison.total])]
        cells = (vars(row) | {"causes": "; ".join(row.causes)} for row in rows)
        print_rows(list(Change.__annotations__), (list(row.values()) for row in cells))
    else:
        from kernelprof.report.terminal.comparison import print_comparison
        from kernelprof.report.terminal.console import console_for

        print_comparison(console_for(), comparison)
    status, reasons = (
        (DONE, []) if threshold is None else comparison.gate(threshold, options.strict, allowed)
    )
    for reason in [*(comparison.warnings if options.format == "csv" else ()), *reasons]:
        say(reason)
    return status


def _split(text: str, known: Collection[str]) -> tuple[str, str]:
    """Names may hold an equals sign themselves."""
    cuts = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    if not cuts:
        raise UsageError(f"--match takes OLD=NEW, not {text!r}")
    return next((cut for cut in cuts if cut[0] in known), cuts[0])
