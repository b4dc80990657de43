"""Units and descriptions of counters. A description is CUPTI's, or ours where it has none."""

import re
from collections.abc import Iterable
from typing import Any

from kernelprof.common.errors import ToolkitError
from kernelprof.hardware.metric_units import unit_of
from kernelprof.rules.launch.cpi_stall import REASONS

_MEANINGS = {
    r"device__attribute_(.+)": "the device's {}",
    r"launch__occupancy_limit_(.+)": "blocks that fit a multiprocessor, going by {} alone",
    r"launch__waves_per_multiprocessor": "times that the grid fills the GPU",
    r"launch__grid_size": "blocks in the grid",
    r"launch__block_size": "threads in a block",
    r"launch__(.+)": "the launch's {}",
    r"profiler__replayer_passes": "times that the launch ran to read its counters",
    r"profiler__(.+)": "the profiler's {}",
    r"sass__inst_executed_per_opcode\[(.+)\]": "warp instructions executed with the opcode {}",
    r"sm(?:sp)?__maximum_warps.*": "warps that the launch's resources let be resident at once",
    r"smsp__pcsamp_warps_issue_stalled_(.+)": "samples of a warp in the state {}",
    r"memory_l2_(?:theoretical_)?sectors_global": "L2 sectors that global accesses ask for",
    r"memory_l2_(?:theoretical_)?sectors_global_ideal": "the fewest L2 sectors that would serve",
    r"memory_l1_\w+_shared": "wavefronts that shared-memory accesses take",
    r"memory_l1_\w+_shared_ideal": "the fewest shared-memory wavefronts that would serve",
    r"gpu__time_duration\..+": "the launch's duration",
    r"dram__bytes(?:_op)?_(read|write)\..+": "bytes of DRAM, {} traffic",
    r"dram__bytes\..+": "bytes read from and written to DRAM",
    r"l1tex__t_sector_hit_rate.+": "share of L1 sector look-ups that hit",
    r"lts__t_sector_hit_rate.+": "share of L2 sector look-ups that hit",
    r"sm(?:sp)?__warps_active\..+": "resident warps",
    r"sm__pipe_(.+)_cycles_active.+": "cycles in which the {} pipe was busy",
    r"sm(?:sp)?__inst_executed_pipe_([^.]+)\..+": "warp instructions of the {} pipe",
    **{
        rf"smsp__average_warps_issue_stalled_{reason}_per_issue_active.+": f"warps waiting {cause}"
        for reason, (cause, _) in REASONS.items()
    },
    r"gpu__compute_memory_throughput.+": "load of the busiest part of the memory system",
    r"(?:gpu__)?(sm|l1tex|lts|dram)_+throughput.+": "load of the busiest part of the unit {}",
}


def _catalog(capability: tuple[int, int] | None) -> Any:
    """Returns the catalogue of a chip of that generation, or None without the core or CUPTI."""
    try:
        from kernelprof.metrics import catalog, chips
        from kernelprof.metrics.presets import chip_capability

        nearest = sorted(chips(), key=lambda chip: chip_capability(chip) != capability)
        return catalog(nearest[0])
    except (ImportError, ToolkitError):
        return None


def _ours(name: str) -> str:
    for pattern, meaning in _MEANINGS.items():
        if found := re.fullmatch(pattern, name):
            return meaning.format(*(part.replace("_", " ") for part in found.groups()))
    return ""


def describe(
    names: Iterable[str], capability: tuple[int, int] | None
) -> tuple[list[tuple[str, str]], bool]:
    """Returns the unit and description of each name, and whether CUPTI was there to ask."""
    known = _catalog(capability)
    described = [
        (unit_of(name), known[name].description if known and name in known else _ours(name))
        for name in names
    ]
    return described, known is not None
