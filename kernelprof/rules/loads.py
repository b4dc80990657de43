"""What one launch's counters say of each part of the GPU. Loads and shares are in percent."""

from typing import NamedTuple

from kernelprof.hardware import limits
from kernelprof.hardware.derived import SECTOR_BYTES
from kernelprof.hardware.limits import Metrics
from kernelprof.hardware.metric_names import DRAM_BYTES, DRAM_RATE, DURATION, OF_ACTIVE, OF_ELAPSED
from kernelprof.hardware.stalls import LATENCY, stall
from kernelprof.rules.launch.cpi_stall import REASONS, STALLS
from kernelprof.rules.launch.high_pipe_utilization import WORK

ACHIEVED_OCCUPANCY = f"sm__warps_active{OF_ACTIVE}"

_PIPES = {
    **{
        f"sm__pipe_{name.lower()}_cycles_active{OF_ACTIVE}": (name, work)
        for name, work in WORK.items()
    },
    f"sm__pipe_tensor_cycles_active_v2{OF_ACTIVE}": ("Tensor", WORK["Tensor"]),
    f"sm__mem_tensor_cycles_active{OF_ACTIVE}": ("TMEM", WORK["TMEM"]),
    f"sm__inst_executed_pipe_lsu{OF_ACTIVE}": ("LSU", "loads and stores"),
    f"sm__inst_executed_pipe_xu{OF_ACTIVE}": ("XU", "special functions and conversions"),
    f"sm__inst_executed_pipe_tex{OF_ACTIVE}": ("TEX", "texture and surface accesses"),
}
_ACRONYMS = ("gmma", "imc", "lg", "mio")
_ISSUING = stall("selected")
_L1_SECTORS = {
    operation: [
        f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{operation}.sum" for space in ("global", "local")
    ]
    for operation in ("ld", "st")
}
_L1_HITS, _L2_HITS = "l1tex__t_sector_hit_rate.pct", "lts__t_sector_hit_rate.pct"
_L2_BYTES, _L2_SECTORS = "lts__t_bytes.sum", "lts__t_sectors.sum"
_DRAM_READ, _DRAM_WRITTEN = "dram__bytes_read.sum", "dram__bytes_write.sum"

METRICS = (
    *(*limits.METRICS, *_PIPES, *STALLS, LATENCY, _ISSUING, ACHIEVED_OCCUPANCY),
    *(*_L1_SECTORS["ld"], *_L1_SECTORS["st"], _L1_HITS, _L2_HITS, _L2_BYTES, _L2_SECTORS),
    *(_DRAM_READ, _DRAM_WRITTEN, DRAM_BYTES, DRAM_RATE, f"dram__throughput{OF_ELAPSED}"),
)


class Load(NamedTuple):
    name: str
    percent: float
    meaning: str = ""


class Level(NamedTuple):
    name: str
    bytes: float | None
    bytes_per_second: float | None
    hit_percent: float | None
    read: float | None = None
    written: float | None = None


def _largest_first(loads: list[Load]) -> list[Load]:
    return sorted(loads, key=lambda load: -load.percent)


def throughputs(metrics: Metrics) -> list[Load]:
    """The compute and the memory throughput, each of which is the load of its busiest part."""
    sides = (("Compute", limits.COMPUTE), ("Memory", limits.MEMORY))
    return [Load(side, metrics[name]) for side, name in sides if name in metrics]


def unit_loads(metrics: Metrics) -> list[Load]:
    """The load of each unit, under the name that headlines give it."""
    loads = limits.Limits(dict(metrics)).loads
    named = [
        (unit.name.removeprefix("the "), loads[unit]) for unit in limits.UNITS if unit in loads
    ]
    return _largest_first([Load(name[0].upper() + name[1:], load) for name, load in named])


def pipe_loads(metrics: Metrics) -> list[Load]:
    found = {
        name: Load(name, metrics[metric], work)
        for metric, (name, work) in _PIPES.items()
        if metric in metrics
    }
    return _largest_first(list(found.values()))


def _title(reason: str) -> str:
    first, *rest = reason.split("_")
    return " ".join([first.upper() if first in _ACRONYMS else first.capitalize(), *rest])


def stall_shares(metrics: Metrics) -> list[Load]:
    """Each stall reason's share of the time between a warp's instructions."""
    if not (latency := metrics.get(LATENCY)):
        return []
    states = {
        name: (_title(reason), f"waiting {REASONS[reason][0]}") for name, reason in STALLS.items()
    }
    if not states.keys() & metrics.keys():
        return []
    states[_ISSUING] = "Issuing", "not stalled"
    return _largest_first(
        [
            Load(title, min(100, 100 * metrics[name] / latency), meaning)
            for name, (title, meaning) in states.items()
            if name in metrics
        ]
    )


def memory_levels(metrics: Metrics) -> list[Level]:
    """The levels of memory of which something was measured, from the multiprocessor outwards."""

    def per_second(amount: float | None) -> float | None:
        ns = metrics.get(DURATION)
        return amount / ns * 1e9 if amount is not None and ns else None

    loaded, stored = (
        SECTOR_BYTES * sum(metrics.get(name, 0) for name in names) if names[0] in metrics else None
        for names in _L1_SECTORS.values()
    )
    l1 = None if loaded is None or stored is None else loaded + stored
    l2 = metrics[_L2_SECTORS] * SECTOR_BYTES if _L2_SECTORS in metrics else metrics.get(_L2_BYTES)
    dram = metrics.get(DRAM_BYTES)
    directions = metrics.get(_DRAM_READ), metrics.get(_DRAM_WRITTEN)
    levels = [
        Level("L1", l1, per_second(l1), metrics.get(_L1_HITS), loaded, stored),
        Level("L2", l2, per_second(l2), metrics.get(_L2_HITS)),
        Level("DRAM", dram, metrics.get(DRAM_RATE, per_second(dram)), None, *directions),
    ]
    return [level for level in levels if any(value is not None for value in level[1:])]
