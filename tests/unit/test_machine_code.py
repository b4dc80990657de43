"""What we read of cubins ourselves, against nvdisasm's listings of real ones."""

import functools
import random
import re
import subprocess

import pytest
from cuda.pathfinder import find_nvidia_binary_utility

import kernelprof as kp
from kernelprof.analysis.machine_code import Function
from kernelprof.formats.cubin.elf import Cubin, CubinError
from kernelprof.hardware.sass import SIZE, UNKNOWN, decode

REPORTS = [
    "t4-fft-block256",
    "rtx3080-gemm-store-float2",
    "rtx4090-transpose",
    "gh200-triton-silu-full",
    "h100-wgmma-2-stages",
    "rtx5090-flash-attention-full",
]
INSTRUCTION = re.compile(r"\s+/\*([0-9a-f]{4,})\*/\s+(?:(@!?U?P\w+) +)?([\w.]+)(.*);")


@pytest.fixture(scope="module")
def listed(data, tmp_path_factory):
    @functools.cache
    def listed(report):
        """Its smallest cubin, with lines if any has; and its instructions and labels."""
        profile = kp.load(next(data.glob(f"*/{report}.ncu-rep*")))
        cubin = max(
            profile.sql("SELECT cubin FROM modules")["cubin"].to_pylist(),
            key=lambda it: (b".debug_line" in it, -len(it)),
        )
        (path := tmp_path_factory.mktemp("cubin") / "it.cubin").write_bytes(cubin)
        command = [find_nvidia_binary_utility("nvdisasm"), "-c", "-gi", path]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        parts = re.split(r"(?m)^\.text\.(\S+):$", text)[1:]
        return Cubin(cubin), {
            name: parsed(it) for name, it in zip(parts[::2], parts[1::2], strict=True)
        }

    return listed


def parsed(text):
    instructions, labels, waiting, places, fresh = [], {}, [], (), ()
    for line in text.splitlines():
        if found := re.match(r'\s*//## File "(.*?)", line (\d+)', line):
            fresh += ((found[1], int(found[2])),)
        elif found := re.match(r"(\S+):$", line):
            waiting.append(found[1])
        elif found := INSTRUCTION.match(line):
            offset, places, fresh = int(found[1], 16), fresh or places, ()
            labels |= dict.fromkeys(waiting, offset)
            waiting.clear()
            instructions.append((offset, found[2] or "", found[3], found[4], places))
    return instructions, labels


@pytest.mark.parametrize("report", REPORTS)
def test_names_registers_and_targets(listed, report):
    cubin, functions = listed(report)
    known = total = jumps = 0
    for name, (instructions, labels) in functions.items():
        code = decode(cubin.code(name), cubin.cc)
        for offset, guard, opcode, operands, _ in instructions:
            ours, total = code[offset // SIZE], total + 1
            if ours.name == UNKNOWN:
                continue
            known += 1
            said = f"{guard} {opcode} {operands}"
            assert ours.name == opcode.partition(".")[0], said
            assert ours.reads | ours.writes <= set(re.findall(r"\b[RP]\d+", said)), said
            if ours.jump is not None and (label := re.search(r"`\((.*)\)", operands)[1]) in labels:
                jumps += 1
                assert offset + SIZE + ours.jump == labels[label], said
    assert known > 0.95 * total and jumps


@pytest.mark.parametrize("report", REPORTS[1:4])
def test_lines_and_the_calls_that_they_were_inlined_at(listed, report):
    cubin, functions = listed(report)
    assert cubin.has_lines
    for name, (instructions, _) in functions.items():
        table = cubin.lines(name)
        for offset, *_, places in instructions:
            assert table.at(offset) == places, (name, offset)


def test_a_damaged_cubin_gives_an_error_or_fewer_lines(listed):
    cubin, functions = listed("rtx4090-transpose")
    chance, name, readable = random.Random(1), next(iter(functions)), 0
    for _ in range(150):
        damaged = bytearray(cubin.data)
        for _ in range(60):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 255, chance.randrange(256)])
        try:
            it = Cubin(bytes(damaged))
            it.files()
        except CubinError:
            continue
        readable += bool(Function(it.module, name, it, None).code)
    assert 0 < readable < 150
