"""Decoding, on bytes from GNU as. The expected features are those of Intel's manual."""

import re
import subprocess
from pathlib import Path

import pytest
from iced_x86 import Decoder
from support import cpu

from kernelprof.capture.cpu.blame import blame, lead_in
from kernelprof.capture.cpu.elf import Symbols
from kernelprof.capture.cpu.instructions import kind_of

pytestmark = cpu.x86

SCALAR, FLOAT = ("scalar", None, None), ("scalar", None, "floating point")
KINDS = {
    "imul rax, rbx": SCALAR,
    "mfence": SCALAR,
    "vzeroupper": SCALAR,
    "crc32 eax, ebx": SCALAR,
    "andn eax, ebx, ecx": SCALAR,
    "rep movsd": SCALAR,
    "ldmxcsr [rax]": SCALAR,
    "vmovq rax, xmm0": SCALAR,
    "fsqrt": FLOAT,
    "addsd xmm0, xmm1": FLOAT,
    "movsd xmm0, [rax]": FLOAT,
    "cvttsd2si rax, xmm0": FLOAT,
    "vfmadd231ss xmm0, xmm1, xmm2": FLOAT,
    "vaddsd xmm16, xmm17, xmm18": FLOAT,
    "vaddsh xmm0, xmm1, xmm2": FLOAT,
    "vcvtss2usi eax, xmm0": FLOAT,
    "paddb mm0, mm1": ("sse", 64, "MMX"),
    "addps xmm0, xmm1": ("sse", 128, "SSE"),
    "mulpd xmm0, [rax]": ("sse", 128, "SSE2"),
    "pmaxsd xmm0, xmm1": ("sse", 128, "SSE4_1"),
    "aesenc xmm0, xmm1": ("sse", 128, "AES"),
    "vaddps xmm0, xmm1, xmm2": ("avx", 128, "AVX"),
    "vaddpd ymm0, ymm1, ymm2": ("avx", 256, "AVX"),
    "vbroadcastsd ymm0, [rax]": ("avx", 256, "AVX"),
    "vcvtpd2ps xmm0, ymmword ptr [rax]": ("avx", 256, "AVX"),
    "vpaddd ymm0, ymm1, ymm2": ("avx", 256, "AVX2"),
    "vfmadd231ps ymm0, ymm1, ymm2": ("avx", 256, "FMA"),
    "vcvtph2ps ymm0, xmm1": ("avx", 256, "F16C"),
    "{vex} vpdpbusd ymm0, ymm1, ymm2": ("avx", 256, "AVX_VNNI"),
    "vaddps ymm16, ymm1, ymm2": ("avx512", 256, "AVX512F"),
    "vfmadd231pd zmm0, zmm1, zmm2": ("avx512", 512, "AVX512F"),
    "vaddps zmm0, zmm1, zmm2, {rn-sae}": ("avx512", 512, "AVX512F"),
    "vgatherdps zmm0{k1}, [rax + zmm1]": ("avx512", 512, "AVX512F"),
    "vpcmpeqb k1, ymm16, [rax]": ("avx512", 256, "AVX512BW"),
    "vfpclassps k1, zmmword ptr [rax], 1": ("avx512", 512, "AVX512DQ"),
    "kmovw eax, k1": ("avx512", None, "AVX512F"),
    "vpdpbusd zmm0, zmm1, zmm2": ("avx512", 512, "AVX512_VNNI"),
    "vpdpwssd ymm0, ymm1, ymm2": ("avx512", 256, "AVX512_VNNI"),
    "vdpbf16ps zmm0, zmm1, zmm2": ("avx512", 512, "AVX512_BF16"),
    "vfmadd231ph zmm0, zmm1, zmm2": ("avx512", 512, "AVX512_FP16"),
    "ldtilecfg [rax]": ("amx", None, "AMX_TILE"),
    "tileloadd tmm0, [rax + rbx]": ("amx", None, "AMX_TILE"),
    "tdpbssd tmm0, tmm1, tmm2": ("amx", None, "AMX_INT8"),
    "tdpbf16ps tmm0, tmm1, tmm2": ("amx", None, "AMX_BF16"),
}


def test_each_instruction_has_its_unit_width_and_family(tmp_path):
    codes = cpu.assemble(tmp_path, KINDS)
    kinds = [tuple(kind_of(Decoder(64, code).decode())) for code in codes]
    assert dict(zip(KINDS, kinds, strict=True)) == KINDS


WIDE = "vaddps zmm0, zmm0, zmm1"
#: The sample is at the bar. Each has the unit to blame, and whether that is beyond doubt.
SAMPLES = {
    f"1: {WIDE}; | dec ecx; jnz 1b": ("avx512", True),
    f"1: {WIDE}; add rax, 64; cmp rax, rdx; | jne 1b": ("avx512", True),
    f"xor eax, eax; | 1: {WIDE}; dec ecx; jnz 1b": ("avx512", True),
    f"{WIDE}; | 1: div rbx; dec ecx; jnz 1b": ("scalar", True),
    f"1: div rbx; | {WIDE}; jmp 1b": ("scalar", True),
    "1: tileloadd tmm1, [rax + rbx]; tdpbf16ps tmm0, tmm1, tmm2; | dec ecx; jnz 1b": ("amx", True),
    "ret; vdivps zmm0, zmm0, zmm1; | ret": ("avx512", True),
    f"{WIDE}; call rax; | {WIDE}": ("scalar", True),
    "1: mulsd xmm0, xmm1; andpd xmm0, xmm2; movapd xmm3, xmm0; | dec ecx; jnz 1b": ("scalar", True),
    "1: pxor xmm0, xmm1; pxor xmm1, xmm0; | dec ecx; jnz 1b": ("sse", True),
    f"1: jmp rax; {WIDE}; | dec ecx; jnz 1b": ("avx512", False),
    f"ret; jz 2f; {WIDE}; | 2: div rbx": ("avx512", False),
    f"1: {WIDE}; dec ecx; jnz 1b; | div rbx": ("avx512", False),
}


def test_the_instruction_that_held_things_up_is_blamed(tmp_path):
    marked = [text.replace("|", "7:") + "; .byte 7b - 8b" for text in SAMPLES]
    blames = [blame(code[:-1], code[-1]) for code in cpu.assemble(tmp_path, marked)]
    assert dict(zip(SAMPLES, ((b.kind.unit, b.sure) for b in blames), strict=True)) == SAMPLES


def test_code_that_cannot_be_decoded_has_no_unit():
    assert blame(b"", 0) is None
    assert blame(bytes.fromhex("90 d5 10 01 c0"), 1) is None  # APX's add r16d, eax


def test_32_bit_code_is_decoded_as_such(tmp_path):
    (code,) = cpu.assemble(tmp_path, [".code32; 1: addps xmm0, xmm1; dec ecx; jnz 1b"])
    assert blame(code, 3, 32).kind.unit == "sse"


@pytest.fixture(scope="module")
def libm():
    return re.search(r"/\S+/libm[.-]\S+", Path("/proc/self/maps").read_text())[0]


def test_instructions_are_found_backwards_where_objdump_has_them(libm):
    command = ["objdump", "-d", "-j", ".text", "--insn-width=15", libm]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^ +\w+:\t([0-9a-f ]+)\t", listing, re.M)
    instructions = list(map(bytes.fromhex, rows))
    places = range(200, len(instructions), len(instructions) // 3000)
    right = sum(
        lead_in(b"".join(instructions[at - 128 : at])[-128:], 64)[-1].len
        == len(instructions[at - 1])
        for at in places
    )
    assert right >= 0.998 * len(places)


def test_functions_are_where_nm_has_them(tmp_path_factory):
    program = cpu.loops_program(tmp_path_factory.getbasetemp())
    listing = subprocess.run(["nm", "-S", program], capture_output=True, text=True).stdout
    expected = {
        (int(start, 16), int(size, 16), name)
        for start, size, name in re.findall(r"^(\w+) (\w+) [Tt] (\S+)$", listing, re.M)
    }
    with program.open("rb") as file:
        assert set(Symbols(file).functions()) == expected
