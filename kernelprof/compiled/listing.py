"""Runs nvdisasm on a cubin, and splits its listing into functions, attributes and data."""

import functools
import re
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cuda.pathfinder import find_nvidia_binary_utility

from kernelprof.common.errors import FormatError, ToolkitError
from kernelprof.formats.cubin.line_table import unescaped
from kernelprof.model.lines import Place

INSTALL = "Install kernelprof's inspect extra, or set CUDA_HOME to a CUDA toolkit"

_INSTRUCTION = re.compile(r"/\*[0-9a-f]+\*/\s+(@\S+\s+)?([A-Z][\w.]*)\s*(.*?)\s*(\(\*.*\*\))?\s*;$")
_PLACE = re.compile(r'(?:File|inlined at) "(.*?)", line (\d+)')
_DATA = re.compile(r"/\*([0-9a-f]+)\*/\s+\.(byte|short|word|dword)\s+(.*)")
_WIDTHS = {"byte": 1, "short": 2, "word": 4, "dword": 8}
_path = functools.lru_cache(maxsize=256)(unescaped)


class Instruction(NamedTuple):
    #: Its name, then its modifiers: ("F2F", "F64", "F32").
    opcode: tuple[str, ...]
    operands: str
    is_predicated: bool
    is_spill: bool
    #: Its line, then those at which that was inlined.
    places: tuple[Place, ...]

    @property
    def target(self) -> str | None:
        """The label or function that it jumps to."""
        _, marked, rest = self.operands.partition("`(")
        return rest.removesuffix(")") if marked else None


@dataclass
class Function:
    symbol: str
    instructions: list[Instruction] = field(default_factory=list)
    #: The index of the instruction after each label.
    labels: dict[str, int] = field(default_factory=dict)


@dataclass
class Listing:
    arch: str = ""
    #: The symbols of the functions that can be launched.
    kernels: list[str] = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)
    #: By function, then by a name such as "REGCOUNT".
    attributes: dict[str, dict[str, list[int]]] = field(default_factory=lambda: defaultdict(dict))
    #: By section: its size, if it has no contents.
    sizes: dict[str, int] = field(default_factory=dict)
    #: By constant bank's section, then by offset: a byte, or the symbol whose address is there.
    constants: dict[str, dict[int, int | str]] = field(default_factory=lambda: defaultdict(dict))
    #: By function, as nvdisasm printed it.
    texts: dict[str, str] = field(default_factory=dict)


@functools.lru_cache(maxsize=32)
def disassemble(cubin: bytes) -> Listing:
    if not (nvdisasm := find_nvidia_binary_utility("nvdisasm")):
        raise ToolkitError(f"nvdisasm was not found. {INSTALL}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cubin").write_bytes(cubin)
        command = [nvdisasm, "--print-line-info-inline", "kernel.cubin"]
        result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip() or "it crashed"
        raise FormatError(f"nvdisasm cannot read the cubin: {said}")
    return parse(result.stdout.decode(errors="replace"))


def parse(text: str) -> Listing:
    head, *sections = re.split(r"^\s*\.section\s+", text, flags=re.MULTILINE)
    listing = Listing()
    if arch := re.search(r"\.target\s+(sm_\w+)|EF_CUDA_(SM\d+)", head):
        listing.arch = arch[1] or arch[2].replace("SM", "sm_")
    for section in sections:
        name, _, body = section.partition(",")
        listing.sizes[name] = sum(map(int, re.findall(r"\.zero\s+(\d+)", body)))
        if name.startswith(".text."):
            _read_code(listing, name.removeprefix(".text."), body)
        elif name.startswith(".nv.info"):
            _read_attributes(listing, name.removeprefix(".nv.info").removeprefix("."), body)
        elif name.startswith((".nv.constant2", ".nv.constant4")):
            _read_constants(listing.constants[name], body)
    return listing


def _read_code(listing: Listing, owner: str, body: str) -> None:
    """A section holds its function, then that function's own copies of subroutines."""
    function = Function(owner)
    places: tuple[Place, ...] = ()
    starts_chain = True
    if re.search(rf"\.other\s+{re.escape(owner)},.*STO_CUDA_ENTRY", body):
        listing.kernels.append(owner)
    if barriers := re.search(r"SHF_BARRIERS=(\d+)", body):
        listing.attributes[owner]["NUM_BARRIERS"] = [int(barriers[1])]
    listing.texts[owner] = body.partition(f"\n.text.{owner}:\n")[2].partition("\n//---")[0].rstrip()
    for line in map(str.strip, body.splitlines()):
        if found := _INSTRUCTION.match(line):
            predicate, opcode, operands, note = found.groups()
            is_spill = "SpillRefill" in (note or "")
            function.instructions.append(
                Instruction(tuple(opcode.split(".")), operands, bool(predicate), is_spill, places)
            )
            starts_chain = True
        elif line.startswith("//##"):
            named = ((_path(file.encode()), int(number)) for file, number in _PLACE.findall(line))
            places = tuple(dict.fromkeys((*(() if starts_chain else places), *named)))
            starts_chain = False
        elif line.endswith(":") and line.startswith("."):
            function.labels[line[:-1]] = len(function.instructions)
        elif line.endswith(":"):
            function = listing.functions[line[:-1]] = Function(line[:-1])
            places = ()


def _read_attributes(listing: Listing, owner: str, body: str) -> None:
    """Each starts with two bytes that name it. In the shared section, it then names its owner."""
    for entry in body.split("nvinfo : EIATTR_")[1:]:
        name, _, rest = entry.partition("\n")
        values = [value.strip() for *_, value in _DATA.findall(rest)][1:]
        named = re.search(r"index@\((.*)\)", rest)
        numbers = [int(value, 16) for value in values if re.fullmatch(r"0x[0-9a-f]+", value)]
        listing.attributes[owner or (named[1] if named else "")][name.strip()] = numbers


def _read_constants(bank: dict[int, int | str], body: str) -> None:
    for start, unit, values in _DATA.findall(body):
        width = _WIDTHS[unit]
        for index, value in enumerate(values.strip().split(", ")):
            offset = int(start, 16) + index * width
            if value.startswith("0x"):
                bank.update(enumerate(int(value, 16).to_bytes(width, "little"), offset))
            else:
                bank[offset] = value
