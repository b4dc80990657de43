"""Events by name, their encodings, and scaling."""

import ctypes.util
import json
import os

import pytest
from support import python

import kernelprof as kp
from kernelprof.capture.cpu import events
from kernelprof.capture.cpu.counting import scaled
from kernelprof.capture.cpu.processor import Processor, parse_cpuinfo
from kernelprof.capture.cpu.tasks import parse_status

#: libpfm4's table for each core. Version 4.13 has none for Alder Lake or Zen 5.
TABLES = {
    "Broadwell": "bdw",
    "Skylake": "skl",
    "Skylake-SP": "skx",
    "Ice Lake": "icx",
    "Sapphire Rapids": "spr",
    "Zen 2": "amd64_fam17h_zen2",
    "Zen 3": "amd64_fam19h_zen3",
    "Zen 4": "amd64_fam19h_zen4",
}
ENCODE = """
import ctypes, json, sys
pfm = ctypes.CDLL("libpfm.so.4")
pfm.pfm_initialize()
def encode(name):
    codes, count, user = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_int(), 8
    results = ctypes.byref(codes), ctypes.byref(count)
    failed = pfm.pfm_get_event_encoding(name.encode(), user, None, None, *results)
    return None if failed else codes[0] & 0xF0000FFFF  # the event and its mask
print(json.dumps({name: encode(name) for name in sys.argv[1:]}))
"""


def intel(model):
    return Processor("a Xeon", "GenuineIntel", 6, model, frozenset())


def amd(family, model):
    return Processor("an EPYC", "AuthenticAMD", family, model, frozenset())


def test_the_encodings_are_those_of_libpfm4():
    if not ctypes.util.find_library("pfm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("libpfm4 is not installed")
    assert {core.name for core in events.CORES} - set(TABLES) == {"Alder Lake", "Zen 5"}
    ours = {
        f"{TABLES[core.name]}::{event.name}": event.config
        for core in events.CORES
        if core.name in TABLES
        for event in core.events
    }
    result = python("-c", ENCODE, *ours, env={"LIBPFM_ENCODE_INACTIVE": "1"})
    assert json.loads(result.stdout) == ours


@pytest.mark.parametrize(
    ("name", "processor", "configs"),
    [
        ("EXE.AMX_BUSY", intel(0xCF), [0x02B7]),  # Emerald Rapids
        ("exe:amx_busy", intel(0xAD), [0x02B7]),
        ("FP_ARITH_INST_RETIRED", intel(0x55), [(1 << bit << 8) | 0xC7 for bit in range(8)]),
        ("fp_ops_retired_by_width.pack_512_uops_retired", amd(0x19, 0x11), [0x2008]),
        ("vector", amd(0x19, 0x01), [0x0F03]),
        ("r02b7", amd(0x19, 0x01), [0x02B7]),
    ],
)
def test_events_are_found_by_name(name, processor, configs):
    assert [event.config for event in events.find_events([name, name], processor)] == configs


@pytest.mark.parametrize(
    ("name", "processor", "words"),
    [
        ("EXE.AMX_BUSY", amd(0x19, 0x11), "not available on this processor"),
        ("EXE.AMX_BUSY", intel(0x55), "Sapphire Rapids"),  # there, 0xb7 is another event
        ("FP_ARITH_INST_RETIRED", intel(0x3F), "not available"),  # Haswell
        ("vector", intel(0x3F), "no hardware counter of vector work is known"),
        ("EXE.AMX_BUSSY", intel(0x8F), "Did you mean 'EXE.AMX_BUSY'"),
        ("", intel(0x8F), "unknown event"),
    ],
)
def test_an_event_of_another_processor_is_refused(name, processor, words):
    with pytest.raises(kp.KernelprofError, match=words):
        events.find_events([name], processor)


@pytest.mark.parametrize(
    ("readings", "value", "running"),
    [
        ([(2**60 + 1, 50, 50)], 2**60 + 1, 1),
        ([(100, 80, 20)], 400, 0.25),
        ([(100, 100, 50), (10, 100, 100)], 210, 0.75),
        ([(100, 100, 50), (0, 100, 0)], 400, 0.25),
        ([(0, 100, 0)], None, 0),
        ([(0, 0, 0)], 0, None),  # the program slept
    ],
)
def test_counts_are_scaled_for_their_turns_on_the_hardware(readings, value, running):
    count = scaled(events.CYCLES, readings)
    assert (count.value, count.running) == (value, running)


def test_units_come_from_the_kernels_flags():
    text = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 207\nmodel name\t: Xeon: Gold\n"
    processor = parse_cpuinfo(f"{text}flags\t\t: sse avx avx512f amx_tile\n\n{text}flags: sse\n")
    assert (processor.name, processor.model) == ("Xeon: Gold", 0xCF)
    assert processor.units == ("scalar", "sse", "avx", "avx512", "amx")


def test_guest_time_marks_a_virtual_machine():
    with open("/proc/self/stat") as file:
        fields = file.read().rpartition(")")[2].split()
    assert not parse_status(f"1 (a) b) {' '.join(fields)}").ran_guest
    fields[43 - 3] = "7"
    status = parse_status(f"1 (a) b) {' '.join(fields)}")
    assert (status.name, status.parent, status.ran_guest) == ("a) b", os.getppid(), True)
