"""The text of a function's instructions."""

import functools
import re
import subprocess
import tempfile
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

from kernelprof.model.lines import KernelLines, MachineCode, MeasuredInstruction

_LISTED = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*(?:\(\*.*\*\))?\s*;")
#: Only this chip's own variant knows its tensor instructions.
_HOPPER = 90


def by_offset(printed: str) -> dict[int, str]:
    """The instructions in what nvdisasm printed of one function, without its remarks."""
    return {int(offset, 16): text for offset, text in _LISTED.findall(printed)}


@functools.lru_cache(maxsize=32)
def disassembled(code: MachineCode) -> dict[int, str]:
    """It is empty without nvdisasm, or if that no longer knows the chip."""
    if not code.encoded or not (nvdisasm := find_nvidia_binary_utility("nvdisasm")):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "code").write_bytes(code.encoded)
        command = [
            nvdisasm,
            "--no-dataflow",
            "--binary",
            f"SM{code.cc}{'a' * (code.cc == _HOPPER)}",
            "code",
        ]
        result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    return by_offset(result.stdout.decode(errors="replace"))


def assembly(kernel: KernelLines, it: MeasuredInstruction) -> str:
    """The instruction as nvdisasm prints it, or else its opcode alone."""
    code = kernel.code.get((it.module, it.function), MachineCode())
    return disassembled(code).get(it.pc_offset, it.opcode)
