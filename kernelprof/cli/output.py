"""Options that commands share, and results in the formats that programs read."""

import contextlib
import csv
import json
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import msgspec

import kernelprof
from kernelprof.common.text import not_a_formula, printable
from kernelprof.model.finding import SEVERITIES, Finding, Severity

DONE, CHECK_FAILED = 0, 1
FILE_HELP = "a .kprof, a file of Nsight's or PyTorch's, or a folder of them"


def say(text: str) -> None:
    """Prints a line on standard error, if there is one."""
    with contextlib.suppress(OSError):
        if sys.stderr:
            print(f"kernelprof: {printable(text)}", file=sys.stderr)


def between_commas(given: Iterable[str]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",")]


def declare_format(parser: ArgumentParser, one_table: bool = False) -> None:
    formats = ("table", "json", "csv") if one_table else ("table", "json")
    parser.add_argument(
        "--format", choices=formats, default="table", help="how to print the result"
    )


def declare_repeatable(
    parser: ArgumentParser, flag: str, metavar: str, purpose: str, *aliases: str
) -> None:
    parser.add_argument(
        *aliases, flag, action="append", default=[], metavar=metavar, help=f"{purpose}; repeatable"
    )


def declare_files(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help=FILE_HELP,
    )
    declare_part(parser)


def declare_part(parser: ArgumentParser) -> None:
    parser.add_argument("--rank", type=int, metavar="N", help="only this rank")
    parser.add_argument("--window", type=int, metavar="N", help="only this window of a .kprof")


def declare_stretch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--start", type=seconds, metavar="SECONDS", help="only from this long after recording began"
    )
    add("--end", type=seconds, metavar="SECONDS", help="only until then")


def declare_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source", type=Path, metavar="FOLDER", help="where to find source that the profile lacks"
    )


def declare_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="read the files on a Dask cluster")


def declare_force(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--force", "--overwrite", action="store_true", help="replace the output if it exists"
    )


def unpacked(name: str) -> Path:
    return Path(name.removesuffix(".gz").removesuffix(".zip"))


def stem(file: Path) -> str:
    """Returns the part of a file's name that an output is named after."""
    return unpacked(file.resolve().name).stem


def count_or_all(text: str) -> int | None:
    if text != "all" and not text.isdecimal():
        raise ArgumentTypeError(f"give a number, or all, not {text!r}")
    return None if text == "all" else min(int(text), sys.maxsize)


def seconds(text: str) -> float:
    if not 0 <= float(text) < 1e9:
        raise ArgumentTypeError(f"give a number of seconds from 0 on, not {text!r}")
    return float(text)


def declare_rules(parser: ArgumentParser) -> None:
    declare_repeatable(parser, "--rules", "PATH", "a Python file, or a folder, of your own rules")


def load_rules(paths: Sequence[str]) -> None:
    for path in paths:
        with contextlib.redirect_stdout(sys.stderr):
            kernelprof.rules.load(path)


def declare_fail_on(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on", choices=SEVERITIES[1:], help="exit with 1 on a finding this severe, or worse"
    )


def fail_on(severity: Severity, findings: Iterable[Finding], minor_too: bool = False) -> int:
    """Returns the exit status. Nearly all kernels have minor findings, so those are opt-in."""
    failing = SEVERITIES[SEVERITIES.index(severity) :]
    if count := sum(f.severity in failing and (minor_too or not f.minor) for f in findings):
        say(f"findings of severity {severity} or worse: {count:,}")
    return CHECK_FAILED if count else DONE


def print_json(document: dict[str, Any], is_large: bool = False) -> None:
    """Prints JSON in ASCII, with null for a number that is not finite."""
    if is_large and not sys.stdout.isatty():
        # It is six times as fast as json.
        with contextlib.suppress(UnicodeEncodeError):  # a file's name need not be UTF-8
            if (encoded := msgspec.json.encode(document, enc_hook=float)).isascii():
                print(encoded.decode())
                return
    # Indenting is several times slower, and only people need it.
    indent = 2 if sys.stdout.isatty() else None
    text = json.dumps(document, indent=indent, check_circular=False, default=float)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), indent=indent)
    print(text)


def print_csv(row_type: type, rows: Sequence[Any]) -> None:
    """Prints dataclass instances, with their fields as columns."""
    print_rows([field.name for field in fields(row_type)], map(astuple, rows))


def print_rows(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    shown = printable if sys.stdout.isatty() else str
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(
        [shown(not_a_formula(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )
