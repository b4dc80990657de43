"""Options that commands share, and results in the formats that programs read."""

import csv
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


class TableFormat(StrEnum):
    """For a result that is one table."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
TableFormatOption = Annotated[
    TableFormat, typer.Option("--format", help="How to print the result.")
]


RulesOption = Annotated[
    list[Path] | None,
    typer.Option("--rules", help="A Python file, or a folder, of your own rules; repeatable."),
]


def print_json(document: dict[str, Any]) -> None:
    # Indenting is several times slower, and only people need it.
    print(json.dumps(document, indent=2 if sys.stdout.isatty() else None))


def print_csv(row_type: type, rows: Sequence[Any]) -> None:
    """Dataclass instances, with their fields as columns."""
    writer = csv.DictWriter(sys.stdout, [f.name for f in fields(row_type)], lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(asdict, rows))
