"""Gives codes to the warnings of version 1 files and our older SQLite exports, which are only text.

This is the one place that reads a notice's English. The patterns are of the words that were
released, so they do not follow later changes of wording.
"""

import re
from typing import Any

from kernelprof.model.notice import Code, Notice, untimed

_UNTIMED = re.compile(r"(\d[\d,]{0,17}) of the records have no time and are left out")
_INCOMPLETE = "The profile is incomplete: "
#: How the warnings of each code begin. The first that matches counts.
_BEGINNINGS: dict[Code, str] = {
    "failed": rf"{_INCOMPLETE}(the program|rank \d+) (is still running, or was killed|ended with"
    "|was ended by|raised|could not be profiled)",
    "unwritten": f"{_INCOMPLETE}.*could not write all its records",
    "untraced": f"{_INCOMPLETE}CUPTI could not start",
    "cut_off": _INCOMPLETE,
    "dropped": "(CUPTI|The kernel) dropped ",
    "missing_work": "The trace (may be incomplete|was taken in counter mode)|Some records were not"
    "|A CUDA graph was captured|Records were read during|GPU work is missing|A process's GPU work"
    "|CUPTI failed|Regions count only|Nsight Systems noted|The GPU also did graphics"
    "|A graph capture may"
    r"|[\d,]+ (graph launches were traced as wholes|results for ranges)",
    "missing_part": r"The profile has [\d,]+ of|Some windows were|No window began|.*passed over\.$",
    "missing_details": r"The \w+ function of|The devices could not|The code of|Some regions nest"
    "|Some replayed launches",
    "timing_failed": "Some launches have no time|Some times were discarded|Waiting for the GPU"
    r"|A launch was not timed|Calls that compiled|This Numba's"
    r"|[\d,]+ (calls had|launch has|launches have) no time",
    "no_counters": "Counters are unavailable, though timing still works",
    "missing_counters": "(No launch has|Some launches have no) counters|CUPTI gave no value"
    r"|[\d,]+ values were rounded to 0",
    "missing_samples": "The CPU was not sampled|No CPU sample|Permission was denied for"
    r"|This process runs a virtual|Process \d+ .* exited after",
    "not_inspected": "Not inspected: ",
    "fallback": r"Using the \w+ toolkit|Events saw no GPU work",
    "unsupported": "Only the cupti toolkit|The program's own profiles|.*cannot time GPU kernels",
    "replayed": r"[\d,]+ of the launches were replayed",
    "imprecise": "Events cannot see|The trace has whole microseconds|The call waits for the GPU"
    "|Allocations between windows|The time (allowed|was up)|The limit on samples",
    "suspect": r"CUPTI \d+ is newer|The rate is above|The file ends in|The last launch has fewer",
    "profiler_error": "CUPTI (reports|was not released)|The GPU's counters are still held"
    "|Records stay in memory",
    "throttled": "The GPU was throttled|The GPU's clock moved",
    "shared_gpu": "Other processes were using the GPU",
    "not_watched": ".*were not watched for",
}


def notice_of(warning: str) -> Notice:
    if found := _UNTIMED.match(warning):
        return untimed(int(found[1].replace(",", "")))
    codes = (code for code, pattern in _BEGINNINGS.items() if re.match(pattern, warning))
    return Notice(next(codes, "other"), warning)


def with_notices(stated: Any) -> Any:
    """A stored document with `notices`, if it had only `warnings`; likewise its `cpu`."""
    if not isinstance(stated, dict):
        return stated
    if "notices" not in stated and isinstance(warnings := stated.get("warnings"), list):
        stated = stated | {"notices": [vars(notice_of(str(warning))) for warning in warnings]}
    return stated | {"cpu": with_notices(stated["cpu"])} if "cpu" in stated else stated
