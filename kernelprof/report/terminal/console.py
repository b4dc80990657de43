"""Consoles, prose and tables. Users' text is never read as markup or as escape codes."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernelprof.common.text import PROSE_WIDTH, printable, wrap

_UNLIMITED = 100_000
_GAP = 2
_NARROWEST_BAR, _WIDEST_BAR = 6, 16
_EIGHTHS = " ▏▎▍▌▋▊▉"
_MOST_NAME_LINES = 3


def console_for(file: TextIO | None = None) -> Console:
    """Off a terminal, a row stays on one line however long its name."""
    console = Console(
        file=file,
        # By itself, Rich takes NO_COLOR to allow bold and dim.
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
        force_jupyter=False,
    )
    if not console.is_terminal:
        console.width = _UNLIMITED
    return console


@contextlib.contextmanager
def unlimited_width(console: Console) -> Iterator[None]:
    width, console.width = console.width, _UNLIMITED
    try:
        yield
    finally:
        console.width = width


def _escaped(console: Console, text: str) -> str:
    return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)


def print_prose(
    console: Console, text: str, style: str = "", indent: int = 0, bullet: str = ""
) -> None:
    lines = wrap(_escaped(console, text), min(console.width, PROSE_WIDTH), " " * indent + bullet)
    console.print(Text("\n".join(lines), style), soft_wrap=True)


def print_line(console: Console, text: str, style: str = "") -> None:
    console.print(Text(_escaped(console, text), style), soft_wrap=True)


def print_heading(console: Console, text: str) -> None:
    console.print()
    console.print(Text(_escaped(console, text), "bold"))


def name_lines(name: str, width: int) -> list[str]:
    """Breaks a name into a few lines at most, leaving out the middle of a longer one."""
    lines = chop_cells(name, width)
    if len(lines) <= _MOST_NAME_LINES:
        return lines
    return [*lines[: _MOST_NAME_LINES - 1], "..." + chop_cells(name[::-1], width - 3)[0][::-1]]


def _bar(console: Console, share: str, width: int) -> Text:
    """Draws the bar for a cell such as "12.5%"."""
    percent = min(float(share.strip("<%")), 100) if share.endswith("%") else 0
    whole, eighths = divmod(round(percent / 100 * width * 8), 8)
    bar = "#" * whole if console.options.ascii_only else "█" * whole + _EIGHTHS[eighths]
    return Text(bar[:width].ljust(width), "cyan", justify="left")


def print_table(
    console: Console,
    headers: Sequence[str],
    rows: Iterable[Sequence[str]],
    text_columns: Sequence[int] = (0,),
) -> None:
    """The `text_columns` hold text, which folds to fit; the others hold figures.

    On a terminal, a column headed "share" gets bars, and names that do not fit beside their figures
    stand above them.
    """
    lines = [[Text(_escaped(console, cell)) for cell in row] for row in (headers, *rows)]
    are_text = [i in text_columns or i - len(headers) in text_columns for i in range(len(headers))]
    if console.width >= _UNLIMITED:
        # One long name in the last column would otherwise widen every line.
        rendered = console.render_lines(_table(lines, are_text), pad=False)
        plain = ("".join(part.text for part in line).rstrip() for line in rendered)
        console.out("\n".join(plain), highlight=False)
        return
    widths = [max(cell_len(line[i].plain) for line in lines) for i in range(len(headers))]
    has_bars = "share" in headers
    spare = console.width - sum(widths) - _GAP * (len(widths) + has_bars)
    if stacks := sum(are_text) == 1 < len(headers) and spare < _NARROWEST_BAR * has_bars:
        spare += widths[are_text.index(True)]
    if has_bars and spare >= _NARROWEST_BAR:
        after = headers.index("share") + 1
        are_text.insert(after, False)
        for line in lines:
            line.insert(after, _bar(console, line[after - 1].plain, min(spare, _WIDEST_BAR)))
    if stacks:
        _print_stacked(console, lines, are_text.index(True))
    else:
        console.print(_table(lines, are_text))


def _table(lines: list[list[Text]], are_text: Sequence[bool]) -> Table:
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, _GAP))
    for header, is_text in zip(lines[0], are_text, strict=True):
        if is_text:
            table.add_column(header, overflow="fold")
        else:
            table.add_column(header, justify="right", no_wrap=True)
    for line in lines[1:]:
        table.add_row(*line)
    return table


def _print_stacked(console: Console, lines: list[list[Text]], name_column: int) -> None:
    names = [line.pop(name_column).plain for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    gap, text = " " * _GAP, Text()
    for row, (name, figures) in enumerate(zip(names, lines, strict=True)):
        for part in name_lines(name, console.width - _GAP) if row else ():
            text.append(f"{gap}{part}\n")
        for figure, width in zip(figures, widths, strict=True):
            figure.align("right", width)
        text.append(Text.assemble(2 * gap, Text(gap).join(figures), "\n", style="dim" * (not row)))
    console.print(text, end="", soft_wrap=True)
