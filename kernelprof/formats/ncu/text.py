"""Reads the page that Nsight Compute prints by default, into the cells of its details CSV."""

import re
from collections.abc import Iterator

from kernelprof.formats.ncu.csv_layouts import Details, LayoutError, Sheet

#: The title of a section, and the rule above its first table.
SECTION = re.compile(r"Section:\s[^\n]{0,200}\s+-{3,}\s-+\s-{3,}")

_RULE = re.compile(r"(\s*-{3,}) (-+) -{3,}(?: -+)*\s*")
_PROCESS = re.compile(r"\s*\[(\d+)\] \S.*@\S+\s*")
# Versions before 2023 give the time of day where later ones give the grid and the block.
_SHAPE = r"\(\d+, ?\d+, ?\d+\)"
_AFTER_NAME = re.compile(
    rf"(?: (?P<grid>{_SHAPE})x(?P<block>{_SHAPE})|, \d+-\w+-\d+ [\d:]+)?, Context \d+, "
    r"(?:Green Context [^,]*, )?Stream (?P<stream>\d+)"
    r"(?:, Device (?P<device>\d+))?(?:, CC (?P<cc>[\d.]+))?"
)
_SUMMARY = re.compile(r"Invocations \d+\s*$")


def read_sheet(text: str) -> Sheet:
    details, pid = Details(), ""
    lines = iter(text.replace("\xa0", " ").splitlines())  # as pasted from a web page
    for line in lines:
        if process := _PROCESS.fullmatch(line):
            pid = process[1]
        elif _SUMMARY.search(line):
            raise LayoutError(
                "is Nsight Compute's summary of each kernel, and holds no launches. Print it "
                "without --print-summary, or give the .ncu-rep"
            )
        elif ", Context " in line and (launch := _AFTER_NAME.search(line)):
            facts = {key: value or "" for key, value in launch.groupdict().items()}
            facts |= {"grid size": facts.pop("grid"), "block size": facts.pop("block")}
            name = line[: launch.start()].strip()
            details.add_launch(facts | {"kernel name": name, "process id": pid})
        elif rule := _RULE.fullmatch(line):
            if not details.facts:
                raise LayoutError(
                    "lacks the line above its first section, which names the kernel. Copy all "
                    "that ncu printed"
                )
            for label, unit, value in _rows(lines, rule):
                details.add_cell(len(details.facts) - 1, label, unit, value)
    return details.sheet()


def _rows(lines: Iterator[str], rule: re.Match[str]) -> Iterator[tuple[str, str, str]]:
    """Reads the rows of the table under `rule`, whose dashes mark the columns."""
    is_metrics, in_header = len(rule[0].split()) == 3, False
    for number, line in enumerate(lines):
        if _RULE.fullmatch(line):
            if not in_header:
                return
            in_header = False
            continue
        spans = (0, rule.end(1)), (rule.start(2), rule.end(2)), (rule.end(2), len(line))
        label, unit, value = (line[start:end].strip() for start, end in spans)
        if number == 0 and unit in ("Metric Unit", "Unit"):
            in_header = True
        elif line[rule.end(1) : rule.start(2)].strip() or line[rule.end(2) :][:1].strip():
            raise LayoutError(f"has a row out of line with its table: {line.strip()!r}")
        elif is_metrics and label:
            yield label, unit, value.removeprefix("(!)").strip()
    raise LayoutError("is cut off: it ends inside a table. Copy it again, or print it anew")
