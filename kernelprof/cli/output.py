"""The `--format` option, and results in the formats that programs read."""

import csv
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields
from enum import StrEnum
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


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2))


def print_csv(row_type: type, rows: Sequence[Any]) -> None:
    """Dataclass instances, with their fields as columns."""
    writer = csv.DictWriter(sys.stdout, [f.name for f in fields(row_type)], lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(asdict, rows))
