"""`kernelprof diff`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.comparison import TOTAL, Change, Comparison, check_allowances, percentage
from kernelprof.benchmarking.comparing import compare_analyses
from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    DONE,
    count_or_all,
    declare_format,
    declare_repeatable,
    declare_scheduler,
    print_json,
    print_rows,
    say,
)
from kernelprof.common.errors import UsageError
from kernelprof.common.progress import Progress
from kernelprof.report.comparison import clock_of
from kernelprof.report.terminal.comparison import MOST_ROWS, print_comparison
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.progress import ProgressLine

#: In CSV, a difference's fields follow those of its change, under these names.
_OF_TOTALS = {
    "before_ns": "before_total_ns",
    "after_ns": "after_total_ns",
    "difference_ns": "difference_ns",
    "ratio": "total_ratio",
    "verdict": "total_verdict",
}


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
    add("--top", type=count_or_all, default=MOST_ROWS, metavar="N|all", help="rows to print")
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
        print_rows([*Change.__annotations__, "kind", *_OF_TOTALS.values()], _rows(comparison))
    else:
        print_comparison(console_for(), comparison, options.top)
    status, reasons = (
        (DONE, []) if threshold is None else comparison.gate(threshold, options.strict, allowed)
    )
    for reason in [*(comparison.warnings if options.format == "csv" else ()), *reasons]:
        say(reason)
    return status


def _rows(comparison: Comparison) -> Iterator[list[Any]]:
    changes = {("kernel", it.name): it for it in comparison}
    changes |= {(TOTAL, TOTAL): comparison.total} if comparison.total else {}
    kinds = [("kernel", it) for it in comparison.differences]
    kinds += [("copy", it) for it in comparison.copies]
    kinds += [(f"region on the {clock_of(it)}", it) for it in comparison.regions]
    for kind, it in [*kinds, *([(TOTAL, comparison.overall)] if comparison.overall else [])]:
        shared = {
            name: vars(it)[name] for name in ("name", "before_name", "before_count", "after_count")
        }
        change = changes.get((kind, it.name))
        cells = (vars(change) if change else shared) | {"causes": "; ".join(it.causes)}
        yield [*map(cells.get, Change.__annotations__), kind, *map(vars(it).get, _OF_TOTALS)]


def _split(text: str, known: Collection[str]) -> tuple[str, str]:
    """Splits OLD=NEW where OLD is a known name, as names may hold an equals sign too."""
    cuts = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    if not cuts:
        raise UsageError(f"--match takes OLD=NEW, not {text!r}")
    return next((cut for cut in cuts if cut[0] in known), cuts[0])
