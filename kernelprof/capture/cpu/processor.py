"""What this machine's processor is, and which vector units it has."""

import platform
from dataclasses import dataclass
from pathlib import Path

from kernelprof.common.errors import ToolkitError
from kernelprof.model.cpu import Unit

_FLAG_OF: dict[Unit, str] = {"sse": "sse", "avx": "avx", "avx512": "avx512f", "amx": "amx_tile"}


@dataclass(frozen=True)
class Processor:
    name: str
    vendor: str
    family: int
    model: int
    flags: frozenset[str]

    @property
    def units(self) -> tuple[Unit, ...]:
        return ("scalar", *(unit for unit, flag in _FLAG_OF.items() if flag in self.flags))


def parse_cpuinfo(text: str) -> Processor:
    lines = (line.partition(":") for line in text.partition("\n\n")[0].splitlines())
    stated = {key.strip(): value.strip() for key, _, value in lines}
    return Processor(
        stated["model name"],
        stated["vendor_id"],
        int(stated["cpu family"]),
        int(stated["model"]),
        frozenset(stated["flags"].split()),
    )


def this_processor() -> Processor:
    if (machine := platform.machine()) not in ("x86_64", "i686"):
        raise ToolkitError(
            f"this processor is {machine}, not x86: it has no SSE, AVX or AMX, and kernelprof "
            "cannot decode its instructions"
        )
    return parse_cpuinfo(Path("/proc/cpuinfo").read_text(errors="replace"))
