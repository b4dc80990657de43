"""A row of GPU time by caller, in a few words."""

from kernelprof.common.units import ABSENT, duration, rate
from kernelprof.model.attribution import Costliest, LineRow, OperatorRow, Row
from kernelprof.model.lines import base_name


def short_name(row: Row) -> str:
    return (
        f"{base_name(row.file)}:{row.line}" if isinstance(row, LineRow) and row.file else row.name
    )


def rate_text(row: OperatorRow) -> str:
    if row.flops_per_second:
        return rate(row.flops_per_second, 1e9, "FLOP")
    return rate(row.bytes_per_second, 1e9, "B")


def peak_text(row: OperatorRow) -> str:
    """Its share of the peak, and which peak that is."""
    if row.peak_share is None:
        return ABSENT
    peak = "DRAM " if not row.flops else f"{row.precision} " if row.precision else ""
    return f"{row.peak_share:.0%} of {peak}peak"


def costliest_text(it: Costliest) -> tuple[str, str]:
    """Its name, and its figures."""
    row, name, said = it.row, short_name(it.row), [duration(it.row.gpu_ns), f"{it.share:.0%}"]
    if isinstance(row, LineRow):
        name += f" ({row.function})" if row.file and row.function != "<module>" else ""
        said += [f"{duration(row.backward_ns)} of it in the backward pass"] * bool(row.backward_ns)
        said += [f"`{row.text}`"] * bool(row.text)
    elif isinstance(row, OperatorRow) and (row.flops_per_second or row.bytes_per_second):
        said.append(f"at {rate_text(row)}" + f" ({peak_text(row)})" * bool(row.peak_share))
    return name, ", ".join(said)
