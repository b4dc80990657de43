"""Taichi's two tables, 'count' and 'trace'."""

import math
from collections.abc import Iterable

import pyarrow.compute as pc
from rich.console import Console

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.records import Record, Records
from kernelprof.common.units import ABSENT, share
from kernelprof.metrics.presets import spellings
from kernelprof.model.recording import Recording
from kernelprof.report.terminal.console import console_for, print_heading, print_prose, print_table
from kernelprof.report.terminal.warnings import print_warnings
from kernelprof.taichi.cupti_metric import CuptiMetric
from kernelprof.taichi.queries import results_by_name


def print_info(mode: str, recording: Recording, metrics: Iterable[CuptiMetric]) -> None:
    console = console_for()
    where = f"CUDA on {recording.devices[0].name}" if recording.devices else "CUDA"
    title = f"Kernel Profiler({mode}, {recording.toolkit}) @ "
    print_prose(console, title + ("CPU" if recording.toolkit == "host" else where), "bold")
    if mode == "count":
        _print_counts(console, recording)
    else:
        _print_trace(console, recording, list(metrics))
    print_warnings(console, recording.warnings)


def _print_counts(console: Console, recording: Recording) -> None:
    is_host = pc.field("timer") == "host"
    on_gpu, on_host = (results_by_name(recording.launches.filter(f)) for f in (~is_host, is_host))
    for results in [table for table in (on_gpu, on_host) if table] or [{}]:
        if on_gpu and results is on_host:
            print_heading(console, "CPU kernels (host time)")
        total = sum(result.total for result in results.values())
        rows = (
            [
                name,
                share(r.total, total),
                f"{r.total / 1e3:.6f} s",
                f"{r.counter}x",
                *(f"{ms:.3f} ms" for ms in (r.min, r.avg, r.max)),
            ]
            for name, r in results.items()
        )
        print_table(console, ("Kernel name", "%", "total", "count", "min", "avg", "max"), rows)
        footer = f"Total execution time: {total / 1e3:.6f} s, number of results: {len(results)}"
        print_prose(console, footer)


def _print_trace(console: Console, recording: Recording, metrics: list[CuptiMetric]) -> None:
    records = Records(Analysis.of(recording))
    base_ns = pc.min(recording.launches["start_ns"]).as_py()

    def cell(value: float | None, template: str = "{}", scale: float = 1) -> str:
        return ABSENT if value is None else template.format(value * scale).strip()

    def counter(record: Record, metric: CuptiMetric) -> str:
        values = (record.metrics[name] for name in spellings(metric.name) if name in record.metrics)
        return cell(next(values, None), metric.val_format, metric.scale)

    def row(record: Record) -> list[str]:
        return [
            record.name,
            cell(None if record.start_ns is None else record.start_ns - base_ns, "{:.3f} ms", 1e-6),
            cell(record.duration_ns, "{:.3f} ms", 1e-6),
            cell(record.registers_per_thread),
            cell(record.shared_bytes, "{} bytes"),
            *(cell(math.prod(shape) if shape else None) for shape in (record.grid, record.block)),
            cell(record.active_blocks_per_sm, "{} blocks"),
            *(counter(record, metric) for metric in metrics),
        ]

    headers = ["Kernel name", "start.time", "kernel.time", "regs", "shared mem", "grid size"]
    headers += ["block size", "occupancy", *(metric.header.strip() for metric in metrics)]
    print_table(console, headers, map(row, records))
    print_prose(console, f"Number of records: {len(records)}")
