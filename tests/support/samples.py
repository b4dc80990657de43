"""Small, whole files of every format, made from a seeded generator."""

import csv
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import kernelprof as kp
from kernelprof.export import files as export
from kernelprof.formats.ncu.messages import message_class
from kernelprof.formats.tables import table_from_rows
from kernelprof.model.compiled import CompiledKernel, SourceLine
from kernelprof.model.cpu import SCALAR_FLOAT, CpuProfile, EventCount, Site
from kernelprof.model.recording import SCHEMAS
from kernelprof.model.samples import Samples
from kernelprof.rules.registry import wanted_metrics
from support.recordings import read
from support.traces import TorchTrace

FIXTURE = Path(__file__).parents[1] / "fixtures/version-1.kprof.zip"
NAMES = ("gemm<float>(int)", "ncclAllReduce", "_ZN6cudapy4stepB2v1E", "fft")


def program(random, rank=None, steps=30, names=NAMES):
    """It may have any of the faults that the timeline rules look for."""
    trace = TorchTrace(rank)
    habits = {habit: random.choice((0, 0.2, 1)) for habit in ("copy", "wait", "allocate", "pause")}
    scale, name = random.choice((0, 3, 40, 2000)), random.choice(names)
    size = random.choice((8, 10**6))
    for _ in range(steps):
        start, does = trace.host, {habit for habit in habits if random.random() < habits[habit]}
        copy = (
            size,
            random.randint(0, 90),
            random.choice(("Pinned", "Pageable")),
        )
        if "allocate" in does:
            trace.call("cudaMalloc", random.randint(0, 300))
        if "copy" in does:
            trace.copy("HtoD", *copy)
        length, blocks = random.randint(0, scale), random.choice((1, 1000))
        trace.kernel(length, random.choice((name, name, *names)), blocks, random.randint(1, 30))
        if "copy" in does:
            trace.copy("DtoH", *copy)
        if "wait" in does:
            trace.wait()
        trace.pause(random.randint(0, 3000) * ("pause" in does))
        trace.annotate(random.choice((name, "ProfilerStep#1")), start, trace.host - start)
    return trace


def counters(random):
    names = (name for name in wanted_metrics((8, 6)) if "[" not in name)  # CSV has no opcodes
    values = {name: random.choice((0, 1, 8, 32, 75, 4096)) for name in names}
    return values | {
        "gpu__time_duration.sum": 10**5,
        "device__attribute_compute_capability_major": 8,
        "device__attribute_compute_capability_minor": 6,
    }


def write_report(path, launches):
    """From a name and a dict of metrics for each launch."""

    def sized(message):
        return struct.pack("<I", message.ByteSize()) + message.SerializeToString()

    indices, payload = {}, b""
    for name, metrics in launches:
        shape = {"x": 64, "y": 2, "z": 1}
        kernel = message_class("Kernel")(name=name.encode(), grid=shape, block=shape, stream=7)
        for metric, value in metrics.items():
            kernel.metrics.add(name=indices.setdefault(metric, len(indices)), value={"f64": value})
        payload += sized(kernel)
    table = {"strings": [name.encode() for name in indices]}
    block = message_class("BlockHeader")(
        kernels=len(launches), payload_size=len(payload), table=table
    )
    path.write_bytes(
        b"NVR\0" + sized(message_class("FileHeader")(version=7)) + sized(block) + payload
    )
    return path


def write_csv(path, launches, details=False):
    facts = ["ID", "Process ID", "Kernel Name", "Stream", "Block Size", "Grid Size", "Device", "CC"]
    starts = [
        [i, 9, name, 7, "(64, 2, 1)", "(9, 1, 1)", 0, 8.6] for i, (name, _) in enumerate(launches)
    ]
    units = {name: "ns" * ("time" in name) for name in launches[0][1]}
    if details:
        rows = [[*facts, "Section Name", "Metric Name", "Metric Unit", "Metric Value"]]
        for start, (_, metrics) in zip(starts, launches, strict=True):
            rows += [[*start, "", name, units[name], value] for name, value in metrics.items()]
    else:
        rows = [[*facts, *units], [""] * len(facts) + list(units.values())]
        rows += [[*start, *m.values()] for start, (_, m) in zip(starts, launches, strict=True)]
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return path


def optional_tables(**place):
    """A sampled load that an operator launched, with its code and its Python stack."""
    load = {"correlation": 7, "module": "ab12", "function": "tile", "pc_offset": 48}
    rows = {
        "instructions": [load | {"file": "k.py", "line": 3, "samples": 90, "sectors": 32}],
        "stalls": [load | {"reason": "long_scoreboard", "samples": 90, "not_issued_samples": 80}],
        "modules": [{"module": "ab12", "arch": "sm_90", "cubin": b"\x7fELF\0\xff"}],
        "source_files": [{"module": "ab12", "file": "k.py", "text": "\n\ny = x / 2.0\n"}],
        "operators": [{"operator": 1, "name": "aten::div", "shapes": "[[8, 4], []]", "stack": -5}],
        "stacks": [
            {"stack": 9, "file": "main.py", "line": 1, "function": "<module>"},
            {"stack": -5, "parent": 9, "file": "main.py", "line": 20, "function": "step"},
        ],
        "origins": [{"correlation": 7, "stack": -5, "operator": 1}],
    }
    return {
        name: table_from_rows(SCHEMAS[name], [row | place for row in listed])
        for name, listed in rows.items()
    }


def _facts():
    """What only a process's JSON holds, and the optional tables."""
    marks = {"float64": 2, "spill": 1, "division_in_loop": 1, "local_array": 1, "assertion": 1}
    lines = (SourceLine("k.py", 3, "y = x / 2.0", {"fp64": 2, "local": 4, "load": 1}, marks),)
    code = CompiledKernel("tile", "tile", "sm_90", "numba", "k.py", 1, 64, 0, 96, lines)
    scalar = Site("scalar", None, SCALAR_FLOAT, False, "[Numba]", "abs", ("abs",), ("abs",))
    counts = (scalar, 900), (scalar._replace(unit="sse", bits=128, family="SSE2"), 600)
    events = (EventCount("cycles", 10, 5, 0.5, "avx"),)
    return {
        "benchmarks": (Samples("call", "cupti", "cold", "GPU", "a", [5.0, 6.0], [0, 1], 1000),),
        "compiled": {"tile": replace(code, is_float32=True, debug_option="debug", debug_line=1)},
        "cpu": CpuProfile(counts, "CPU", ("scalar", "sse", "avx"), 10**9, 10**6, events),
        **optional_tables(),
    }


def write_all(folder, random):
    """By the name of each kind."""
    launches = [(name, counters(random)) for name in ("gemm", "gemm", "fft")]
    zipfile.ZipFile(FIXTURE).extractall(job := folder / "job.kprof")
    (ranks := folder / "ranks").mkdir()
    traces = [program(random, rank).save(ranks / f"{rank}.json") for rank in range(2)]
    export.write(read(job, ranks), folder / "t.sqlite", "sqlite", "")
    kp.load(ranks).save(folder / "ranks.kprof")
    export.write(replace(read(job, rank=0), **_facts()), folder / "facts.kprof", "kprof", "")
    return {
        "tables": folder / "ranks.kprof",
        "facts": folder / "facts.kprof",
        "spool": job,
        "zip": FIXTURE,
        "sqlite": folder / "t.sqlite",
        "json": traces[0],
        "folder": ranks,
        "ncu-rep": write_report(folder / "r.ncu-rep", launches),
        "raw csv": write_csv(folder / "raw.csv", launches),
        "details csv": write_csv(folder / "details.csv", launches, details=True),
    }
