"""Large traces for the benchmarks: a loop over 60 kernels with noisy times, a call for each."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from kernelprof.common import columns
from kernelprof.formats.parts import Place
from kernelprof.formats.stacks import StackTable
from kernelprof.formats.tables import make_table
from kernelprof.model.frames import Frame
from kernelprof.model.recording import API, LAUNCHES, OPERATORS, ORIGINS, PLACE, Recording

KERNELS = 60
NAMES = [
    f"void lib::kernel_{i % 20}<float, {i}>(float const*, float*, int)" for i in range(KERNELS)
]


def recording(launches: int, rank: int = 0) -> Recording:
    """Kernels take 2 us to 2 ms, and vary by 5%, so that nearly every duration is distinct."""
    random = np.random.default_rng(rank)
    kernel = np.resize(np.random.default_rng(0).integers(KERNELS, size=997), launches)
    duration = (
        np.geomspace(2e3, 2e6, KERNELS)[kernel] * random.lognormal(0, 0.05, launches)
    ).astype(np.int64)
    call = random.lognormal(8.5, 0.3, launches).astype(np.int64)
    origin = 1_790_000_000 * 10**9
    start = origin + 10**5 + np.cumsum(duration + random.integers(900, 3000, launches)) - duration
    shared = {
        "correlation": pa.array(3 * np.arange(1, launches + 1)),
        **Place(f"node{rank // 8}", 1000 + rank, rank).columns(launches),
    }
    ones = np.ones_like(kernel)
    kernels = {
        "name": columns.texts(kernel, [f"kernel_{i % 20}" for i in range(KERNELS)]),
        **dict.fromkeys(("full_name", "symbol"), columns.texts(kernel, NAMES)),
        "timer": columns.texts(ones - 1, ["cupti"]),
        "start_ns": pa.array(start),
        "duration_ns": pa.array(duration),
        **dict.fromkeys(("device", "context", "stream"), pa.array(ones)),
        "grid": columns.shapes(np.column_stack([64 * (kernel + 1), ones, ones])),
        "block": columns.shapes(np.column_stack([128 * (1 + kernel % 2), ones, ones])),
        "registers_per_thread": pa.array(16 + kernel),
        **dict.fromkeys(("shared_bytes", "dynamic_shared_bytes"), pa.array(kernel % 4 * 1024)),
        "replayed": pa.array(ones == 0),
        "caller": columns.texts(kernel, [f"model.py:{i} (forward)" for i in range(KERNELS)]),
    }
    calls = {
        "name": columns.texts(kernel % 2, ["cudaLaunchKernel_v7000", "cuLaunchKernel"]),
        "start_ns": pa.array(np.sort(start - call - random.integers(3000, 9000, launches))),
        "duration_ns": pa.array(call),
        "thread": pa.array(1000 * ones + rank),
        "result": pa.array(ones - 1),
    }
    return Recording(
        "cupti",
        launches=make_table(LAUNCHES, launches, kernels | shared),
        api=make_table(API, launches, calls | shared),
        origin_ns=origin,
    )


def with_origins(source: Recording) -> Recording:
    """Gives each launch an operator inside another, and one of 60 stacks that are 50 frames deep.

    The second half of each thousand launches is the backward pass of the first.
    """
    count, place = len(source.api), Place(*(source.api[name][0].as_py() for name in PLACE))
    kernel, launch = columns.read_texts(source.launches["full_name"])[0] % KERNELS, np.arange(count)
    stacks = StackTable()
    outer = [Frame(f"layer_{level}.py", level, "forward") for level in range(49)]
    ids = np.array([stacks.add([*outer, Frame("model.py", i, "forward")]) for i in range(KERNELS)])
    inner = np.tile([False, True], count)
    of = np.repeat(launch, 2)
    operator = np.arange(2 * count) + 1
    shapes = [json.dumps([[64 * (i + 1), 512], [512, 512]]) for i in range(KERNELS)]
    operators = {
        "operator": pa.array(operator),
        "parent": pa.array(operator - 1, mask=~inner),
        "forward": pa.array(2 * (of - 500) + 2, mask=of % 1000 < 500),
        "name": columns.texts(inner.astype(np.int8), ["aten::linear", "aten::mm"]),
        "shapes": columns.texts(kernel[of], shapes),
        "types": columns.repeated('["float", "float"]', columns.TEXT, 2 * count),
        "stack": pa.array(ids[kernel[of]]),
        **{name: source.api[name].take(of) for name in ("start_ns", "duration_ns", "thread")},
    }
    origins = {
        "correlation": source.api["correlation"],
        "stack": pa.array(ids[kernel], mask=launch % 1000 >= 500),
        "operator": pa.array(2 * launch + 2),
    }
    return replace(
        source,
        operators=make_table(OPERATORS, 2 * count, operators | place.columns(2 * count)),
        origins=make_table(ORIGINS, count, origins | place.columns(count)),
        stacks=stacks.table(place),
    )


def write_pytorch_trace(source: Recording, path: Path) -> None:
    """With the events that PyTorch writes for a launch: operator, call, kernel and two flows."""
    kernels = source.launches.select(["full_name", "start_ns", "duration_ns", "correlation"])
    calls = source.api.select(["start_ns", "duration_ns"])
    rows = zip(*map(columns.to_list, kernels.columns + calls.columns), strict=True)
    with path.open("w") as file:
        header = {"schemaVersion": 1, "distributedInfo": {"rank": 0}, "traceEvents": []}
        file.write(json.dumps(header)[:-2])
        for index, (name, start, length, link, called, call_length) in enumerate(rows):
            on_host = {"pid": 77, "tid": 77, "ts": (called - source.origin_ns) / 1000}
            on_gpu = {"pid": 0, "tid": 7, "ts": (start - source.origin_ns) / 1000}
            ids = {"External id": link, "correlation": link}
            launch = {"device": 0, "context": 1, "stream": 7, "registers per thread": 32}
            launch |= {"shared memory": 0, "grid": [640, 1, 1], "block": [128, 1, 1]}
            host_span = {**on_host, "dur": call_length / 1000}
            events = [
                {
                    "ph": "X",
                    "cat": "cpu_op",
                    "name": "aten::mm",
                    **host_span,
                    "args": {"External id": link},
                },
                {
                    "ph": "X",
                    "cat": "cuda_runtime",
                    "name": "cudaLaunchKernel",
                    **host_span,
                    "args": ids,
                },
                {
                    "ph": "X",
                    "cat": "kernel",
                    "name": name,
                    **on_gpu,
                    "dur": length / 1000,
                    "args": ids | launch,
                },
                {"ph": "s", "id": link, **on_host, "cat": "ac2g", "name": "ac2g"},
                {"ph": "f", "id": link, **on_gpu, "cat": "ac2g", "name": "ac2g", "bp": "e"},
            ]
            file.write(",\n" * bool(index) + ",\n".join(map(json.dumps, events)))
        file.write("]}")
