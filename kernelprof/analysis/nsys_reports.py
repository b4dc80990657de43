"""The reports of `nsys stats`, with its columns, order and rounding."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kernelprof.analysis.analysis import Analysis, largest_first
from kernelprof.analysis.database import Database
from kernelprof.analysis.kernels import Naming, by_full_name, by_name, by_symbol
from kernelprof.analysis.projection import Projection
from kernelprof.analysis.series import Key, Piece, Series
from kernelprof.analysis.spans import Spans
from kernelprof.common import columns
from kernelprof.common.errors import unknown_name
from kernelprof.formats.parts import Part
from kernelprof.model.recording import Recording
from kernelprof.model.statistics import Statistics
from kernelprof.model.vocabulary import MEMSET, api_name, operation

#: A rounded figure is a Decimal, which keeps its trailing zeros.
Cell = str | int | float | Decimal | None

TRACE = "cuda_gpu_trace"
MEMORY_UNITS = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9}

_SPREAD = ("Avg", "Med", "Min", "Max", "StdDev")
_PROJECTED = ("projected_ns", "operations", "depth", "children")
_BATCH = 1 << 14


class Table(NamedTuple):
    header: list[str]
    rows: Iterable[Sequence[Cell]]


def _rounded(value: float | None, step: str = "0.1") -> Decimal | None:
    return None if value is None else Decimal(repr(value)).quantize(Decimal(step), ROUND_HALF_UP)


def _size(value: float | None, unit: str) -> Cell:
    if value is None or unit == "B":
        return value
    return Decimal(f"{value / MEMORY_UNITS[unit]:.3f}")


def _spread(times: Statistics) -> list[Cell]:
    mean, median, deviation = map(_rounded, (times.mean_ns, times.median_ns, times.std_ns))
    return [mean, median, times.min_ns, times.max_ns, deviation]


def _times(
    counted: str, labels: list[str], entries: Sequence[tuple[Statistics, Sequence[str]]]
) -> Table:
    whole = sum(times.total_ns or 0 for times, _ in entries)
    return Table(
        ["Time (%)", "Total Time (ns)", counted, *(f"{s} (ns)" for s in _SPREAD), *labels],
        [
            [
                _rounded(100 * (t.total_ns or 0) / (whole or 1)),
                t.total_ns,
                t.count,
                *_spread(t),
                *names,
            ]
            for t, names in entries
        ],
    )


def _kernels(naming: Naming) -> Callable[[Analysis, str], Table]:
    def report(analysis: Analysis, unit: str) -> Table:
        on_gpu = [kernel for kernel in analysis.kernels.times(naming) if kernel.timer != "host"]
        return _times("Instances", ["Name"], [(kernel, [kernel.name]) for kernel in on_gpu])

    return report


def _by_operation(analysis: Analysis, column: str) -> list[tuple[Statistics, Sequence[str]]]:
    found = largest_first(analysis.copy_series.statistics(column, lambda key: key[0]))
    return [(amounts, [operation(kind)]) for kind, amounts in found.items() if kind != "unknown"]


def _copy_times(analysis: Analysis, unit: str) -> Table:
    return _times("Count", ["Operation"], _by_operation(analysis, "duration_ns"))


def _copy_sizes(analysis: Analysis, unit: str) -> Table:
    def row(sizes: Statistics, names: Sequence[str]) -> list[Cell]:
        middle = sizes.median_ns or 0.0
        median = int(middle) if middle.is_integer() else middle
        spread = (sizes.mean_ns, median, sizes.min_ns, sizes.max_ns, sizes.std_ns)
        return [_size(sizes.total_ns, unit), sizes.count, *(_size(s, unit) for s in spread), *names]

    return Table(
        [f"Total ({unit})", "Count", *(f"{s} ({unit})" for s in _SPREAD), "Operation"],
        [row(*entry) for entry in _by_operation(analysis, "bytes")],
    )


def _api(analysis: Analysis, unit: str) -> Table:
    found = largest_first(analysis.api_series.statistics("duration_ns", lambda key: key[0]))
    return _times(
        "Num Calls", ["Name"], [(times, [api_name(name)]) for name, times in found.items()]
    )


def _spans(is_projected: bool, part: Part, database: Database) -> Iterator[Piece]:
    spans = Spans(part)
    codes, keys = columns.read_keys(spans.domain, spans.name, spans.style)
    values = {"duration_ns": spans.duration_ns}
    if is_projected:
        work, (parents, depths) = Projection(spans, part, database), spans.nesting
        has_work = work.projected_ns != columns.NULL
        children = np.bincount(parents[has_work] + 1, minlength=len(spans) + 1)[1:]
        values |= dict(
            zip(_PROJECTED, (work.projected_ns, work.operations, depths, children), strict=True)
        )
        codes, values = codes[has_work], {name: it[has_work] for name, it in values.items()}
    titles = [(f"{domain or ''}:{name or ''}", style) for domain, name, style in keys]
    yield Piece(codes, list(titles), pa.table(values))


def _of_spans(analysis: Analysis, *more: str) -> Iterator[dict[Key, Statistics]]:
    """Yields the statistics of the ranges' durations, then of each column in `more`."""
    values = dict.fromkeys(("duration_ns", *more), pa.int64())
    pieces = analysis.scans.each(functools.partial(_spans, bool(more)), "regions", "ranges")
    series = Series(analysis.scans.database, values, pieces)
    return (series.statistics(column, lambda key: key) for column in values)


def _ranges(analysis: Analysis, unit: str) -> Table:
    found = largest_first(next(_of_spans(analysis)))
    return _times("Instances", ["Style", "Range"], [(t, key[::-1]) for key, t in found.items()])


def _projections(analysis: Analysis, unit: str) -> Table:
    lasted, projected, operations, depths, children = _of_spans(analysis, *_PROJECTED)
    header = ["Range", "Style", "Total Proj Time (ns)", "Total Range Time (ns)", "Range Instances"]
    header += [f"Proj {s} (ns)" for s in _SPREAD]
    header += ["Total GPU Ops", "Avg GPU Ops", "Avg Range Lvl", "Avg Num Child"]
    rows = [
        [
            *(*key, times.total_ns, lasted[key].total_ns, times.count, *_spread(times)),
            operations[key].total_ns,
            *(_rounded(counts[key].mean_ns) for counts in (operations, depths, children)),
        ]
        for key, times in largest_first(projected).items()
    ]
    return Table(header, rows)


#: Each is also given the unit of memory.
REPORTS: dict[str, Callable[[Analysis, str], Table]] = {
    "cuda_gpu_kern_sum": _kernels(by_full_name),
    "cuda_gpu_kern_sum:base": _kernels(by_name),
    "cuda_gpu_kern_sum:mangled": _kernels(by_symbol),
    "cuda_gpu_mem_time_sum": _copy_times,
    "cuda_gpu_mem_size_sum": _copy_sizes,
    "cuda_api_sum": _api,
    "nvtx_sum": _ranges,
    "nvtx_gpu_proj_sum": _projections,
    TRACE: lambda analysis, unit: _trace(analysis.recording(), unit),
}
_OLD_NAMES = {
    "gpukernsum": "cuda_gpu_kern_sum",
    "gpumemtimesum": "cuda_gpu_mem_time_sum",
    "gpumemsizesum": "cuda_gpu_mem_size_sum",
    "cudaapisum": "cuda_api_sum",
    "nvtxsum": "nvtx_sum",
    "gputrace": TRACE,
}


def report_name(given: str) -> str:
    base, colon, option = given.partition(":")
    name = _OLD_NAMES.get(base, base) + colon + option
    if name not in REPORTS:
        raise unknown_name("report", given, REPORTS)
    return name


def _trace(recording: Recording, unit: str) -> Table:
    """Lists every launch and copy that has a place on the GPU's timeline."""
    header = ["Start (ns)", "Duration (ns)", "CorrId"]
    header += [shape + axis for shape in ("Grd", "Blk") for axis in "XYZ"]
    header += ["Reg/Trd", f"StcSMem ({unit})", f"DymSMem ({unit})", f"Bytes ({unit})"]
    header += [f"Throughput ({unit}/s)", "SrcMemKd", "DstMemKd", "Device", "Ctx", "GreenCtx"]
    return Table([*header, "Strm", "Name"], _trace_rows(recording, unit))


def _trace_rows(recording: Recording, unit: str) -> Iterator[list[Cell]]:
    tables = recording.launches, recording.copies
    starts = np.concatenate([columns.read_integers(table["start_ns"]) for table in tables])
    starts[: len(tables[0])][columns.is_in(tables[0]["timer"], ["host"])] = columns.NULL
    order = np.argsort(starts, kind="stable")[np.count_nonzero(starts == columns.NULL) :]
    known = filter(None, map(recording.device, {device.index for device in recording.devices}))
    devices = {device.index: f"{device.name} ({device.index})" for device in known}
    for first in range(0, len(order), _BATCH):
        batch = order[first : first + _BATCH]
        is_copy = batch >= len(tables[0])
        launches = iter(tables[0].take(pa.array(batch[~is_copy])).to_pylist())
        copies = iter(tables[1].take(pa.array(batch[is_copy] - len(tables[0]))).to_pylist())
        for copied in is_copy.tolist():
            row = next(copies if copied else launches)
            yield [
                *(row["start_ns"] - (recording.origin_ns or 0), row["duration_ns"]),
                row["correlation"] or 0,
                *(_copy_cells if copied else _kernel_cells)(row, unit),
                *(devices.get(row["device"], row["device"]), row["context"], None, row["stream"]),
                operation(row["kind"]) if copied else row["full_name"],
            ]


def _kernel_cells(row: dict[str, Any], unit: str) -> list[Cell]:
    shared, dynamic = row["shared_bytes"], row["dynamic_shared_bytes"]
    static = None if shared is None or dynamic is None else shared - dynamic
    shape = [size for name in ("grid", "block") for size in row[name] or [None] * 3]
    return [
        *shape,
        row["registers_per_thread"],
        _size(static, unit),
        _size(dynamic, unit),
        *[None] * 4,
    ]


def _copy_cells(row: dict[str, Any], unit: str) -> list[Cell]:
    size, duration = row["bytes"], row["duration_ns"]
    # nsys divides whole numbers first, which makes the rates of long copies too low.
    rate = size * (10**9 // duration) if size is not None and duration else None
    ends = [row[end] and row[end].title() for end in ("source_memory", "target_memory")]
    ends = ends[::-1] if row["kind"] == MEMSET else ends
    return [*[None] * 9, _size(size, unit), _size(rate, unit), *ends]
