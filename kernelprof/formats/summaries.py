"""Recognises what NVIDIA's tools print that holds too little to be read, and says what would do."""

import re

_NSYS = (
    "a report of `nsys stats`",
    "Give the trace that it was made from: nsys export --type sqlite FILE.nsys-rep",
)
_NVPROF = (
    "the output of nvprof",
    "Record the program with `kernelprof run`, or with `nsys profile --export sqlite`",
)
_MARKS = (
    (_NVPROF, r"^==\d+== (NVPROF is profiling|Profiling (application|result))|GPU activities\b"),
    (_NSYS, r"Total Time[^\n]{0,30}(Instances|Num Calls|Count|Operations)|^ ?\*\* .+\(\w+\):"),
    (_NSYS, r"Duration[^\n]{0,20}CorrId|Total \(\w+\)[^\n]{0,20}Count"),
    (
        ("the table that torch.profiler prints", "Save a trace with export_chrome_trace(path)"),
        r"Self CPU %[^\n]{0,20}Self CPU",
    ),
)


def describe(text: str) -> str | None:
    """The rest of a sentence about the file, if it is one of them."""
    for (what, remedy), mark in _MARKS:
        if re.search(mark, text, re.MULTILINE):
            return f"is {what}, which holds no launches that kernelprof can read. {remedy}"
    return None
