"""The words in a recording's tables, and the numbers that NVIDIA's tools use for them."""

import re
from typing import Literal

#: What may time a launch, best first.
Timer = Literal["cupti", "nsys", "pytorch", "ncu", "event", "host"]

#: By CUpti_ActivityMemcpyKind, which Nsight Systems extends with unified memory's migrations.
COPY_KINDS = (
    *("unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"),
    *("unified HtoD", "unified DtoH", "unified DtoD"),
)
MEMSET = "memset"
UPLOADS = ("HtoD", "HtoA", "unified HtoD")
DOWNLOADS = ("DtoH", "AtoH", "unified DtoH")

#: By Nsight Systems' number, which is one less than CUPTI's.
MEMORY_KINDS = (
    *("pageable", "pinned", "device", "array", "managed", "device static", "managed static"),
    "unknown",
)
#: The memory that a new context takes, of unknown size.
CONTEXT = "context"
HOST_MEMORY = ("pageable", "pinned")

PUSH_POP, START_END, MARK = STYLES = ("PushPop", "StartEnd", "Mark")
PYTORCH_STEP = "ProfilerStep#"
#: After the name of a kernel that an autotuner launched.
TRIALS = " (autotuning)"

_ENDS = {"H": "Host", "D": "Device", "A": "Array", "P": "Peer"}


def copy_label(kind: str) -> str:
    """Nsight Systems' wording, such as "Host-to-Device"."""
    spelt = re.sub("(.)to(.)", lambda ends: f"{_ENDS[ends[1]]}-to-{_ENDS[ends[2]]}", kind)
    return spelt[0].upper() + spelt[1:]


def operation(kind: str) -> str:
    return "[CUDA memset]" if kind == MEMSET else f"[CUDA memcpy {copy_label(kind)}]"


def api_name(traced: str) -> str:
    """Without a suffix such as `_v7000`. Nsight Systems keeps longer and shorter ones."""
    return re.sub(r"_v.{4}$", "", traced)
