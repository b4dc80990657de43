"""Options that commands share, and results in the formats that programs read."""

import csv
import json
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

DONE, CHECK_FAILED = 0, 1


def declare_format(parser: ArgumentParser, one_table: bool = False) -> None:
    formats = ("table", "json", "csv") if one_table else ("table", "json")
    parser.add_argument(
        "--format", choices=formats, default="table", help="how to print the result"
    )


def declare_repeatable(parser: ArgumentParser, flag: str, metavar: str, purpose: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{purpose}; repeatable"
    )


def declare_rules(parser: ArgumentParser) -> None:
    declare_repeatable(parser, "--rules", "PATH", "a Python file, or a folder, of your own rules")


def print_json(document: dict[str, Any]) -> None:
    # Indenting is several times slower, and only people need it.
    print(json.dumps(document, indent=2 if sys.stdout.isatty() else None, check_circular=False))


def print_csv(row_type: type, rows: Sequence[Any]) -> None:
    """Dataclass instances, with their fields as columns."""
    writer = csv.DictWriter(sys.stdout, [f.name for f in fields(row_type)], lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(asdict, rows))
