"""GPU time by line, operator or region, and the time in collectives, on a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from kernelprof.common.units import ABSENT, duration, share, size
from kernelprof.model.attribution import Communication, FunctionRow, LineRow, OperatorRow, Row
from kernelprof.model.lines import base_name
from kernelprof.report.terminal.console import print_heading, print_prose, print_table
from kernelprof.rules.costliest import peak_text, rate_text, short_name

_MOST_VARIANTS, _LEAST_VARIANTS_SHARE, _ARGUMENTS_WIDTH = 3, 0.02, 70
Cells = dict[str, str]


def arguments_text(row: OperatorRow) -> str:
    """Its tensors' shapes and their first type, and the operator that it is a step of."""
    tensors = [(at, shape) for at, shape in enumerate(row.shapes or ()) if shape]
    text = " ".join(str(shape).replace(" ", "") for _, shape in tensors)
    text = text if len(text) <= _ARGUMENTS_WIDTH else f"{text[: _ARGUMENTS_WIDTH - 3]}..."
    kinds = (row.types or ())[tensors[0][0] :][:1] if tensors else row.types or ()
    said = [
        *(str(kind).removeprefix("c10::") for kind in kinds if row.shapes is None or tensors),
        text,
    ]
    if row.forward:
        said.append(f"in the backward of {row.forward}")
    elif row.parent and "::" not in row.name:
        said.append(f"in {row.parent}")
    return " ".join(filter(None, said))


def _figures(row: Row, total_ns: int) -> Cells:
    times = {"share": share(row.gpu_ns, total_ns), "GPU time": duration(row.gpu_ns)}
    return times | {"launches": f"{row.count:,}"}


def _line(row: LineRow, total_ns: int) -> Cells:
    source = row.text or (f"in {row.function}" if row.file else "")
    return _figures(row, total_ns) | {
        "backward": duration(row.backward_ns or None),
        "copied": size(row.bytes or None),
        "host waits": duration(row.wait_ns or None),
        "line": f"{short_name(row)}  {source}".strip(),
    }


def _operator(row: OperatorRow, total_ns: int) -> Iterator[Cells]:
    def cells(of: OperatorRow, name: str) -> Cells:
        return _figures(of, total_ns) | {
            "rate": rate_text(of),
            "of peak": peak_text(of),
            "operator": name,
        }

    is_one = len(row.variants) == 1
    yield cells(row, f"{row.name}  {arguments_text(row) * is_one}".strip())
    for variant in () if is_one else row.variants[:_MOST_VARIANTS]:
        if variant.gpu_ns >= _LEAST_VARIANTS_SHARE * total_ns and (text := arguments_text(variant)):
            yield cells(variant, f"  of which {text}")


def _print_cells(console: Console, rows: Sequence[Cells]) -> None:
    """Leaves out the columns in which no row has a value."""
    headers = [name for name in rows[0] if any(row.get(name, ABSENT) != ABSENT for row in rows)]
    print_table(console, headers, ([row.get(it, "") for it in headers] for row in rows), (-1,))


def print_rows(
    console: Console,
    grouping: str,
    rows: Sequence[Row],
    functions: Sequence[FunctionRow],
    notes: Sequence[str],
    top: int | None,
) -> None:
    total_ns, shown = sum(row.gpu_ns for row in rows), list(rows[:top])
    print_heading(console, f"GPU time by {grouping}: {duration(total_ns)} in all")
    # Lines read best in the order of their source, with the costliest file first.
    files = list(dict.fromkeys(row.file for row in shown if isinstance(row, LineRow)))
    shown.sort(
        key=lambda it: (files.index(it.file), it.line or 0) if isinstance(it, LineRow) else (0, 0)
    )
    cells: list[Cells] = []
    for row in shown:
        if isinstance(row, LineRow):
            cells.append(_line(row, total_ns))
        elif isinstance(row, OperatorRow):
            cells += _operator(row, total_ns)
        else:
            cells.append(
                _figures(row, total_ns) | {"copied": size(row.bytes or None), grouping: row.name}
            )
    if cells:
        _print_cells(console, cells)
    if rest := rows[len(shown) :]:
        time = duration(sum(row.gpu_ns for row in rest))
        print_prose(console, f"{len(rest):,} more take {time}; --top all lists them.", "dim", 2)
    if len(functions) > 1:
        print_heading(console, "By function")
        times = (
            [
                share(it.own_ns, total_ns),
                duration(it.own_ns),
                duration(it.inclusive_ns),
                f"{it.name} ({base_name(it.file)})",
            ]
            for it in functions[:top]
        )
        print_table(console, ("share", "own", "inclusive", "function"), times, (-1,))
    for note in notes:
        console.print()
        print_prose(console, note, "yellow")


def print_communication(console: Console, rows: Sequence[Communication], top: int | None) -> None:
    if not rows[:top]:
        return
    print_heading(console, "Communication")
    cells = [
        {
            "total": duration(row.total_ns),
            "exposed": duration(row.exposed_ns),
            "count": f"{row.count:,}",
            "transfer": duration(row.transfer_ns),
            "waiting": duration(row.waiting_ns),
            "mostly for": row.late_rank or ABSENT,
            "where": f"GPU {row.device}, {row.process}",
        }
        for row in rows[:top]
    ]
    _print_cells(console, cells)
    said = "Exposed: no other kernel ran."
    if any(row.transfer_ns is not None for row in rows):
        said += " Transfer and waiting are of the collectives that another rank recorded too."
    if rows[len(cells) :]:
        said += f" These are the first {top}; --top all lists them all."
    print_prose(console, said, "dim", 2)
