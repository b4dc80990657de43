"""Named sets of metrics. A chip gets those of a set that it has, under its own names."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from kernelprof.hardware import derived
from kernelprof.hardware.metric_names import (
    DEVICE_LEVEL,
    DRAM_RATE,
    DURATION,
    OF_ACTIVE,
    of_elapsed,
)
from kernelprof.metrics.catalogue import Catalog

_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts"
_CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op"
_HIT_RATES = ("l1tex__t_sector_hit_rate.pct", "lts__t_sector_hit_rate.pct")


#: "advice" and "auto" are not here, as they follow from the rules' needs.
FIXED_PRESETS: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {
        "global_access": tuple(
            f"dram__bytes{direction}.sum{rate}"
            for direction in ("", "_read", "_write")
            for rate in ("", ".per_second")
        ),
        "shared_access": (
            f"{_WAVEFRONTS}_mem_shared_op_ld.sum",
            f"{_WAVEFRONTS}_mem_shared_op_st.sum",
            f"{_CONFLICTS}_st.sum",
            f"{_CONFLICTS}_ld.sum",
        ),
        "atomic_access": (
            "l1tex__t_set_accesses_pipe_lsu_mem_global_op_atom.sum",
            "l1tex__t_set_accesses_pipe_lsu_mem_global_op_red.sum",
        ),
        "cache_hit_rate": _HIT_RATES,
        "device_utilization": of_elapsed(
            "smsp__cycles_active",
            "gpu__dram_throughput",
            f"{_WAVEFRONTS}_mem_shared",
            "l1tex__throughput",
            "lts__throughput",
        ),
        "triage": (
            DURATION,
            "dram__bytes.sum",
            f"sm__warps_active{OF_ACTIVE}",
            *of_elapsed(
                "dram__throughput",
                "lts__t_sectors",
                _WAVEFRONTS,
                "sm__inst_executed",
                "sm__pipe_fp64_cycles_active",
            ),
        ),
        "speed_of_light": (
            DURATION,
            *of_elapsed(
                "sm__throughput",
                "gpu__compute_memory_throughput",
                "gpu__dram_throughput",
                "l1tex__throughput",
                "lts__throughput",
            ),
        ),
        "compute": (
            "sm__inst_executed.avg.per_cycle_active",
            "smsp__issue_active.avg.per_cycle_active",
            f"sm__warps_active{OF_ACTIVE}",
            *(
                f"sm__pipe_{pipe}_cycles_active{OF_ACTIVE}"
                for pipe in ("alu", "fma", "fp64", "shared", "tma", "tc")
            ),
            f"sm__mem_tensor_cycles_active{OF_ACTIVE}",
            f"sm__pipe_tensor_cycles_active_v2{OF_ACTIVE}",
        ),
        "memory": (
            "dram__bytes_read.sum",
            "dram__bytes_write.sum",
            DRAM_RATE,
            "lts__t_bytes.sum",
            *_HIT_RATES,
            *(
                f"l1tex__t_{count}_pipe_lsu_mem_global_op_{operation}.sum"
                for operation in ("ld", "st")
                for count in ("requests", "sectors")
            ),
            f"{_CONFLICTS}_ld.sum",
            f"{_CONFLICTS}_st.sum",
            *of_elapsed("gpu__dram_throughput", "lts__throughput", "l1tex__throughput"),
        ),
    }
)

PRESETS = (*FIXED_PRESETS, "advice", "auto")

# What other chips call the same thing. Those without DRAM of their own show L2 traffic instead.
_OTHER_BASES = {
    "dram__bytes": "lts__t_bytes",
    "sm__pipe_tensor_cycles_active_v2": "sm__pipe_tensor_cycles_active",
}

# The first prefix that fits a chip's name.
_CAPABILITIES = {
    "GV100": (7, 0),
    "GV": (7, 2),
    "TU": (7, 5),
    "GA100": (8, 0),
    "GA10B": (8, 7),
    "GA": (8, 6),
    "AD": (8, 9),
    "GH": (9, 0),
    "GB110": (10, 3),
    "GB10B": (11, 0),
    "GB1": (10, 0),
    "GB20B": (12, 1),
    "": (12, 0),
}


def spellings(name: str) -> list[str]:
    """Lists `name`, then the metrics that take its place on chips that lack it."""
    base, dot, suffix = name.partition(".")
    return (
        [name, _OTHER_BASES[base] + dot + suffix]
        if base in _OTHER_BASES
        else derived.spellings(name)
    )


def chip_capability(chip: str) -> tuple[int, int]:
    return next(cc for stem, cc in _CAPABILITIES.items() if chip.startswith(stem))


def _first_known(choices: Iterable[list[str]], catalog: Catalog) -> list[str]:
    available = (next(filter(catalog.can_collect, names), None) for names in choices)
    return list(dict.fromkeys(name for name in available if name))


def collectable(names: Iterable[str], catalog: Catalog) -> list[str]:
    """Those of the rules' metrics that the chip can count for a kernel, as it spells them."""
    per_kernel = (name for name in names if not name.startswith(DEVICE_LEVEL))
    return _first_known(map(derived.spellings, per_kernel), catalog)


def expand(preset: str, catalog: Catalog) -> list[str]:
    """The metrics of one of the fixed presets that the chip has."""
    return _first_known(map(spellings, FIXED_PRESETS[preset]), catalog)
