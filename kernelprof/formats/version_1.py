"""Version 1 stored warnings as text alone. This gives them the codes that programs go by."""

import re
from collections.abc import Iterable

from kernelprof.model.notice import Code, Notice, untimed

_UNTIMED = re.compile(r"(\d[\d,]{0,25}) of the records have no time and are left out")
_PATTERNS: dict[Code, str] = {
    "unwritten": "The profile is incomplete: .*could not write all its records",
    "untraced": "The profile is incomplete: CUPTI could not start",
    "cut_off": "The profile is incomplete: ",
    "no_counters": "Counters are unavailable, though timing still works",
    "not_inspected": "Not inspected: ",
    "throttled": "The GPU was throttled|The GPU's clock moved",
    "not_watched": ".*were not watched for",
}


def notices_of(warnings: Iterable[str]) -> tuple[Notice, ...]:
    return tuple(map(_notice, warnings))


def _notice(warning: str) -> Notice:
    if found := _UNTIMED.match(warning):
        return untimed(int(found[1].replace(",", "")))
    codes = (code for code, pattern in _PATTERNS.items() if re.match(pattern, warning))
    return Notice(next(codes, "other"), warning)
