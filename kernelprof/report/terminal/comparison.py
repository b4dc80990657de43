"""A comparison on a terminal: the total, then the largest changes, on one screen."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rich.console import Console

from kernelprof.analysis.comparison import Comparison, Difference
from kernelprof.common.text import middle_cut
from kernelprof.common.units import counted, difference, duration
from kernelprof.model.vocabulary import operation
from kernelprof.report import comparison as words
from kernelprof.report.terminal.console import print_line, print_prose

MOST_ROWS = 8
_MOST_OTHERS, _MOST_CAUSES, _MOST_NAMED = 3, 4, 5
#: With less room beside the figures, a name stands below them.
_NARROWEST_NAME = 24
#: Of the largest change. The causes of a smaller one are left out unless all rows are asked for.
_EXPLAINED = 0.2
_STYLES = {"faster": "green", "slower": "red", "unsure": "yellow"}


def _cells(it: Difference) -> list[str]:
    times = map(duration, words.times_of(it))
    return [
        difference(it.difference_ns),
        *times,
        words.counts_of(it),
        words.ratio_of(it),
        it.verdict,
    ]


def _print_rows(
    console: Console,
    headers: tuple[str, str],
    rows: Sequence[Difference],
    name_of: Callable[[Difference], str],
    explains: Callable[[Difference], Sequence[str]],
) -> None:
    lines = [["change", "before", "after", headers[0], "ratio", "verdict"], *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *figures = (
        "  ".join([*map(str.rjust, line[:4], widths), *map(str.ljust, line[4:], widths[4:])])
        for line in lines
    )
    names, room = list(map(name_of, rows)), console.width - len(header) - 2
    fits = room >= min(_NARROWEST_NAME, max(map(len, [headers[1], *names])))
    console.print()
    print_line(console, f"{header}  {headers[1]}" if fits else header.rstrip(), "dim")
    for it, line, name in zip(rows, figures, names, strict=True):
        style = _STYLES.get(it.verdict, "")
        print_line(console, f"{line}  {middle_cut(name, room)}" if fits else line.rstrip(), style)
        if not fits:
            print_line(console, f"  {middle_cut(name, console.width - 2)}")
        for cause in explains(it):
            print_prose(console, cause, "dim", indent=4)


def _print_kernels(console: Console, comparison: Comparison, top: int | None, rest: str) -> None:
    rows, noun = comparison.differences, "benchmark" if comparison.by_call else "kernel"
    is_mixed = len({it.on_host for it in rows}) > 1

    def name_of(it: Difference) -> str:
        return words.title_of(it) + " (host)" * (is_mixed and it.on_host)

    def explains(it: Difference) -> Sequence[str]:
        if top is None:
            return it.causes
        is_large = abs(it.difference_ns) >= _EXPLAINED * abs(rows[0].difference_ns)
        return ["; ".join(it.causes[:_MOST_CAUSES])] if it.causes and is_large else []

    if len(rows) == 1:  # the first line has its figures
        for cause in rows[0].causes:
            print_prose(console, cause, indent=2, bullet="- ")
    elif shown := rows[:top]:
        count = "samples" if comparison.by_call else "launches"
        _print_rows(console, (count, noun), shown, name_of, explains)
        if more := rows[len(shown) :]:
            change = difference(sum(it.difference_ns for it in more))
            others = counted(len(more), f"more {noun}", f"more {noun}s")
            print_prose(console, f"{others}: {change}; {rest}.", "dim")


def _print_others(console: Console, comparison: Comparison, top: int | None, rest: str) -> None:
    named = [(it, f"{it.name} ({words.clock_of(it)})") for it in comparison.regions]
    named += [(it, operation(it.name)) for it in comparison.copies]
    named.sort(key=lambda both: -abs(both[0].difference_ns))
    # A region and the only one inside it change alike, and the outer says it for both.
    distinct = list({it.difference_ns: (it, name) for it, name in reversed(named)}.values())[::-1]
    is_brief = top == MOST_ROWS and comparison.differences
    if shown := distinct[:_MOST_OTHERS] if is_brief else named[:top]:
        rows = [replace(it, name=name) for it, name in shown]
        _print_rows(console, ("count", "region or copy"), rows, lambda it: it.name, lambda it: ())
        if more := len(named) - len(shown):
            print_prose(console, f"{more:,} more; {rest}.", "dim")


def print_comparison(
    console: Console,
    comparison: Comparison,
    top: int | None = MOST_ROWS,
    rest: str = "--top all lists them",
) -> None:
    if lead := words.leading(comparison):
        what, it = lead
        print_prose(console, f"{words.amount_of(it)} in {what}: {words.judgement_of(it)}", "bold")
    if one_sided := "; ".join(words.comings_and_goings(comparison)):
        print_prose(console, f"{one_sided}.")
    _print_kernels(console, comparison, top, rest)
    _print_others(console, comparison, top, rest)
    notes = list(comparison.warnings)
    if skipped := comparison.skipped:
        more = f" and {len(skipped) - _MOST_NAMED:,} more" * (len(skipped) > _MOST_NAMED)
        notes.insert(0, f"Without a time on one side: {', '.join(skipped[:_MOST_NAMED])}{more}.")
    if notes and lead:
        console.print()
    for note in notes:
        print_prose(console, note, "yellow")
