"""Source on a terminal, with each line's instructions beside it."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernelprof.common.outline import Paragraph
from kernelprof.common.text import printable


def print_code(console: Console, lines: Sequence[Paragraph]) -> None:
    """On a narrow terminal, the two columns fold apart."""
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    table.add_column(overflow="fold")
    for line in lines:
        is_marked = line.role == "marked code"
        styles = ["bold yellow"] * 3 if is_marked else ["dim", "", "dim"]
        table.add_row(*map(Text, map(printable, line.cells), styles))
    if console.is_terminal:
        console.print(table)
        return
    for line in lines:
        console.out(" " * line.indent + printable(line.text), highlight=False)
